"""`config fix`: finds the repairs for each of the user's files, and saves them."""

from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

from harness.config import repair
from harness.config.composed_config import ComposedConfig
from harness.config.repair import Repair
from harness.config.rows import Row, identity
from harness.config.values import Layer, Scope
from harness.errors import HarnessError
from harness.profiles.cache import Inputs
from harness.profiles.homes import Home
from harness.profiles.patchfile import PatchFile, locked
from harness.profiles.profile import Selection


class Fix(NamedTuple):
    """The repairs of one file."""

    file: PatchFile
    text: str
    done: list[str]

    def save(self) -> None:
        with locked(self.file.path):
            self.file.save(self.text)


class Fixer:
    """Plans repairs from the lowest layer up, each on top of those before it. It writes nothing."""

    def __init__(self, home: Home, selection: Selection) -> None:
        self._home = home
        self._selection = selection
        self._contents: dict[Path, bytes] = {}
        self._inputs = Inputs()
        #: The profile as it will be after the repairs.
        self.composed = home.compose(selection, self._inputs)
        self.fixes: list[Fix] = []
        #: Why something that looks repairable was left.
        self.notes: list[str] = []
        for path in dict.fromkeys(layer.path for layer in self.composed.layers if layer.is_users):
            if path and path.is_file():
                self._plan(path)

    def _plan(self, path: Path) -> None:
        file, text, done = None, "", []
        for stage in (_syntax, self._duplicates, repair.respell_keys, repair.retype_values):
            layer = next(layer for layer in self.composed.layers if layer.path == path and layer.is_users)
            made = stage(self.composed, layer)
            if made.done:
                file = file or PatchFile(path, self._inputs.read(path))
                text, self._contents[path] = made.text, file.encode(made.text)
                done += made.done
                self.composed = self._home.compose(self._selection, Inputs(self._contents))
        if file:
            self.fixes.append(Fix(file, text, done))

    def _duplicates(self, composed: ComposedConfig, layer: Layer) -> Repair:
        rows = repair.convertible_duplicates(composed, layer)
        if rows and layer.scope is Scope.MACHINE:
            rows = self._serving_no_other_profile(rows)
        return repair.to_overrides(composed, layer, rows) if rows else Repair(layer.text, [])

    def _serving_no_other_profile(self, rows: list[Row]) -> list[Row]:
        """The machine's insert may be all that gives another profile a row."""
        for name in self._home.profile_names(Inputs()):
            if name == self._selection.profile:
                continue
            try:
                tree = self._home.compose(Selection(name), Inputs(self._contents)).tree
            except HarnessError:
                continue
            repeated = {_id(again) for _, again in tree.duplicates}
            self.notes += (
                f"{row.place} was left: it is the only insert of {row.id} in profile {name}. "
                "Move it to that profile's patch."
                for row in rows
                if _id(row) not in repeated
            )
            rows = [row for row in rows if _id(row) in repeated]
        return rows


def _syntax(composed: ComposedConfig, layer: Layer) -> Repair:
    repairable = any(it.repairable and it.place and it.place.layer is layer for it in composed.problems)
    return (
        repair.repair_syntax(layer.text, layer)
        if repairable and layer in composed.unread
        else Repair(layer.text, [])
    )


def _id(row: Row) -> Hashable:
    return identity(row.fields["id"])
