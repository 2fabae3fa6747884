"""Turns text from a command line or the environment into a value of a setting's type."""

from typing import Any

from harness.config.problems import ConfigError
from harness.config.read import read_value
from harness.config.scalars import resolve
from harness.config.schema import Schema
from harness.config.values import KeyPath, Layer, Scope, plain
from harness.errors import HarnessError

_PYTHON_TYPES = {"boolean": bool, "integer": int, "number": int | float, "array": list, "object": dict}


def types_at(schema: Schema | None, path: KeyPath) -> list[str]:
    """The JSON types that a setting may have, by its `type` or its `enum`. Empty where any will do."""
    choices = (schema.word(path, "enum") if schema else None) or ()
    of_choices = ["string" if isinstance(choice, str) else "" for choice in choices]
    return (schema.types(path) if schema else []) or (["string"] if of_choices and all(of_choices) else [])


def parse_value(text: str, types: list[str]) -> Any:
    """A string setting takes `text` as it is; any other reads it as YAML. Validating comes later."""
    if types == ["string"]:
        return text
    try:
        value = (
            plain(read_value(text, Layer(Scope.OVERRIDES)))
            if text.lstrip().startswith(tuple("[{'\""))
            else resolve(text)
        )
    except ConfigError as error:
        if "string" in types:
            return text
        problem = error.problems[0]
        raise HarnessError(f"cannot read the value: {problem.message}\n{problem.fix}") from None
    if value is None:
        return None if text and (not types or "null" in types) else text
    fits = any(isinstance(value, _PYTHON_TYPES.get(name, ())) for name in types)
    return text if "string" in types and not fits else value
