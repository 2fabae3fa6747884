"""A caller's arguments for a tool, read as the caller meant them."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from harness.config.problems import nearest
from harness.config.schema import Schema
from harness.errors import HarnessError
from harness.llm.schema import schema_violation

_Path = tuple[str | int, ...]
_LONGEST_NAME = 80


def checked_arguments(input_schema: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that a `Tool` runs with: valid, and with the defaults filled in.

    In every object whose schema lists `properties`, an unknown name raises `HarnessError` with the nearest
    one, unless `additionalProperties` or `patternProperties` allows it. A blank optional argument (null,
    `{}`, `[]` or only spaces) is absent, unless its schema asks for that value: by the type `null`, in its
    `enum`, or by a `minLength`, `minItems` or `minProperties` of 0.
    """
    schema = _schema(json.dumps(input_schema, default=dict))
    arguments = _cleaned(dict(given), schema, ())
    if violation := schema_violation(input_schema, arguments):
        raise HarnessError(f"invalid arguments: {violation.removeprefix('$: ').removeprefix('$.')}")
    return dict(schema.fill(arguments))


@lru_cache(maxsize=256)
def _schema(text: str) -> Schema:
    return Schema(json.loads(text))


def _cleaned(value: Any, schema: Schema, path: _Path) -> Any:
    if isinstance(value, list):
        return [_cleaned(item, schema, (*path, index)) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        # JSON Schema takes `5.0` for an integer, and Python does not.
        return int(value) if isinstance(value, float) and value.is_integer() else value
    parts, names = schema.at(path), schema.keys(path)
    is_open = any(
        "patternProperties" in part or part.get("additionalProperties", False) is not False for part in parts
    )
    if names and not is_open and (unknown := [name for name in value if name not in names]):
        raise HarnessError(_unknown(unknown, names, path))
    optional = set(names).difference(*(part.get("required", ()) for part in parts))
    return {
        name: _cleaned(item, schema, (*path, name))
        for name, item in value.items()
        if not (name in optional and _is_blank(item) and not _asks_for(item, schema, (*path, name)))
    }


def _is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, {}, [])


def _asks_for(blank: object, schema: Schema, path: _Path) -> bool:
    if blank is None:
        return "null" in schema.types(path) or schema.word(path, "nullable") is True
    bound = "minLength" if isinstance(blank, str) else "minItems" if blank == [] else "minProperties"
    return schema.word(path, bound) == 0 or blank in (schema.word(path, "enum") or ())


def _unknown(unknown: list[str], names: list[str], path: _Path) -> str:
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
    listed = [
        f"`{name}` (did you mean `{meant}`?)" if (meant := nearest(name, names)) else f"`{name}`"
        for name in (name[:_LONGEST_NAME] for name in unknown[:5])
    ]
    where = f" in {place}" if place else ""
    return f"unknown argument {', '.join(listed)}{where}. Nothing was done. It takes: {', '.join(names)}."
