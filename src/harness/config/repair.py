"""The repairs that can mean only one thing. Each kind is made in one pass over the file. No I/O."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from harness.config.change import write_paths
from harness.config.composed_config import ComposedConfig
from harness.config.document import EditRefused, PatchDocument
from harness.config.problems import ConfigError, fold
from harness.config.read import read_value
from harness.config.rows import Row
from harness.config.scalars import resolve
from harness.config.schema import Schema
from harness.config.syntax_errors import EMPTY_LIST, stray_empty_list
from harness.config.text import line_end_of, split_lines
from harness.config.values import JS, KeyPath, Layer, Map, dotted, is_mapping, leaves, look_up

T = TypeVar("T")


class Repair(NamedTuple):
    """A file's new text, and a sentence for each thing that was done to it."""

    text: str
    done: list[str]


class _Slip(NamedTuple):
    """A key or value of a file, and what it should be."""

    path: KeyPath
    meant: Any
    done: str


def repair_syntax(text: str, layer: Layer) -> Repair:
    """Mend a file that is no list of patches. Nothing counts unless the result is one."""
    lines, done = split_lines(text), []
    if stray_empty_list(lines):
        kept = (found[1] if (found := EMPTY_LIST.fullmatch(line)) else line for line in lines)
        lines = [line for line in kept if line is not None]
        done.append("deleted a `[]` that stood beside other items")
    try:
        value = read_value("\n".join(lines), layer)
        if value is None:
            lines = [*lines[: len(lines) - (not lines[-1])], "[]", ""]
            done.append("wrote `[]`, the list of no patches")
        elif isinstance(value, Map) and ("id" in value or "insert" in value):
            first = value.place.line - 1
            key = lines[first].lstrip(" ")
            dashed = lines[first].removesuffix(key) + "- " + key
            lines = [*lines[:first], dashed, *(line and "  " + line for line in lines[first + 1 :])]
            done.append("made the one mapping an item of a list")
        return Repair(PatchDocument(line_end_of(text).join(lines), layer).text, done)
    except ConfigError:
        return Repair(text, [])


def convertible_duplicates(composed: ComposedConfig, layer: Layer) -> list[Row]:
    """The file's rows that only repeat an earlier row in order to change it."""
    return [
        again
        for first, again in composed.tree.duplicates
        if again.place.layer is layer and again.repeats(first)
    ]


def to_overrides(composed: ComposedConfig, layer: Layer, rows: list[Row]) -> Repair:
    """Turn these second inserts into patches of the first."""
    document, paths = _opened(composed, layer)
    by_path = {paths[id(row.writes[0])]: row for row in rows}
    document, lifted = _as_many_as_possible(PatchDocument.lift_as_overrides, document, sorted(by_path))
    done = [
        f"deleted the second insert of {row.id}, which set nothing"
        if row.writes[0].keys() <= {"id", "name"}
        else f"turned the second insert of {row.id} into an override"
        for row in (by_path[path] for path in lifted)
    ]
    return Repair(document.text, done)


def respell_keys(composed: ComposedConfig, layer: Layer) -> Repair:
    """Correct the keys that are right but for their case and separators."""
    slips = []
    for row, schema, at, settings in _faulted_settings(composed, layer):
        taken = set(settings)
        for key in settings:
            meant = [] if schema.at((key,)) else [name for name in schema.keys(()) if fold(name) == fold(key)]
            if len(meant) == 1 and meant[0] not in taken:
                taken.add(meant[0])
                slips.append(_Slip((*at, key), meant[0], f"respelled {row.id}.{key} as {meant[0]}"))
    return _mended(composed, layer, PatchDocument.rename, slips)


def retype_values(composed: ComposedConfig, layer: Layer) -> Repair:
    """Take the quotes off booleans and numbers, and make `${NAME}` read its variable."""
    slips = []
    for row, schema, at, settings in _faulted_settings(composed, layer):
        for path, value in leaves(settings):
            name = dotted((row.id, *path))
            if isinstance(value, str) and (found := re.fullmatch(r"\$\{([A-Za-z_]\w*)\}", value, re.ASCII)):
                meant = {JS: f"process.env.{found[1]}"}
                slips.append(_Slip((*at, *path), meant, f"made {name} read the variable {found[1]}"))
            elif (typed := _unquoted(value, schema.types(path))) is not None:
                slips.append(_Slip((*at, *path), typed, f"took the quotes off {name}"))
    return _mended(composed, layer, PatchDocument.replace, slips)


def _opened(composed: ComposedConfig, layer: Layer) -> tuple[PatchDocument, dict[int, KeyPath]]:
    patches = composed.patches[layer]
    return PatchDocument(layer.text, layer, patches), write_paths(patches)


def _faulted_settings(composed: ComposedConfig, layer: Layer) -> Iterator[tuple[Row, Schema, KeyPath, Map]]:
    """Each `config` and `merge` of the file whose row has a faulty setting, with its place in the file."""
    faulted = {problem.subject[0] for problem in composed.problems if problem.subject}
    paths = write_paths(composed.patches[layer]) if faulted else {}
    for row in composed.plugin_rows():
        if row.id in faulted and (schema := composed.schema(row)):
            for write, key in row.edits:
                if write.place.layer is layer and is_mapping(look_up(write, (key,))):
                    yield row, schema, (*paths[id(write)], key), write[key]


def _mended(
    composed: ComposedConfig,
    layer: Layer,
    edit: Callable[[PatchDocument, dict[KeyPath, Any]], PatchDocument],
    slips: list[_Slip],
) -> Repair:
    if not slips:
        return Repair(layer.text, [])
    document, made = _as_many_as_possible(
        lambda document, some: edit(document, {slip.path: slip.meant for slip in some}),
        _opened(composed, layer)[0],
        slips,
    )
    return Repair(document.text, [slip.done for slip in made])


def _as_many_as_possible(
    edit: Callable[[PatchDocument, Sequence[T]], PatchDocument], document: PatchDocument, items: Sequence[T]
) -> tuple[PatchDocument, list[T]]:
    """Make one edit of all the items, or else of each half, the later first. Gives those that were done."""
    try:
        return edit(document, items) if items else document, list(items)
    except EditRefused:
        if len(items) == 1:
            return document, []
    document, later = _as_many_as_possible(edit, document, items[len(items) // 2 :])
    document, earlier = _as_many_as_possible(edit, document, items[: len(items) // 2])
    return document, earlier + later


def _unquoted(value: object, types: list[str]) -> bool | int | float | None:
    typed = resolve(value) if isinstance(value, str) and "string" not in types else None
    if isinstance(typed, bool):
        return typed if "boolean" in types else None
    # `"010"` or `"1e3"` may not be meant as the number that it would become.
    plainly = isinstance(typed, int | float) and str(typed) == value
    return (
        typed if plainly and ("number" in types or ("integer" in types and isinstance(typed, int))) else None
    )
