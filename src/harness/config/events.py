"""Runs the YAML parsers. Callers get their events, and decide themselves what those mean."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any, TypeVar

from ruamel.yaml import YAML
from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import ScalarEvent

from harness.config.problems import ConfigError
from harness.config.syntax_errors import diagnose
from harness.config.values import Layer

T = TypeVar("T")
_Parser = Callable[[str], Iterator[Any]]

# The parsers end a line at these, as YAML 1.1 did. To DeepSeek Harness they are ordinary characters.
_OLD_LINE_END = re.compile("[\x85\u2028\u2029]")
# Between brackets the C parser refuses these, as in `[http://h/x?y]`, and the other is ten times slower.
_SIGN_IN_A_WORD = re.compile(r"[:?](?=[\w/\\])(?<=[\w/].)")
# Blanks that are no indentation: YAML allows tabs here, but each parser refuses some.
_SEPARATION = re.compile(r"(?<=[:-])[ \t]++|(?<![ \t])[ \t]++(?=[#\r\n])")
# The C parser ends an anchor's name at these, and silently takes the rest for the value.
_ODD_ANCHOR = re.compile(r"(?:^|[-:,\[{])[ \t]*&[\w-]+[?:%@`]\S*\s", re.MULTILINE)


def parse(text: str, layer: Layer, build: Callable[[Iterator[Any]], T]) -> T:
    """What `build` makes of the events of `text`. Their marks count characters of `text`.

    Each parser takes valid YAML that the other refuses, so `build` may be called again.
    """
    # A block scalar that ends the file keeps its last line end, as it would anywhere else.
    source = text if text.endswith(("\n", "\r")) else text + "\n"
    odd = "&" in source and _ODD_ANCHOR.search(source)
    parsers: list[_Parser] = []
    for parser in (_pure, _fast) if odd else (_fast, _pure):
        parsers += [parser, partial(_with_spaces, parser)] if "\t" in source else [parser]
    failures: list[Exception] = []
    for attempt in parsers:
        try:
            return build(attempt(source) if source.isascii() else _hiding(_OLD_LINE_END, attempt, source))
        except YAMLError as error:
            failures.append(error)
    raise ConfigError(diagnose(text, layer, failures))


def _fast(source: str) -> Iterator[Any]:
    def events(text: str) -> Iterator[Any]:
        return iter(CParser(text.encode(errors="surrogatepass")).get_event, None)

    return _hiding(_SIGN_IN_A_WORD, events, source)


def _pure(source: str) -> Iterator[Any]:
    loader = YAML(typ="safe", pure=True)
    try:
        for event in loader.parse(source):
            if isinstance(event, ScalarEvent) and event.style == '"':
                # JSON spells an emoji as two escapes, which this parser leaves apart.
                event.value = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            yield event
    except (ValueError, OverflowError, AssertionError, LookupError) as error:
        # It lets these out for an escape past U+10FFFF, an unknown `%YAML` version and the like.
        raise YAMLError(str(error)) from error


def _with_spaces(parser: _Parser, source: str) -> Iterator[Any]:
    """Parse with spaces for the tabs that only separate. It fails where one of them was part of a value."""
    spaced = _SEPARATION.sub(lambda blanks: " " * len(blanks[0]), source)
    for event in parser(spaced):
        written = slice(event.start_mark.index, event.end_mark.index)
        if isinstance(event, ScalarEvent) and source[written] != spaced[written]:
            raise YAMLError
        yield event


def _hiding(signs: re.Pattern[str], parser: _Parser, source: str) -> Iterator[Any]:
    """Parse with a private character in place of each of the `signs`, and put them back in the values."""
    present = set(signs.findall(source))
    if not present:
        return parser(source)
    # A character that is only spelt as an escape is taken too.
    taken = {*source, *(chr(int(code, 16)) for code in re.findall(r"\\U000([fF][0-9a-fA-F]{4})", source))}
    free = (character for character in map(chr, count(0xF0000)) if character not in taken)
    stand_ins = dict(zip(present, free, strict=False))
    originals = {ord(stand_in): sign for sign, stand_in in stand_ins.items()}

    def restored(event: Any) -> Any:
        if isinstance(event, ScalarEvent) and not event.value.isascii():
            event.value = event.value.translate(originals)
        return event

    return map(restored, parser(signs.sub(lambda sign: stand_ins[sign[0]], source)))
