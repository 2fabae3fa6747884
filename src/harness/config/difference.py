"""Compares two composed configs, key by key."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from harness.config.composed_config import ComposedConfig
from harness.config.rows import Row, walk
from harness.config.scalars import write_flow
from harness.config.values import ABSENT, KeyPath, Place, dotted, is_mapping, leaves, look_up, place_in, same


class Change(NamedTuple):
    """A row that comes or goes, or a key whose value differs. A side that lacks it has `ABSENT`."""

    row: str
    #: The setting, or a key of the row such as `disabled`. Empty for a whole row, whose value is its plugin.
    key: str
    old: Any
    new: Any
    #: Where the new value is written. None for a default.
    place: Place | None = None

    def __str__(self) -> str:
        sign = "+" if self.old is ABSENT else "-" if self.new is ABSENT else "~"
        values = [value for value in (self.old, self.new) if value is not ABSENT]
        if not self.key:
            return f"{sign} row {self.row} ({values[0]})"
        origin = "" if self.new is ABSENT else f"  # {self.place or 'default'}"
        return f"{sign} {self.row}.{self.key}: {' -> '.join(map(write_flow, values))}{origin}"


def differences(one: Any, other: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    """The path of each innermost key whose value is not the same in both."""
    mappings: list[Any] = [{} if value is ABSENT else value for value in (one, other)]
    if all(map(is_mapping, mappings)) and any(mappings):
        one, other = mappings
        for key in one | other:
            yield from differences(one.get(key, ABSENT), other.get(key, ABSENT), (*path, key))
    elif not same(one, other):
        yield path


def changes(old: ComposedConfig, new: ComposedConfig, *, secrets: bool = False) -> list[Change]:
    """What leads from `old` to `new`, defaults included. Values are compared before they are masked."""
    before, after = _by_label(old), _by_label(new)
    found = [Change(label, "", _plugin(row), ABSENT) for label, row in before.items() if label not in after]

    def shown(side: ComposedConfig, row: Row, value: Any, path: KeyPath) -> Any:
        if secrets or value is ABSENT:
            return value
        # What either side's schema calls a secret is one.
        inner = path[1:] if path[0] == "config" else path
        return new.masked(after[label], side.masked(row, value, inner), inner)

    for label, row in after.items():
        now = _keys(new, row)
        if earlier := before.get(label):
            then = _keys(old, earlier)
            paths = list(differences(then, now))
        else:
            found.append(Change(label, "", ABSENT, _plugin(row), row.place))
            then, written = {}, _keys(None, row)
            paths = [
                path
                for path, value in leaves(written)
                if path[0] != "name" and not same(value, _UNSAID.get(str(path[-1]), ABSENT))
            ]
        for path in paths:
            was = shown(old, earlier, look_up(then, path), path) if earlier else ABSENT
            place = place_in(row.fields, path, row.place) if look_up(row.fields, path) is not ABSENT else None
            key = dotted(path[1:] if path[0] == "config" and path[1:] else path)
            found.append(Change(label, key, was, shown(new, row, look_up(now, path), path), place))
    return found


#: What a row's key means where it is not written.
_UNSAID: dict[str, Any] = {"disabled": False, "config": {}}


def _keys(composed: ComposedConfig | None, row: Row) -> dict[str, Any]:
    """A row's keys, with the defaults of `composed` if it is given. A group's members count apart."""
    config = (
        None if row.children is not None else composed.config(row) if composed else row.fields.get("config")
    )
    keys = {**row.fields, "config": config}
    return _UNSAID | {key: value for key, value in keys.items() if key != "id" and value is not None}


def _by_label(composed: ComposedConfig) -> dict[str, Row]:
    labels = composed.labels()
    return {labels[row]: row for row in walk(composed.tree.rows) if row.stray is None}


def _plugin(row: Row) -> str:
    return "a group" if row.is_group else row.name or "no plugin"
