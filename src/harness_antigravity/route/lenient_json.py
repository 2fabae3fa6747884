"""Reads JSON as models write it, wherever the text has only one meaning. No I/O."""

import json
import math
import re
from typing import Any

_FENCED = re.compile(r"\s*+```\w*+(.*)```\s*+", re.DOTALL)
#: A string, or a comma that ends an object or an array.
_STRING_OR_LAST_COMMA = re.compile(r'"(?:[^"\\]++|\\.)*+"?|,(?=\s*+[}\]])', re.DOTALL)
_ESCAPE = re.compile(r'\\(?:(["\\/bfnrt])|u[0-9a-fA-F]{4}|(.))', re.DOTALL)


def parse(text: str) -> Any:
    """The value of a JSON text. Raises `ValueError`.

    It may stand in a code fence, and have trailing commas, and line breaks or stray backslashes in strings.
    """
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    try:
        return _loads(text)
    except json.JSONDecodeError:
        return _loads(_STRING_OR_LAST_COMMA.sub(_mended, text))


def is_json(text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def _loads(text: str) -> Any:
    try:
        return json.loads(text, strict=False, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _mended(found: re.Match[str]) -> str:
    r"""A string with each backslash that JSON does not know, as in `\(`, made a literal one.

    In `C:\data\new` or `\bword\(`, the escapes that JSON does know may be meant literally too, and `\'` may
    be meant as a quote. Such a string stays invalid.
    """
    if found[0] == ",":
        return ""
    escapes = _ESCAPE.findall(found[0])
    known, stray = {each for each, _ in escapes}, {each for _, each in escapes if each}
    doubtful = "bfnrt" if any(map(str.isalnum, stray)) else "bf"
    if "'" in stray or known.intersection(doubtful):
        return found[0]
    return _ESCAPE.sub(lambda escape: f"\\{escape[0]}" if escape[2] else escape[0], found[0])


def _finite(text: str) -> float:
    """Python reads and writes NaN and Infinity, which no client could parse."""
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a number that JSON can hold")
    return number
