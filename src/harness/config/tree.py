"""Applies patches, in order, to a tree of rows. It knows no files and no schemas."""

import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from harness.config.dialect import Dialect
from harness.config.limits import MAX_GROUP_DEPTH
from harness.config.merging import Drop, dropped, merged, restates
from harness.config.problems import Problem, Severity
from harness.config.rows import PATCH_KEYS, ROW_KEYS, Row, identity, walk
from harness.config.scalars import key_text, write_flow
from harness.config.syntax_errors import look_alike
from harness.config.values import (
    Layer,
    Map,
    Place,
    Scope,
    Seq,
    is_js,
    is_mapping,
    new_map,
    placed,
    same,
    truthy,
)

_KNOWN = frozenset(ROW_KEYS)


class Tree:
    """The rows so far, and what went wrong on the way. `apply` takes one patch."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self.rows: list[Row] = []
        self.problems: list[Problem] = []
        #: Each patch whose id and name guard matched no row, with the problem that says so.
        self.misses: list[tuple[Map, Problem]] = []
        #: Each row whose id was taken, after the row that had it.
        self.duplicates: list[tuple[Row, Row]] = []
        self._index: dict[Hashable, Row] = {}
        #: Every id that is text, to suggest from.
        self.ids: set[str] = set()
        # Rows that dsh cannot target, such as those that were plain data until their parent got `group`.
        self._out_of_reach: set[Row] = set()

    def find(self, row_id: Any) -> Row | None:
        row = self._index.get(identity(row_id))
        return None if row in self._out_of_reach else row

    def has_target(self, patch: Map) -> bool:
        row = self.find(patch["id"])
        return bool(row and (truthy(patch.get("insert")) or self._passes_guard(row, patch)))

    def apply(self, patch: Map) -> None:
        if truthy(patch.get("insert")):
            self._insert(patch)
        elif not truthy(patch.get("id")):
            fix = "To add a row, put it under `- insert:`. To change one, give its `id`."
            odd = next((key for key in patch if key not in PATCH_KEYS), None)
            self._skip(
                "no-id", "the patch has no `id` and inserts nothing", patch.place, fix, odd, PATCH_KEYS
            )
        elif row := self._target(patch):
            self._override(row, patch)

    def override(self, overrides: Mapping[str, Mapping[str, Any]]) -> None:
        """Merge in the last layer: settings by row id, which come from no file."""
        for row_id, settings in overrides.items():
            if settings:
                self.apply(placed({"id": row_id, "merge": settings}, Place(Layer(Scope.OVERRIDES))))

    def _target(self, patch: Map) -> Row | None:
        row = self.find(patch["id"])
        if not row:
            word = key_text(patch["id"])
            lister = self._dialect.commands.list_rows
            fix = f"A patch sees only the rows inserted before it; `{lister}` lists them."
            if "name" in patch and "insert" not in patch:
                fix = "To add it as a new row, put it under `- insert:`."
            self._skip("no-target", f"no row has the id `{word}`", patch.places["id"], fix, word, self.ids)
            self.misses.append((patch, self.problems[-1]))
        return row

    def _insert(self, patch: Map) -> None:
        rows, place = patch["insert"], patch.places["insert"]
        if not isinstance(rows, Seq):
            fix = "Begin each row under it with `- `."
            self.problems.append(
                Problem(Severity.ERROR, "shape", "`insert` must be a list of rows", place, fix)
            )
            return
        for key in patch:
            if key not in ("id", "insert"):
                fix = "Indent it to the row that it belongs to, or give it a patch of its own."
                self._warn("ignored-key", f"`{key}` beside `insert` is ignored", patch.places[key], fix)
        if not truthy(patch.get("id")):
            self.rows += self._adopt(rows, None)
        elif group := self._target(patch):
            if not group.is_group:
                fix = "Delete the `id` to insert at the top level, or set `group: true` on that row."
                self._skip("not-a-group", f"row `{group.id}` is not a group", patch.places["id"], fix)
                return
            if group.children is None:
                group.children = []
                self._credit(group, place.layer)
            group.children += self._adopt(rows, group)
            if rows:
                self._credit(group, place.layer)

    def _override(self, row: Row, patch: Map) -> None:
        if not self._passes_guard(row, patch):
            names = f"is named `{key_text(row.fields.get('name'))}`, not `{key_text(patch['name'])}`"
            fix = "`name` in a patch is a guard and never renames. Correct it or delete it."
            self._skip("name-mismatch", f"row `{row.id}` {names}", patch.places["name"], fix)
            self.misses.append((patch, self.problems[-1]))
            return
        keys = [key for key in patch if key not in ("id", "name", "insert")]
        if not keys:
            fix = "Add settings or `disabled:` under the `id`, or delete the patch."
            self._skip("empty-patch", f"the patch sets no key of row `{row.id}`", patch.place, fix)
            return
        known = PATCH_KEYS[:-1] if self._dialect.dsh else PATCH_KEYS
        self._check_keys(patch, known, Severity.WARNING if set(keys) & set(known) else Severity.NO_EFFECT)
        if len(row.writes) == 1:
            row.fields = new_map(row.place, row.fields)
        row.writes.append(patch)
        self._replace(row, patch, [key for key in keys if key != "merge" or self._dialect.dsh])
        if patch.get("merge") is not None and not self._dialect.dsh:
            self._merge(row, patch)

    def _replace(self, row: Row, patch: Map, keys: list[str]) -> None:
        """Put these keys of the patch in place of the row's."""
        before, members = row.fields, []
        if "config" in patch:
            row.edits.append((patch, "config"))
            row.drops = _drops_after(row, patch["config"], patch.places["config"])
            if row.children is not None:
                before = new_map(row.place, before)
                before["config"], members = _values(row.children), list(walk(row.children))
                self._forget(row.children)
                row.children = None
        if any(key not in before or not same(before[key], patch[key]) for key in keys):
            self._credit(row, patch.place.layer)
        for key in keys:
            row.fields[key] = patch[key]
            row.fields.places[key] = patch.places[key]
        if row.children is None and self._open(row) and ("config" not in patch or self._dialect.dsh):
            self._out_of_reach.update(walk(row.children or []))
        for old in members:
            if new := self._index.get(identity(old.fields.get("id"))):
                place = new.fields.places.get("config", new.place)
                new.drops = _drops_after(old, new.fields.get("config"), place)

    def _merge(self, row: Row, patch: Map) -> None:
        changes, place, below = patch["merge"], patch.places["merge"], row.fields.get("config")
        if not is_mapping(changes):
            fix = "Write one `key: value` on each line under it, with a space after the colon."
            shape = Problem(Severity.ERROR, "shape", "`merge` must be a mapping of settings", place, fix)
            self.problems.append(look_alike(changes, place) or shape)
        elif row.is_group or row.children is not None:
            fix = "Target a member by its own id, or add one with `insert`."
            self._skip("bad-group", f"row `{row.id}` is a group, which has no settings to merge", place, fix)
        else:
            row.edits.append((patch, "merge"))
            row.drops = [drop for drop in row.drops if not restates(changes, drop.path)]
            row.fields["config"], row.fields.places["config"] = merged(below, changes), place
            if not same(below or {}, row.fields["config"]):
                self._credit(row, place.layer)

    def _adopt(self, values: Seq, parent: Row | None) -> list[Row]:
        if parent and sum(1 for _ in parent.lineage()) > MAX_GROUP_DEPTH:
            message = f"groups nest more than {MAX_GROUP_DEPTH} levels deep"
            self.problems.append(Problem(Severity.ERROR, "limit", message, values.place, "Flatten them."))
            return []
        rows = [Row(value, place, parent) for value, place in zip(values, values.places, strict=True)]
        for row, value in zip(rows, values, strict=True):
            if isinstance(value, Map):
                self._check_keys(value, ROW_KEYS, Severity.WARNING)
                self._register(row)
                self._open(row)
            else:
                severity = Severity.ERROR if value is None else Severity.NO_EFFECT
                fix = "Give it an `id` and a `name`, or delete it."
                shape = Problem(severity, "shape", "a row must be a mapping", row.place, fix)
                named = look_alike(value, row.place)
                self.problems.append(named._replace(severity=severity) if named else shape)
        return rows

    def _open(self, row: Row) -> bool:
        """Make rows of a group's `config`."""
        config = row.fields.get("config")
        if isinstance(config, Seq) and row.is_group:
            row.children = self._adopt(config, row)
        return row.children is not None

    def _register(self, row: Row) -> None:
        row_id = row.fields.get("id")
        if not truthy(row_id):
            return
        key = identity(row_id)
        if first := self._index.get(key):
            self.duplicates.append((first, row))
            self.problems.append(_duplicate(first, row, self._dialect))
        self._index[key] = row
        if isinstance(row_id, str):
            self.ids.add(row_id)

    def _forget(self, rows: list[Row]) -> None:
        for row in rows:
            key = identity(row.fields.get("id"))
            if self._index.get(key) is row:
                del self._index[key]
                self.ids.discard(row.id)
            self._forget(row.children or [])

    def _credit(self, row: Row, layer: Layer) -> None:
        *_, top = row.lineage()
        if layer is not top.place.layer and layer not in top.patched_by[-1:]:
            top.patched_by.append(layer)

    def _check_keys(self, written: Map, known: tuple[str, ...], severity: Severity) -> None:
        if not _KNOWN.issuperset(written):
            for key in written:
                if key not in known:
                    self.problems.append(self._unknown_key(key, written.places[key], known, severity))
        switch = written.get("disabled")
        if isinstance(switch, (str, list, dict)) and not is_js(switch):
            shown = write_flow(switch) if isinstance(switch, str) else "a list or mapping"
            message = f"`disabled` must be a boolean, not {shown}"
            fix = "Write `true` or `false`, without quotes."
            self.problems.append(
                Problem(Severity.ERROR, "bad-disabled", message, written.places["disabled"], fix)
            )

    def _unknown_key(self, key: str, place: Place, known: tuple[str, ...], severity: Severity) -> Problem:
        if key == "merge":
            where = "in dsh" if self._dialect.dsh else "on an inserted row"
            fix = "Write `config:`, with every key that the row should have."
            return Problem(Severity.NO_EFFECT, "unknown-key", f"`merge` has no effect {where}", place, fix)
        message, fix = f"unknown key `{key}` has no effect", "A plugin's settings go under `config:`."
        return Problem(severity, "unknown-key", message, place, fix, typo=(key, known))

    def _passes_guard(self, row: Row, patch: Map) -> bool:
        guard, file = patch.get("name"), row.place.layer.path
        if not truthy(guard):
            return True
        if self._dialect.dsh and file and row.name.startswith(("./", "../", "/")):
            # dsh turns a path into a URL when it inserts the row, and compares guards with that.
            from urllib.parse import unquote

            url = Path(os.path.normpath(file.parent / row.name)).as_uri()
            return unquote(str(guard)) == unquote(url)
        return same(guard, row.fields.get("name"))

    def _skip(
        self, code: str, why: str, place: Place, fix: str, word: str | None = None, names: Any = ()
    ) -> None:
        typo = (word, names) if word else None
        self.problems.append(
            Problem(Severity.NO_EFFECT, code, f"patch skipped: {why}", place, fix, typo=typo)
        )

    def _warn(self, code: str, message: str, place: Place, fix: str) -> None:
        self.problems.append(Problem(Severity.WARNING, code, message, place, fix))


def _drops_after(row: Row, config: Any, place: Place) -> list[Drop]:
    """The row's drops, once `config` has replaced its settings."""
    earlier = [drop for drop in row.drops if not restates(config, drop.path)]
    return [*earlier, *dropped(row.fields.get("config"), config, place)]


def _values(rows: list[Row]) -> list[Any]:
    return [
        row.stray or (row.fields if row.children is None else {**row.fields, "config": _values(row.children)})
        for row in rows
    ]


def _duplicate(first: Row, again: Row, dialect: Dialect) -> Problem:
    repairable = False
    if again.place.layer.scope is Scope.BUNDLE:
        fix = f"Two bundles cannot bring the same row. Take one out with `{dialect.commands.remove_plugin}`."
        if again.place.layer.name == first.place.layer.name:
            fix = "The bundle's author must give each row its own id."
    elif again.name and again.name != first.name:
        fix = "These rows name different plugins, so give the second an id of its own."
    else:
        fix = f"To change this row, target it with `- id: {again.id}`."
        fix += " It is off, so add `disabled: false` if it should run." if first.disabled else ""
        repairable = again.repeats(first)
    message = f"duplicate loader entry id: {again.id}"
    related = (("first inserted by", first.place), ("inserted again by", again.place))
    return Problem(Severity.ERROR, "duplicate-id", message, again.place, fix, related, repairable=repairable)
