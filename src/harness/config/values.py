"""The values of a patch file: plain JSON data whose lists and mappings remember where they were written."""

import os
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

#: `!!js code` is the mapping `{JS: code}`, as it is in DeepSeek Harness.
JS = "__jsExpr"

#: Stands for a key that is not there, since None is a value.
ABSENT: Any = object()

#: The way from a value to one inside it: keys and list positions.
KeyPath = tuple[str | int, ...]


class Scope(Enum):
    """The kind of a layer, from the lowest rank to the highest."""

    BUNDLE = "bundle"
    PROFILE = "profile"
    MACHINE = "machine"
    PATCH = "patch"
    OVERRIDES = "overrides"


def shorten(path: Path) -> str:
    """A path as the user would type it, with `~` for their home."""
    home = os.path.expanduser("~").rstrip(os.sep)
    text = str(path)
    return f"~{text[len(home) :]}" if home and text.startswith(home + os.sep) else text


class Layer:
    """One source of patches. Two layers are the same only if they are one object."""

    def __init__(self, scope: Scope, path: Path | None = None, bundle: str = "") -> None:
        self.scope = scope
        self.path = path
        #: What a dump's `# ==` comment calls it.
        self.name = bundle or (str(path) if path else "the command line")
        #: What stands before a line number.
        self.label = self.name if not path else f"{bundle}, {path.name}" if bundle else shorten(path)
        #: Set once the file is read.
        self.text = ""
        self.is_users = scope is not Scope.BUNDLE


class Place(NamedTuple):
    """A line of a layer."""

    layer: Layer
    #: From 1. It is 0 where the whole layer is meant.
    line: int = 0

    def __str__(self) -> str:
        return f"{self.layer.label}:{self.line}" if self.line else self.layer.label


class Map(dict[str, Any]):
    """A mapping. A key that `places` lacks was not written by anyone: it is a default."""

    __slots__ = ("extends_default", "place", "places")
    place: Place
    places: dict[str, Place]
    #: Set by `merge` alone: no layer wrote this mapping whole, so its keys add to those of its default.
    extends_default: bool


class Seq(list[Any]):
    """A list, with the place of each item."""

    __slots__ = ("place", "places")
    place: Place
    places: list[Place]


def new_map(place: Place, source: Map | None = None) -> Map:
    """An empty mapping, or a shallow copy of `source`."""
    made = Map(source or ())
    made.place = place
    made.places = dict(source.places) if source else {}
    return made


def new_seq(place: Place) -> Seq:
    made = Seq()
    made.place = place
    made.places = []
    return made


def placed(value: Any, place: Place) -> Any:
    """A copy of plain data, as if all of it were written at `place`."""
    if isinstance(value, Mapping):
        mapping = new_map(place)
        mapping.update((str(key), placed(item, place)) for key, item in value.items())
        mapping.places = dict.fromkeys(mapping, place)
        return mapping
    if isinstance(value, list | tuple):
        items = new_seq(place)
        items += (placed(item, place) for item in value)
        items.places = [place] * len(items)
        return items
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def plain(value: Any) -> Any:
    """A deep copy made of builtin types alone."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value


def same(one: Any, other: Any) -> bool:
    """Equality in which `true` is not `1`, and `.nan` is itself."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(item, other[key]) for key, item in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, bool) != isinstance(other, bool):
        return False
    return bool(one == other or (one != one and other != other))


def is_js(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get(JS), str)


def is_mapping(value: Any) -> bool:
    """Whether it has keys of its own. An expression is a dict too, but counts as one value."""
    return isinstance(value, dict) and not isinstance(value.get(JS), str)


def look_up(value: Any, path: KeyPath) -> Any:
    """What stands at a path of keys, or `ABSENT`."""
    for key in path:
        if not is_mapping(value) or key not in value:
            return ABSENT
        value = value[key]
    return value


def leaves(value: Any, path: KeyPath = (), *, into_lists: bool = False) -> Iterator[tuple[KeyPath, Any]]:
    """Each innermost value with its path. An empty collection is one."""
    if value and (is_mapping(value) or (into_lists and isinstance(value, list))):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, step), into_lists=into_lists)
    else:
        yield path, value


def rebuilt(value: dict[str, Any] | list[Any], change: Callable[[Any, Any], Any]) -> Any:
    """A collection with `change(step, item)` for each item, and the same places. `ABSENT` deletes one."""
    if isinstance(value, dict):
        mapping: dict[str, Any] = {}
        if isinstance(value, Map):
            mapping = Map()
            mapping.place, mapping.places = value.place, value.places
            mapping.extends_default = getattr(value, "extends_default", False)
        for key, item in value.items():
            if (changed := change(key, item)) is not ABSENT:
                mapping[key] = changed
        return mapping
    items: list[Any] = []
    if isinstance(value, Seq):
        items = Seq()
        items.place, items.places = value.place, value.places
    for index, item in enumerate(value):
        if (changed := change(index, item)) is not ABSENT:
            items.append(changed)
    return items


def truthy(value: Any) -> bool:
    """Truth as JavaScript has it, which the patch language inherits: `[]` is true and `.nan` is false."""
    return isinstance(value, (dict, list)) or (bool(value) and value == value)


def place_in(value: Any, path: KeyPath, place: Place) -> Place:
    """Where the deepest written part of `path` stands. `place` is where `value` itself does."""
    for step in path:
        written: Any = getattr(value, "places", None)
        if not written or not (
            step in written and step in value if isinstance(value, dict) else isinstance(step, int)
        ):
            break
        place, value = written[step], value[step]
    return place


def js_paths(value: Any) -> list[KeyPath]:
    """The path of each `!!js` expression in `value`."""
    if JS not in repr(value):
        return []
    return [path for path, leaf in leaves(value, into_lists=True) if is_js(leaf)]


def dotted(path: KeyPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
