"""Checking a model's JSON against the schema that a client sent."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from harness.llm.errors import ErrorCode, RouteError

if TYPE_CHECKING:
    from harness.llm.validator import Validator


def check_schema(schema: Mapping[str, Any]) -> None:
    """Raise `INVALID_REQUEST` unless this is a JSON Schema that values can be checked against.

    It may be of any draft from 4 to 2020-12, and may use OpenAPI's `nullable`. No `$ref` is fetched.
    Formats are not checked, and neither is a pattern that cannot be put in JavaScript's syntax.
    """
    _validator(schema)


def schema_violation(schema: Mapping[str, Any], value: object) -> str | None:
    """What is wrong with `value`, as `$.path: reason`, or None when it fits. Raises as `check_schema`."""
    validator = _validator(schema)
    try:
        return validator.violation(_encoded(value, allow_nan=False))
    except RecursionError:
        return "$: the value is nested too deeply"
    except ValueError as error:
        return f"$: the value is not JSON ({error})"


def _validator(schema: Mapping[str, Any]) -> "Validator":
    try:
        return _compiled(_encoded(schema, allow_nan=True))
    except (RecursionError, ValueError):  # The library's own limit is a `ValueError`.
        message = "the schema is nested too deeply. Move its inner parts under $defs."
        raise RouteError(ErrorCode.INVALID_REQUEST, message) from None


@lru_cache(maxsize=256)
def _compiled(text: bytes) -> "Validator":
    from harness.llm.validator import Validator

    return Validator(text)


def _encoded(value: object, *, allow_nan: bool) -> bytes:
    """JSON in UTF-8. Half an emoji, which the library cannot take, becomes one other character."""
    return json.dumps(value, ensure_ascii=False, allow_nan=allow_nan, default=dict).encode(errors="replace")
