"""Answers that must fit a JSON Schema, which agy takes only in some forms. No I/O."""

import json
from typing import Any

from harness import ErrorCode, RouteError, schema_violation

_BOX = "value"
#: The keywords whose value is data, and those whose value has a schema under each of the user's names.
_DATA = ("const", "default", "enum", "example", "examples")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")


def schema_for_agy(text: str) -> str:
    """A schema that means the same, with an object at its root: itself, or a box with one property."""
    schema = json.loads(text)
    if _is_object(schema):
        return json.dumps(_adapted(schema, "#"))
    inner = _adapted(schema, f"#/properties/{_BOX}")
    inner = {key: value for key, value in inner.items() if key not in ("$schema", "$id")}
    return json.dumps({"type": "object", "properties": {_BOX: inner}, "required": [_BOX]})


def checked_answer(text: str, output: Any) -> Any:
    """The value in agy's `structured_output`. Raises `RouteError` when it is missing or does not fit."""
    schema = json.loads(text)
    boxed = not _is_object(schema)
    if not isinstance(output, dict) or (boxed and _BOX not in output):
        raise RouteError(
            ErrorCode.EMPTY_RESPONSE,
            "agy gave no structured output for the schema.\n"
            "Try again. An agent of your own needs `finish` among its tools.",
        )
    value = output[_BOX] if boxed else output
    if violation := schema_violation(schema, value):
        raise RouteError(
            ErrorCode.UNKNOWN,
            f"the model's answer does not fit the schema at {violation}\nTry again, or simplify the schema.",
        )
    return value


def _is_object(schema: dict[str, Any]) -> bool:
    return schema.get("type") == "object"


def _adapted(node: Any, root: str) -> Any:
    """The schema with its pointers starting at `root`, and with `items` on each array, as Gemini demands."""
    if isinstance(node, list):
        return [_adapted(item, root) for item in node]
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for key, value in node.items():
        if key in _BY_NAME and isinstance(value, dict):
            copy[key] = {name: _adapted(each, root) for name, each in value.items()}
        elif key not in _DATA:
            copy[key] = _adapted(value, root)
    if isinstance(pointer := node.get("$ref"), str) and (pointer == "#" or pointer.startswith("#/")):
        copy["$ref"] = root + pointer[1:]
    kinds = node.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]):
        copy.setdefault("items", {})
    return copy
