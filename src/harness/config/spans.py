"""Where each value stands in the text, so that an edit can leave every other character alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import events as yaml

from harness.config.events import parse
from harness.config.values import Layer

# Between two values lie only spaces, comments, punctuation and the anchor or tag of a collection.
_GAP = re.compile(r"(?:\s|#[^\r\n]*|[&!]\S*)*+")
_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")
_REST_OF_LINE = re.compile(r"[^\r\n]*")


@dataclass
class Span:
    """A value, from its anchor or tag to its last character."""

    start: int
    end: int
    #: A scalar's quote or block sign.
    style: str = ""
    flow: bool = False
    #: None for a scalar or an alias.
    entries: "list[Entry] | None" = None

    @property
    def is_block(self) -> bool:
        return self.entries is not None and not self.flow


@dataclass
class Entry:
    """An item of a list, or a key with its value."""

    #: At the key, at the dash, or in brackets at the item.
    start: int
    #: Just past the colon or dash.
    mark: int
    key: Span | None
    value: Span


def find_spans(text: str, layer: Layer) -> Span | None:
    """The document's span, or None where the text holds no document. It must have been read before."""

    def build(events: Iterator[Any]) -> Span | None:
        next(events)
        root = (
            _span(text, next(events), events) if isinstance(next(events), yaml.DocumentStartEvent) else None
        )
        # A parser that fails late must not have its spans used: the values came from the other one.
        for _ in events:
            pass
        return root

    return parse(text, layer, build)


def skip_gap(text: str, position: int) -> int:
    found = _GAP.match(text, position)
    return found.end() if found else position


def line_start(text: str, position: int) -> int:
    start = text.rfind("\n", 0, position) + 1
    return max(start, text.rfind("\r", start, position) + 1)


def line_end(text: str, position: int) -> int:
    """The position just before the end of the line."""
    found = _REST_OF_LINE.match(text, position)
    return found.end() if found else position


def next_line(text: str, position: int) -> int:
    end = line_end(text, position)
    return min(len(text), end + (2 if text.startswith("\r\n", end) else 1))


def column(text: str, position: int) -> int:
    return position - line_start(text, position)


def comments(text: str, entry: Entry) -> list[re.Match[str]]:
    """The comments from an entry's start to the end of its last line."""
    found: list[re.Match[str]] = []
    position = entry.start
    for scalar in _scalars(entry):
        header = line_end(text, scalar.start) if scalar.style in ("|", ">") else scalar.start
        found += _COMMENT.finditer(text, position, header)
        position = max(scalar.end, header)
    return [*found, *_COMMENT.finditer(text, position, line_end(text, entry.value.end))]


def _scalars(entry: Entry) -> Iterator[Span]:
    if entry.key:
        yield entry.key
    if entry.value.entries is None:
        yield entry.value
    for inner in entry.value.entries or ():
        yield from _scalars(inner)


def _span(text: str, event: Any, events: Iterator[Any]) -> Span:
    start = min(event.start_mark.index, len(text))
    if not isinstance(event, yaml.CollectionStartEvent):
        # A block scalar's event takes in the line ends after it.
        written = text[start : event.end_mark.index].rstrip("\r\n")
        return Span(start, start + len(written if written.strip() else ""), getattr(event, "style", "") or "")
    span = Span(start, start, flow=bool(event.flow_style))
    span.entries = []
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        if isinstance(event, yaml.MappingStartEvent):
            key = _span(text, inner, events)
            colon = skip_gap(text, key.end)
            mark = colon + 1 if text.startswith(":", colon) else key.end
            entry = Entry(key.start, mark, key, _span(text, next(events), events))
        else:
            value = _span(text, inner, events)
            dash = value.start if span.flow else skip_gap(text, span.end)
            entry = Entry(dash, dash if span.flow else dash + 1, None, value)
        if entry.value.start == entry.value.end:
            entry.value.start = entry.value.end = entry.mark
        span.entries.append(entry)
        span.end = entry.value.end
    # A single `key: value` in brackets has no braces of its own to end on.
    if span.flow and inner.end_mark.index > inner.start_mark.index:
        span.end = inner.end_mark.index
    return span
