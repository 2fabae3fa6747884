"""A client's schema, compiled so that no schema or value can stall or crash the process.

jsonschema-rs gives its verdict in polynomial time, but not its reasons: listing errors follows a `$ref`
once for each path to it. So the reason is sought separately, within a budget.
"""

import json
from typing import Any

import jsonschema_rs as rs

from harness.llm.dialects import standardize, subschemas
from harness.llm.errors import ErrorCode, RouteError

#: For a schema that names no draft: the newest in which it is valid. 7 has tuples, and 4 boolean bounds.
_DRAFTS = (rs.Draft202012Validator, rs.Draft7Validator, rs.Draft4Validator)
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_BRANCHES = (*_REFERENCES, "allOf", "anyOf", "oneOf", "not", "if", "dependencies", "dependentSchemas")
#: The library recurses on the native stack, at worst through every branch at every level of the value.
_MOST_BRANCHES = 4000
_MOST_RECURSION = 20_000
_DEEPEST_VALUE = 200
_LONGEST_REASON = 400


class Validator:
    """One schema. Building it raises `INVALID_REQUEST` unless the text holds a usable one."""

    def __init__(self, text: bytes) -> None:
        self._schema = json.loads(text)
        standardize(self._schema)
        self._branches = sum(any(key in node for key in _BRANCHES) for node in subschemas(self._schema))
        if self._branches > _MOST_BRANCHES:
            raise _refusal(f"the schema has over {_MOST_BRANCHES} references and alternatives. Simplify it.")
        self._compiled = _compile(self._schema)

    def violation(self, text: bytes) -> str | None:
        """Where and how the JSON in `text` breaks the schema, or None when it fits."""
        value = json.loads(text)
        depth = _depth(value)
        if depth > _DEEPEST_VALUE:
            return f"$: the value is nested more than {_DEEPEST_VALUE} deep"
        if depth * self._branches > _MOST_RECURSION:
            raise _refusal(f"the schema is too intricate to check a value {depth} deep. Simplify it.")
        if self._compiled.is_valid(value):
            return None
        return self._reason(value, 200_000 + 30 * len(text)) or "$: the value does not fit the schema"

    def _reason(self, value: object, budget: int) -> str | None:
        """The most telling error, unless the references on the way to it see over `budget` characters."""

        class BudgetSpent:
            """A keyword that fails while there is budget, so that the reference beside it is followed."""

            def __init__(self, *_: object) -> None:
                pass

            def validate(self, instance: object) -> None:
                nonlocal budget
                budget -= 50 + len(repr(instance)) if budget >= 0 else 0  # An error copies its value.
                if budget >= 0:
                    raise ValueError

        metered = json.loads(json.dumps(self._schema))
        for node in subschemas(metered):
            for key in _REFERENCES:
                if isinstance(node.get(key), str):
                    either = {"anyOf": [{"x-budget-spent": True}, {key: node.pop(key)}]}
                    node["allOf"] = [*node.get("allOf", ()), either]
        try:
            _compile(metered, keywords={"x-budget-spent": BudgetSpent}).validate(value)
        except rs.ValidationError as error:
            return _described(_most_telling(error)) if budget >= 0 else None
        return None


def _compile(schema: Any, **options: Any) -> rs.Validator:
    options |= {
        "offline": True,  # A client's `$ref` never makes us fetch a URL or read a file.
        "validate_formats": False,
        "pattern_options": rs.FancyRegexOptions(backtrack_limit=100_000),
    }
    names_draft = isinstance(schema, dict) and "$schema" in schema
    errors = []
    for build in (rs.validator_for,) if names_draft else _DRAFTS:
        try:
            return build(schema, **options)
        except rs.ValidationError as error:
            errors.append(error)
    for failure in errors:
        if isinstance(failure.kind, rs.ValidationErrorKind.Referencing):
            cause = failure.message.partition(" is not present in a registry")[0]
            raise _refusal(
                f"the schema refers to a part that it does not hold ({cause}). Put it under $defs."
            )
    raise _refusal(f"not a valid JSON Schema at {_described(_most_telling(errors[0]))}")


def _most_telling(error: rs.ValidationError) -> rs.ValidationError:
    """For a value that fits no alternative, the error of the one that it came closest to."""
    if not isinstance(error.kind, rs.ValidationErrorKind.AnyOf | rs.ValidationErrorKind.OneOfNotValid):
        return error
    here = len(error.instance_path)

    def distance(errors: list[rs.ValidationError]) -> tuple[bool, bool, int]:
        """A wrong type, or else a wrong tag, says that the value was not meant for this alternative."""
        kinds = [(each.kind, len(each.instance_path) - here) for each in errors]
        return (
            any(isinstance(kind, rs.ValidationErrorKind.Type) and not below for kind, below in kinds),
            any(isinstance(kind, rs.ValidationErrorKind.Constant) and below <= 1 for kind, below in kinds),
            len(errors),
        )

    alternatives = [
        [_most_telling(each) for each in errors]
        for errors in error.kind.context
        if errors and not isinstance(errors[0].kind, rs.ValidationErrorKind.Custom)
    ]
    return min(alternatives, key=distance, default=[error])[0]


def _described(error: rs.ValidationError) -> str:
    """A message quotes the value, which may be megabytes long. Its ends say where and what."""
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path)
    text, half = f"${path}: {error.message}", _LONGEST_REASON // 2
    return text if len(text) <= _LONGEST_REASON else f"{text[:half]} … {text[-half:]}"


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while level:
        depth += 1
        containers = (each for each in level if isinstance(each, dict | list))
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    return depth


def _refusal(message: str) -> RouteError:
    return RouteError(ErrorCode.INVALID_REQUEST, message)
