"""The text edits behind `PatchDocument`, which reads their result back before it trusts it.

Each function returns splices of the text that it is given, so that many edits cost one pass.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from harness.config.render import YamlWriter, is_block
from harness.config.scalars import quote, write_flow, write_scalar
from harness.config.spans import Entry, Span, column, comments, line_end, line_start, next_line, skip_gap
from harness.config.text import line_end_of, split_lines
from harness.config.values import js_paths

_JSON_FILE = re.compile(r'\s*\[\s*\{\s*"')
_SPACES = re.compile(" *")


class Splice(NamedTuple):
    """New text for a range of the old."""

    start: int
    end: int
    text: str = ""


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """The text with all the splices. Insertions at one position keep their order."""
    pieces: list[str] = []
    position = 0
    for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
        pieces += (text[position:start], new)
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def fill_empty(text: str, root: Span | None, items: list[Any]) -> list[Splice]:
    """Give a file of no patches its first ones, in place of its `[]`."""
    if root is None or root.start == root.end:
        return [_lines(text, len(text), _block(items, 0))]
    start, end = line_start(text, root.start), next_line(text, root.end)
    rest = (text[start : root.start] + text[root.end : line_end(text, root.end)]).strip()
    return [_lines(text, start, [*filter(None, [rest]), *_block(items, 0)])._replace(end=end)]


def replace(text: str, parent: Span, entry: Entry, value: Any) -> list[Splice]:
    """Give an entry another value, and keep the comments of the old one."""
    old = entry.value
    stays_inline = not is_block(value) or entry.key is None or (old.flow and old.entries)
    if parent.flow or (stays_inline and not old.is_block and old.style not in ("|", ">")):
        word = _inline(text, value, old.style, flow=parent.flow)
        lead = "" if old.end > old.start else " " if text[old.start - 1] in ":-" else ": "
        return [*_inner_comments(text, entry), Splice(old.start, old.end, lead + word)]
    pad = column(text, entry.start) + 2
    notes = comments(text, entry)
    head = f" {write_flow(value)}" if stays_inline else ""
    if notes and notes[0].start() < line_end(text, entry.mark):
        head += f"  {notes.pop(0)[0]}"
    lines = [head, *(" " * pad + note[0] for note in notes), *([] if stays_inline else _block(value, pad))]
    return [Splice(entry.mark, line_end(text, old.end), line_end_of(text).join(lines))]


def add(text: str, parent: Span, index: int, addition: dict[str, Any] | list[Any]) -> list[Splice]:
    """Put the keys or items of `addition` before entry number `index`."""
    entries = parent.entries or []
    if not parent.flow:
        return [add_lines(text, parent, index, _block(addition, column(text, entries[0].start)))]
    word = _inline(text, addition, "", flow=True)[1:-1]
    if not entries:
        return [Splice(parent.end - 1, parent.end - 1, word)]
    neighbour = entries[min(index, len(entries) - 1)]
    indent = _indent(text, neighbour.start)
    gap = " " if indent is None else line_end_of(text) + indent
    if index < len(entries):
        return [Splice(neighbour.start, neighbour.start, f"{word},{gap}")]
    end = neighbour.value.end
    if gap == " " or line_end(text, end) >= parent.end:
        return [Splice(end, end, f",{gap}{word}")]
    # The bracket closes on a later line, so a comment on this one stays with its own entry.
    after = skip_gap(text, end)
    comma, stop = ("", line_end(text, after)) if text[after] == "," else (",", line_end(text, end))
    return [Splice(end, end, comma), Splice(stop, stop, gap + word)]


def add_lines(text: str, parent: Span, index: int, lines: list[str]) -> Splice:
    """Put finished lines into a block collection, between the comments of its neighbours."""
    entries = parent.entries or []
    if index:
        return _lines(text, _end_with_comments(text, entries[index - 1]), lines)
    first = entries[0].start
    if _indent(text, first) is None:
        # The line begins with an outer dash, which stays in front.
        indent = column(text, first)
        return Splice(first, first, line_end_of(text).join([*lines, " " * indent])[indent:])
    return _lines(text, start_with_comments(text, entries[0]), lines)


def start_with_comments(text: str, entry: Entry) -> int:
    """The start of the entry's line, or of the comments just above it, unless they head the file."""
    start = position = line_start(text, entry.start)
    while position:
        above = line_start(text, position - (2 if text.endswith("\r\n", 0, position) else 1))
        if not text[above:position].lstrip().startswith("#"):
            return position
        position = above
    return start


def remove(text: str, parent: Span, indexes: Collection[int]) -> Iterator[Splice]:
    """Delete entries and keep their comments. Of a block that loses all, an empty list is left."""
    entries = parent.entries or []
    kept = [index for index in range(len(entries)) if index not in indexes]
    if parent.flow:
        for index in indexes:
            yield from _remove_from_flow(text, entries[index])
        if kept and kept[-1] < len(entries) - 1 and text[skip_gap(text, entries[-1].value.end)] != ",":
            comma, following = skip_gap(text, entries[kept[-1]].value.end), entries[kept[-1] + 1].start
            yield Splice(comma, comma + 1 if text[comma + 1 : following].strip(" ") else following)
        return
    for index in indexes:
        entry = entries[index]
        start, end = line_start(text, entry.start), _end_with_comments(text, entry)
        lead = text[start : entry.start]
        below = split_lines(text[next_line(text, entry.value.end) : end])
        # Left at their own depth, comments could become lines of a block scalar above.
        notes = [*(note[0] for note in comments(text, entry)), *filter(None, map(str.strip, below))]
        lines = [" " * len(lead) + note for note in notes]
        if not kept and index == len(entries) - 1:
            lines.append(lead + "[]")
        elif kept and lead.strip():
            # The entry shares its line with a dash, which the next one inherits.
            following = entries[kept[0]].start
            yield Splice(line_start(text, following), following, lead)
        yield _lines(text, start, lines)._replace(end=end)


def _remove_from_flow(text: str, entry: Entry) -> Iterator[Splice]:
    """Delete an entry and its comma, and their lines if nothing else stands on them."""
    yield from _inner_comments(text, entry)
    start, end = entry.start, entry.value.end
    comma = skip_gap(text, end)
    if text[comma] == "," and text[end:comma].strip(" "):
        yield Splice(comma, comma + 1)
    elif text[comma] == ",":
        end = _past_spaces(text, comma + 1)
    indent = _indent(text, start)
    alone = indent is not None and text.startswith(("\r", "\n"), _past_spaces(text, end))
    yield Splice(line_start(text, start), next_line(text, end)) if alone else Splice(start, end)


def _end_with_comments(text: str, entry: Entry) -> int:
    """The start of the first line after the entry and the comments that are indented under it."""
    position = next_line(text, entry.value.end)
    deeper_comment = re.compile(rf" {{{column(text, entry.start) + 1},}}#")
    while deeper_comment.match(text, position):
        position = next_line(text, position)
    return position


def _inner_comments(text: str, entry: Entry) -> list[Splice]:
    """Put the comments from inside the brackets of a value that goes above the line where it began."""
    start, end = entry.value.start, entry.value.end
    if "#" not in text[start:end]:
        return []
    pad = " " * column(text, entry.start)
    inner = [pad + note[0] for note in comments(text, entry) if start < note.start() < end]
    return [_lines(text, line_start(text, entry.start), inner)]


def _indent(text: str, position: int) -> str | None:
    """The blanks from the start of the line to `position`. None if anything else stands there."""
    start = position
    while start and text[start - 1] in " \t":
        start -= 1
    return None if start and text[start - 1] not in "\r\n" else text[start:position]


def _past_spaces(text: str, position: int) -> int:
    found = _SPACES.match(text, position)
    return found.end() if found else position


def _inline(text: str, value: Any, style: str, *, flow: bool) -> str:
    if _JSON_FILE.match(text) and not js_paths(value):
        try:
            return json.dumps(value, allow_nan=False)
        except ValueError:
            pass  # JSON has no `.inf`, so the file becomes YAML here.
    if isinstance(value, str):
        return quote(value, double=style == '"') if style in ("'", '"') else write_scalar(value, flow=flow)
    return write_flow(value)


def _block(value: dict[str, Any] | list[Any], indent: int) -> list[str]:
    # A literal block would swallow a deeper comment that happens to follow it.
    writer = YamlWriter(literals=False)
    writer.block(value, " " * indent)
    return writer.lines


def _lines(text: str, position: int, lines: list[str]) -> Splice:
    """Whole lines, inserted at the start of a line or at the end of the text."""
    ending = line_end_of(text)
    unfinished = lines and position and text[position - 1] not in "\r\n"
    return Splice(
        position, position, (ending if unfinished else "") + "".join(line + ending for line in lines)
    )
