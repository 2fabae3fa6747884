"""`config set` and `unset`. An edit is composed and validated before it is saved."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from harness.config.change import LayerEdit
from harness.config.composed_config import ComposedConfig
from harness.config.difference import differences
from harness.config.environment import parse_reference
from harness.config.parse_value import parse_value, types_at
from harness.config.problems import ConfigError, Severity, with_guesses
from harness.config.rows import Row
from harness.config.scalars import write_flow
from harness.config.setting import Setting, find_setting, require_known
from harness.config.values import (
    ABSENT,
    JS,
    Scope,
    dotted,
    is_mapping,
    js_paths,
    look_up,
    place_in,
    same,
    shorten,
)
from harness.errors import HarnessError
from harness.profiles.cache import Inputs
from harness.profiles.homes import Home
from harness.profiles.patchfile import PatchFile, locked
from harness.profiles.profile import Selection


class EditResult(NamedTuple):
    """What `set` or `unset` did."""

    #: In a sentence.
    done: str
    #: What the user may not expect.
    notes: list[str]


def change_setting(
    home: Home, selection: Selection, address: str, text: str | None, *, machine: bool
) -> EditResult:
    """Set a value given as `text`, or unset it where that is None. Raises `HarnessError` before any write."""
    scope = Scope.MACHINE if machine else Scope.PROFILE
    change = _Change(home, selection, scope, address, text)
    if change.edited != change.file.text:
        # Planning made no folder and took no lock, so another writer may have saved since.
        with locked(change.file.path):
            if change.file.is_stale():
                change = _Change(home, selection, scope, address, text)
            change.file.save(change.edited)
    return change.result()


class _Change:
    """One planned edit of one file."""

    def __init__(
        self, home: Home, selection: Selection, scope: Scope, address: str, text: str | None
    ) -> None:
        self._home, self._selection, self._scope = home, selection, scope
        self._scopes = {Scope.PROFILE, scope}
        self._whole = home.compose(selection)
        self.file = PatchFile(home.patch_path(None if scope is Scope.MACHINE else selection.profile))
        try:
            document = self.file.document()
        except ConfigError:
            # The composed config has the same errors, with the command that repairs them.
            mine = [error for error in self._whole.errors if error.place and error.place.layer.scope is scope]
            raise ConfigError(*mine) from None
        self._setting = find_setting(self._whole, address)
        self._id, path = self._setting.row.fields["id"], self._setting.path
        before = self._compose(selection.profile, self.file.text)
        if not (row := before.tree.find(self._id)):
            raise self._out_of_reach()
        self._value = self._wanted(row, text)
        edit = LayerEdit(document, before, before.layers[-1], row)
        self.edited = (edit.unset(path) if self._value is ABSENT else edit.set(path, self._value)).text
        self._check(before, self._compose(selection.profile, self.edited), selection.profile)
        for profile in home.profile_names(Inputs()) if scope is Scope.MACHINE else ():
            if profile != selection.profile:
                self._check_other(profile)

    def result(self) -> EditResult:
        setting, file = self._setting, shorten(self.file.path)
        now = self._home.compose(self._selection)
        row = now.tree.find(self._id) or setting.row
        if self._value is ABSENT:
            changed = self.edited != self.file.text
            done = f"unset {setting.name} in {file}" if changed else f"{file} does not set {setting.name}"
            notes = list(self._unset_notes(now, row))
        else:
            shown = now.masked(row, self._value, setting.path[1:]) if setting.in_config else self._value
            done = f"set {setting.name} to {write_flow(shown)} in {file}"
            notes = list(self._set_notes(row, is_secret=not same(shown, self._value)))
        notes += now.warnings()
        if now.errors:
            notes.append(f"the config still has errors; `{now.dialect.commands.check}` lists them")
        return EditResult(done, notes)

    def _out_of_reach(self) -> HarnessError:
        row = self._setting.row
        is_higher = row.place.layer.scope is Scope.MACHINE and self._scope is Scope.PROFILE
        return HarnessError(
            f"row {row.id} is inserted by {row.place}, out of reach of {shorten(self.file.path)}.\n"
            + ("Use --machine." if is_higher else "Edit that file.")
        )

    def _wanted(self, row: Row, text: str | None) -> Any:
        """The value that `text` stands for."""
        setting, path = self._setting, self._setting.path
        if path != ("disabled",) and (not setting.in_config or row.is_group):
            keys, lister = "disabled" if row.is_group else "KEY", self._whole.dialect.commands.explain
            raise HarnessError(f"name a setting, as {row.id}.{keys}. `{lister} {row.id}` lists them.")
        if text is None:
            require_known(self._whole, setting)
            return ABSENT
        if any("\ud800" <= character <= "\udfff" for character in text):
            raise HarnessError("the value is not UTF-8. Check your terminal's encoding.")
        for length in range(1, len(path)):
            holder = look_up(row.fields, path[:length])
            if holder is not ABSENT and holder is not None and not is_mapping(holder):
                name = Setting(row, path[:length]).name
                raise HarnessError(f"{name} is no mapping. Set all of it at once, or edit the file.")
        if text.startswith("!!js "):
            return self._expression(text.removeprefix("!!js ").strip())
        if setting.in_config:
            was_text = isinstance(look_up(row.fields, path), str) and not self._whole.schema(row)
            return parse_value(text, ["string"] if was_text else types_at(self._whole.schema(row), path[1:]))
        if text.lower() not in ("true", "false"):
            raise HarnessError(f"{setting.name} must be `true` or `false`.")
        return text.lower() == "true"

    def _expression(self, code: str) -> dict[str, str]:
        if code.startswith(("'", '"')):
            code = str(parse_value(code, []))
        if not (self._whole.dialect.dsh or parse_reference(code)):
            raise HarnessError(
                "harness runs no JavaScript.\n"
                "Write `!!js process.env.NAME`, which may have a literal after `??` or `||`."
            )
        return {JS: code}

    def _compose(self, profile: str, text: str) -> ComposedConfig:
        """A profile up to the file's layer, as if the file held `text`."""
        inputs = Inputs({self.file.path: self.file.encode(text)})
        return self._home.compose(Selection(profile), inputs, self._scopes)

    def _check_other(self, profile: str) -> None:
        try:
            before, after = (self._compose(profile, text) for text in (self.file.text, self.edited))
            broken = any(layer.scope is Scope.PROFILE for layer in before.unread)
        except HarnessError:
            broken = True
        if not broken:
            self._check(before, after, profile)
        elif self._whole.dialect.dsh and self._setting.in_config and self._value is not ABSENT:
            check = self._home.dialect(profile).commands.check
            raise HarnessError(
                f"profile {profile} is broken, so it may lose keys.\nNothing was written. See `{check}`."
            )

    def _check(self, before: ComposedConfig, after: ComposedConfig, profile: str) -> None:
        """Raises unless the edit is valid in this profile, and changes only its own key."""
        setting = self._setting
        subject, old = (setting.row.id, *setting.path[1:]), {problem.message for problem in before.problems}
        sets = self._value is not ABSENT and setting.in_config
        errors = [
            error._replace(place=None, fix="" if error.fix.startswith("Correct it") else error.fix)
            for error in after.problems
            if error.severity is Severity.ERROR or error.code == "placeholder"
            # Required settings can only be set one after another.
            if error.code != "missing-setting" or not sets
            if error.message not in old or (sets and error.subject[: len(subject)] == subject)
        ]
        if errors:
            raise HarnessError("\nerror: ".join(map(str, with_guesses(errors))) + "\nNothing was written.")
        row = after.tree.find(self._id)
        if (
            sets
            and row
            and self._value is None
            and look_up(after.config(row), setting.path[1:]) not in (None, ABSENT)
        ):
            raise HarnessError(
                f"under `merge`, null would give {setting.name} its default.\n"
                "Nothing was written. To store null itself, write it under a `config:` of that row."
            )
        if sets and (keys := self._side_effects(before, after)):
            raise HarnessError(
                f"this would replace the whole config of {setting.row.id} in profile {profile}, "
                f"and so change {', '.join(keys)}.\nNothing was written. Set it in each profile instead."
            )

    def _side_effects(self, before: ComposedConfig, after: ComposedConfig) -> list[str]:
        """The other settings of the row that differ."""
        old, new = before.tree.find(self._id), after.tree.find(self._id)
        if not (old and new and self._setting.in_config):
            return []
        own = self._setting.path[1:]
        changed = differences(before.config(old) or {}, after.config(new) or {})
        # A mapping that was absent gets its keys' defaults along with its first key.
        written = (
            path
            for path in changed
            if any(look_up(row.fields, ("config", *path)) is not ABSENT for row in (old, new))
        )
        return [dotted(path) for path in written if path[: len(own)] != own[: len(path)]]

    def _higher_layer(self, row: Row) -> str:
        """A note on a layer above the file that has the last word on the setting. Empty if none has."""
        path = self._setting.path
        place = row.last_word(path)
        if not place or place.layer.scope in (Scope.BUNDLE, *self._scopes):
            return ""
        advice = ". Add --machine to edit that layer." if place.layer.scope is Scope.MACHINE else ""
        return f"a higher layer still wins: {place}{advice}"

    def _set_notes(self, row: Row, *, is_secret: bool) -> Iterator[str]:
        yield from filter(None, [self._higher_layer(row)])
        if self._whole.dialect.dsh and self._scope is Scope.MACHINE and self._setting.in_config:
            yield f"dsh cannot merge, so this file now holds the whole config of {row.id}, for every profile"
        if is_secret and not js_paths(self._value) and _is_in_git(self.file.path):
            yield "this file is in a git repository. To keep the secret out, set '!!js process.env.NAME'."

    def _unset_notes(self, now: ComposedConfig, row: Row) -> Iterator[str]:
        if higher := self._higher_layer(row):
            yield higher
        elif look_up(row.fields, self._setting.path) is not ABSENT:
            yield f"its value comes from {place_in(row.fields, self._setting.path, row.place)}"
        if returned := self._side_effects(self._whole, now):
            yield f"lower layers apply again, which changes {', '.join(returned)}"


def _is_in_git(file: Path) -> bool:
    return any((folder / ".git").exists() for folder in Path(os.path.realpath(file)).parents)
