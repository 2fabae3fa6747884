"""A row of the composed tree, with the patches that made it."""

from collections.abc import Hashable, Iterator
from typing import Any

from harness.config.merging import Drop, merged, restates
from harness.config.scalars import key_text
from harness.config.values import KeyPath, Layer, Map, Place, is_js, new_map, place_in, truthy

ROW_KEYS = ("id", "name", "config", "disabled", "group", "inject", "intercept", "isolate")
PATCH_KEYS = (*ROW_KEYS, "insert", "merge")


class Row:
    """One entry of the tree, with its history."""

    __slots__ = ("children", "drops", "edits", "fields", "parent", "patched_by", "place", "stray", "writes")

    def __init__(self, value: Any, place: Place, parent: "Row | None") -> None:
        self.place = place
        self.parent = parent
        #: What stands in a list of rows without being a mapping. It is kept for the dump alone.
        self.stray = None if isinstance(value, Map) else value
        #: The keys as they stand now. Where there are `children`, they supersede `config`.
        self.fields: Map = value if isinstance(value, Map) else new_map(place)
        #: The mapping that inserted the row, then each patch that set keys of it.
        self.writes = [self.fields]
        #: Each write that changed the settings, with the key that did: `config` or `merge`.
        self.edits = [(self.fields, "config")] if "config" in self.fields else []
        #: The settings that a `config` dropped, and on which no patch has had a word since.
        self.drops: list[Drop] = []
        self.children: list[Row] | None = None
        #: Of a top-level row: the later layers that changed it or a row inside it.
        self.patched_by: list[Layer] = []

    @property
    def id(self) -> str:
        """The id as text. Empty for a row that has none."""
        value = self.fields.get("id")
        return key_text(value) if truthy(value) else ""

    @property
    def name(self) -> str:
        value = self.fields.get("name")
        return value if isinstance(value, str) else ""

    @property
    def is_group(self) -> bool:
        return truthy(self.fields.get("group"))

    def setter(self, key: str) -> Map | None:
        """The insert or patch whose `key` counts."""
        return next((write for write in reversed(self.writes) if key in write), None)

    def configs(self) -> Iterator[Any]:
        """The settings as they stood after each of its edits."""
        config = None
        for write, key in self.edits:
            config = write[key] if key == "config" else merged(config, write[key])
            yield config

    def last_word(self, path: KeyPath) -> Place | None:
        """Where the key at `path` was last set, reset or dropped."""
        if path[0] != "config":
            return self.fields.places.get(str(path[0]))
        for write, key in reversed(self.edits):
            if key == "config" or restates(write[key], path[1:]):
                return place_in(write, (key, *path[1:]), write.place)
        return None

    def repeats(self, first: "Row") -> bool:
        """Whether this second insert of an id means the same as a patch of the first."""
        # As a patch it would inherit the switch, where its writer may have meant to turn the row on.
        revives = truthy(first.fields.get("disabled")) and "disabled" not in self.writes[0]
        return self.name in ("", first.name) and not (
            self.parent or self.is_group or first.is_group or revives
        )

    def lineage(self) -> Iterator["Row"]:
        """The row, then each group around it."""
        row: Row | None = self
        while row:
            yield row
            row = row.parent

    @property
    def disabled(self) -> bool:
        """Whether it or a group around it is switched off for certain, which `!!js` never is."""
        switches = (row.fields.get("disabled") for row in self.lineage())
        return any(truthy(switch) and not is_js(switch) for switch in switches)


def walk(rows: list[Row]) -> Iterator[Row]:
    """Each row and, after a group, its members."""
    for row in rows:
        yield row
        if row.children and row.is_group:
            yield from walk(row.children)


def identity(value: Any) -> Hashable:
    """What two ids share when they match: `1` is `1.0`, but neither `'1'` nor `true`."""
    if isinstance(value, (dict, list)):
        return object()
    return (value,) if isinstance(value, bool) else value
