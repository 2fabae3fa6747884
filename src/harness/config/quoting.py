"""Quotes the lines of a patch file without their secrets."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from harness.config.composed_config import ComposedConfig
from harness.config.problems import nearest
from harness.config.render import one_line
from harness.config.text import split_lines
from harness.config.values import Layer, Place
from harness.masking import MASK, is_secret_name, mask_text

_KEY = re.compile(r"""(?<![\w.-])([\w.-]++)["']?(\s*[:：=]\s*)?""")
_VARIABLE = re.compile(r"!!js +process\.env\.\w+\s*")
_LONGEST_QUOTE = 160
_LINES_ABOVE = 200


class Quoter:
    """Quotes lines with their secrets hidden. It goes by the text, since the file may not parse."""

    def __init__(self, secret_keys: Collection[str] | None) -> None:
        """None means that any key may hold a secret."""
        self._lines: dict[Layer, list[str]] = {}
        # A file that is one long line has all its problems on that line.
        self.quote = lru_cache(None)(self._quote)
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
        if line.startswith((" ", "\t")) and self._under_secret(lines, index, start):
            cut = start
        if cut is not None and line[cut:].strip() and not _VARIABLE.fullmatch(line, cut):
            return mask_text(line[:cut]) + MASK
        line = mask_text(line)
        return line if len(line) <= width else line[:width] + "…"

    def _under_secret(self, lines: Sequence[str], index: int, depth: int) -> bool:
        for above in reversed(lines[max(0, index - _LINES_ABOVE) : index]):
            indent = len(above[:2000]) - len(above[:2000].lstrip(" \t-"))
            if indent < depth and above[indent : indent + 1] not in ("", "#"):
                if self._secret_from(above[:2000]) is not None:
                    return True
                depth = indent
                if not above.startswith((" ", "\t")):
                    break
        return False

    def _find_secret(self, line: str) -> int | None:
        # Without its colon, a word counts as a key only where it leads the line.
        for number, found in enumerate(key for key in _KEY.finditer(line) if key[1] != "-"):
            if (found[2] or not number) and self._is_secret(found[1]):
                return found.end() + (not found[2])
        return None
