"""Quotes the lines of a patch file without their secrets."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from harness.config.composed_config import ComposedConfig
from harness.config.limits import MAX_DEPTH
from harness.config.problems import nearest
from harness.config.render import one_line
from harness.config.text import split_lines
from harness.config.values import Layer, Place
from harness.masking import MASK, is_secret_name, mask_text

_KEY = re.compile(r"""(?<![\w.-])([\w.-]++)["']?(\s*[:：=]\s*)?""")
_VARIABLE = re.compile(r"!!js +process\.env\.\w+\s*")
_LONGEST_QUOTE = 160


class Quoter:
    """Quotes lines with their secrets hidden. It goes by the text, since the file may not parse."""

    def __init__(self, secret_keys: Collection[str] | None) -> None:
        """None means that any key may hold a secret."""
        self._lines: dict[Layer, list[str]] = {}
        self._nested: dict[int, tuple[Sequence[str], set[int]]] = {}
        # A file that is one long line has all its problems on that line.
        self.quote = lru_cache(None)(self._quote)
        self._masked = lru_cache(None)(mask_text)
        self._secret_from = lru_cache(None)(self._find_secret)
        # A misspelt key is the likeliest reason for its line to be quoted.
        self._is_secret = lru_cache(None)(
            lambda key: (
                secret_keys is None
                or key in secret_keys
                or is_secret_name(key)
                or bool(nearest(key, secret_keys, closeness=0.8))
            )
        )

    @classmethod
    def of(cls, composed: ComposedConfig) -> "Quoter":
        keys: set[str] = set()
        for name in composed.plugins:
            if validator := composed.validator(name):
                with composed.blaming_schema(name):
                    keys |= validator.schema.secret_keys()
        return cls(None if composed.broken_schemas else keys)

    def _quote(self, place: Place | None) -> str | None:
        if not place:
            return None
        if place.layer not in self._lines:
            self._lines[place.layer] = split_lines(place.layer.text) if place.layer.text else []
        lines = self._lines[place.layer]
        if not 0 < place.line <= len(lines):
            return None
        return "\t".join(map(one_line, self.hide(lines, place.line - 1, _LONGEST_QUOTE).split("\t")))

    def hide(self, lines: Sequence[str], index: int, width: int = 2000) -> str:
        """One of the lines, cut at `width`, without what follows a secret key or is indented under one."""
        line = lines[index]
        start = len(line) - len(line.lstrip(" \t-"))
        cut = self._secret_from(line[:width])
        if index in self._under_secret(lines):
            cut = start
        if cut is not None and line[cut:].strip() and not _VARIABLE.fullmatch(line, cut):
            return self._masked(line[:cut]) + MASK
        line = self._masked(line)
        return line if len(line) <= width else line[:width] + "…"

    def _under_secret(self, lines: Sequence[str]) -> set[int]:
        """The index of each line that is indented under a secret key."""
        if id(lines) not in self._nested:
            found = set()
            above: list[tuple[int, str]] = []
            for index, line in enumerate(lines):
                depth = len(line) - len(line.lstrip(" \t-"))
                outer = [(indent, text) for indent, text in above[-MAX_DEPTH:] if indent < depth]
                if any(self._secret_from(text) is not None for _, text in outer):
                    found.add(index)
                if line[depth : depth + 1] not in ("", "#"):
                    above = [*outer, (depth, line[:2000])]
            # The lines are kept, so that their `id()` is not used again.
            self._nested[id(lines)] = lines, found
        return self._nested[id(lines)][1]

    def _find_secret(self, line: str) -> int | None:
        # Without its colon, a word counts as a key only where it leads the line.
        for number, found in enumerate(key for key in _KEY.finditer(line) if key[1] != "-"):
            if (found[2] or not number) and self._is_secret(found[1]):
                return found.end() + (not found[2])
        return None
