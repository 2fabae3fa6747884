"""Rewrites the dialects in which clients send schemas as plain JSON Schema.

OpenAPI adds `nullable`, Gemini writes types in capitals, serializers write null for a keyword that is not
set, and patterns come from JavaScript and Python.
"""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from jsonschema_rs import ValidationError, validator_for

_DATA = ("const", "default", "enum", "example", "examples")
_BY_NAME = ("$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties")
_KNOWN_DRAFT = re.compile(r"https?://json-schema\.org/(draft-0[467]|draft/(2019-09|2020-12))/schema#?")
#: A pattern's pieces: an escape, a class, a named group's opening, a count, or a brace that is none.
_PIECE = re.compile(r"\\[pPu]\{[^{}]*\}|\\.|\[\^?(?:\\.|[^\\\]])*\]?|\(\?P<|\{\d+,?\d*\}|[{}\]]", re.DOTALL)
_CLASS_PIECE = re.compile(r"(?:\\[dDsSwW]|\\[pP]\{[^{}]*\})-|-(?=\\[dDsSwWpP])|\\.|\[", re.DOTALL)
_RESPELLED = {"\\A": "^", "\\Z": "$", "\\z": "$", "(?P<": "(?<", "[^]": r"[\s\S]"}


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """Each object that may be a schema, innermost first. A `$ref` can point into an unknown keyword too."""
    if isinstance(schema, list):
        for item in schema:
            yield from subschemas(item)
    elif isinstance(schema, dict):
        for keyword, value in schema.items():
            if keyword in _BY_NAME and isinstance(value, dict):
                yield from subschemas(list(value.values()))
            elif keyword not in _DATA:
                yield from subschemas(value)
        yield schema


def standardize(schema: Any) -> None:
    """Rewrite `schema` in place."""
    for node in subschemas(schema):
        for keyword in [key for key, value in node.items() if value is None and key not in _DATA]:
            del node[keyword]
        if isinstance(draft := node.get("$schema"), str) and not _KNOWN_DRAFT.fullmatch(draft):
            del node["$schema"]
        if isinstance(kind := node.get("type"), str):
            node["type"] = kind.lower()
        elif isinstance(kind, list):
            node["type"] = [each.lower() if isinstance(each, str) else each for each in kind]
        if isinstance(target := node.get("$ref"), str) and target.startswith("#"):
            node["$ref"] = "#" + quote(target[1:], safe="%/$")
        if isinstance(node.get("pattern"), str):
            # What no engine here can read is left unchecked, so that the rest of the schema still holds.
            node["pattern"] = _readable(node["pattern"]) or ""
        if isinstance(node.get("patternProperties"), dict):
            _standardize_names(node)
        if node.get("nullable") is True:
            _allow_null(node)


def _standardize_names(node: dict[str, Any]) -> None:
    by_pattern = {_readable(pattern): each for pattern, each in node["patternProperties"].items()}
    if None in by_pattern:
        del by_pattern[None]
        by_pattern.setdefault("", {})  # Any name might have matched, so none counts as additional.
    node["patternProperties"] = by_pattern


def _allow_null(node: dict[str, Any]) -> None:
    if "type" in node:
        kinds = node["type"] if isinstance(node["type"], list) else [node["type"]]
        node["type"] = kinds if "null" in kinds else [*kinds, "null"]
    if isinstance(node.get("enum"), list) and None not in node["enum"]:
        node["enum"].append(None)
    if rest := {key: node.pop(key) for key in ("$ref", "allOf", "anyOf", "const", "oneOf") if key in node}:
        node["anyOf"] = [rest, {"type": "null"}]


def _readable(pattern: str) -> str | None:
    """The pattern in the strict ECMA-262 of JSON Schema, or None where it has no such spelling."""
    if _compiles(pattern):
        return pattern
    strict = _PIECE.sub(lambda piece: _strict(piece[0]), pattern)
    return strict if _compiles(strict) else None


def _compiles(pattern: str) -> bool:
    try:
        validator_for({"pattern": pattern})
    except ValidationError:
        return False
    return True


def _strict(piece: str) -> str:
    if piece in _RESPELLED:
        return _RESPELLED[piece]
    if piece.startswith("["):
        return "[" + _CLASS_PIECE.sub(lambda inner: _literal(inner[0]), piece[1:])
    return _literal(piece)


def _literal(piece: str) -> str:
    """Spells by its number a last character that lax engines take as itself, as the dash of `[\\w-.]`."""
    is_escape = len(piece) == 2 and piece.isascii() and not piece[1].isalnum()
    if is_escape or len(piece) == 1:
        return f"\\x{ord(piece[-1]):02x}"
    return f"{piece[:-1]}\\x2d" if piece.endswith("-") else piece
