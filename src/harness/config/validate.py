"""Asks jsonschema whether a row's settings are valid, and words its answers for the person who wrote them."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from harness.config.dialect import Commands
from harness.config.environment import placeholder_fix, placeholder_name
from harness.config.problems import Problem, Severity
from harness.config.scalars import write_flow
from harness.config.schema import Schema
from harness.config.values import KeyPath, Place, dotted, js_paths, place_in

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

# A schema made of these alone ties no setting to another.
_KEY_BY_KEY = {
    *("$schema", "$id", "$comment", "$defs", "definitions", "title", "description", "examples"),
    *("errorMessage", "type", "properties", "patternProperties", "additionalProperties", "required"),
}
_TYPE_NAMES = {
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "`true` or `false`",
    "array": "a list",
    "object": "a mapping",
    "null": "null",
}
_BOUNDS = {
    "const": "must be {}",
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} items",
    "maxItems": "must have at most {} items",
    "uniqueItems": "must not repeat an item",
    "pattern": "must match {}",
}
_MISPLACED = {
    "<<": "`<<` merges nothing in a patch file. Write the keys out.",
    "disabled": "To switch the row off, put `disabled` beside `config` or `merge`, not under it.",
}


class SettingsValidator:
    """One plugin's validator. jsonschema, which is slow to import, loads when a written value needs it."""

    def __init__(self, schema: Schema, commands: Commands) -> None:
        self.schema = schema
        self._commands = commands
        root = schema.root
        self._key_by_key = _KEY_BY_KEY.issuperset(root) and root.get("type", "object") == "object"
        self._errors: dict[str, list[ValidationError]] = {}

    @cached_property
    def _validator(self) -> "Validator":
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        kind = validators.validator_for(self.schema.root, default=Draft202012Validator)
        # Without a registry of its own, jsonschema would fetch a remote `$ref` from the network.
        return kind(self.schema.root, registry=Registry())

    def check_schema(self) -> None:
        """Validate the schema itself. Raises if it is not valid."""
        self._validator.check_schema(self.schema.root)

    def problems(
        self,
        row_id: str,
        written: Any,
        filled: Any,
        place: Place,
        *,
        complete: bool,
        variables: Mapping[KeyPath, str] | None = None,
    ) -> list[Problem]:
        """What is wrong with a row's `config`. One that need not be `complete` may lack required keys.

        The settings at the paths of `variables` came from the environment, so their values are not shown.
        """
        instance = filled
        if self._key_by_key and isinstance(filled, dict):
            # The defaults are the author's, and here they cannot make a written value wrong.
            required = self.schema.root.get("required", ())
            if not written and not required:
                return []
            instance = {key: filled[key] for key in (*(written or ()), *required) if key in filled}
        key = repr(instance)
        if key not in self._errors:
            self._errors[key] = list(self._validator.iter_errors(instance))
        found: dict[tuple[str, Place | None], Problem] = {}
        unknowable = js_paths(filled) if self._errors[key] else []
        for error in map(_most_telling, self._errors[key]):
            path = tuple(error.absolute_path)
            if any(path[: len(js)] == js for js in unknowable) or (
                error.validator == "required" and not complete
            ):
                continue
            for problem in self._word(error, row_id, path, filled, place, variables or {}):
                found[problem.message, problem.place] = problem._replace(
                    subject=problem.subject or (row_id, *path)
                )
        return sorted(found.values(), key=lambda problem: problem.place.line if problem.place else 0)

    def _word(
        self,
        error: "ValidationError",
        row_id: str,
        path: KeyPath,
        config: Any,
        place: Place,
        variables: Mapping[KeyPath, str],
    ) -> Iterator[Problem]:
        part: dict[str, Any] = error.schema if isinstance(error.schema, dict) else {}
        value: Any = error.instance
        setting = dotted((row_id, *path)) if path else f"the config of {row_id}"
        here = place_in(config, path, place)
        words = part.get("errorMessage")
        # A rule of the whole mapping may fail on what a variable left out, or added.
        if names := [name for at, name in variables.items() if at[: len(path)] == path[: len(at)]]:
            rule = f": {words}" if isinstance(words, str) else f" {_expectation(error)}"
            for at in variables:
                if at != path and at == path[: len(at)]:  # The keys inside a value are part of it.
                    setting = f"a value in {dotted((row_id, *at))}"
            fix = f"Its value comes from the environment variable {' or '.join(names)}. Correct that."
            yield Problem(Severity.NO_EFFECT, "bad-variable", setting + rule, here, fix, blocks=True)
        elif isinstance(words, str):
            yield Problem(Severity.ERROR, "bad-value", f"{setting}: {words}", here, self._help(path, value))
        elif error.validator in ("additionalProperties", "unevaluatedProperties") and (
            unknown := self._unknown(error, part, path)
        ):
            fix = f"`{self._commands.explain} {dotted((row_id, *path))}` lists the settings."
            for key in unknown:
                message = f"unknown setting {dotted((row_id, *path, key))}"
                where = place_in(config, (*path, key), place)
                typo, subject = (key, self.schema.keys(path)), (row_id, *path, key)
                advice = _MISPLACED.get(key, fix)
                yield Problem(
                    Severity.ERROR, "unknown-setting", message, where, advice, typo=typo, subject=subject
                )
        elif error.validator == "required":
            for key in part["required"]:
                if key not in value:
                    name = dotted((row_id, *path, key))
                    fix = f"Set it with `{self._commands.set} {name} VALUE`."
                    yield Problem(Severity.ERROR, "missing-setting", f"{name} is required", here, fix)
        else:
            shown = write_flow(self.schema.mask(value, path))
            shown = shown if len(shown) <= 60 else shown[:59] + "…"
            got = f"the string {shown}" if isinstance(value, str) and error.validator == "type" else shown
            message = f"{setting} {_expectation(error)}, but is {got}"
            choices = [choice for choice in part.get("enum", ()) if isinstance(choice, str)]
            guess = (value, choices) if choices and isinstance(value, str) else None
            fix = (not placeholder_name(value) and _retyping(error)) or self._help(path, value)
            yield Problem(Severity.ERROR, "bad-value", message, here, fix, typo=guess)

    def _unknown(self, error: "ValidationError", part: dict[str, Any], path: KeyPath) -> list[str]:
        known = (
            part.get("properties", ())
            if error.validator == "additionalProperties"
            else self.schema.keys(path)
        )
        patterns = part.get("patternProperties", ())
        keys: Any = error.instance
        return [key for key in keys if key not in known and not any(re.search(p, key) for p in patterns)]

    def _help(self, path: KeyPath, value: Any) -> str:
        if (name := placeholder_name(value)) and not self.schema.is_secret(path):
            return placeholder_fix(name)
        default = self.schema.default(path, None)
        if default is None or self.schema.is_secret(path):
            return "Correct it, or delete it."
        return f"Correct it, or delete it to get the default, {write_flow(default)}."


def _most_telling(error: "ValidationError") -> "ValidationError":
    """Of alternatives that all failed, the one branch that at least had the right type."""
    if error.context and not (isinstance(error.schema, dict) and "errorMessage" in error.schema):
        wrong = {
            inner.schema_path[0] for inner in error.context if inner.validator == "type" and not inner.path
        }
        near = [inner for inner in error.context if inner.schema_path and inner.schema_path[0] not in wrong]
        if len({inner.schema_path[0] for inner in near}) == 1:
            return _most_telling(near[0])
    return error


def _expectation(error: "ValidationError") -> str:
    rule: Any = error.validator_value
    if error.validator == "type":
        return "must be " + " or ".join(
            _TYPE_NAMES[name] for name in ([rule] if isinstance(rule, str) else rule)
        )
    if error.validator == "enum":
        return "must be one of " + ", ".join(map(write_flow, rule))
    if error.validator in _BOUNDS:
        return _BOUNDS[str(error.validator)].format(write_flow(rule))
    if error.context:
        return "must fit one of these: " + "; ".join(dict.fromkeys(map(_expectation, error.context)))
    # jsonschema's own sentence is no fallback: it quotes the value, which may be a secret.
    return (
        f"must meet the rule `{error.validator}: {write_flow(rule)[:200]}`"
        if error.validator
        else "must be absent"
    )


def _retyping(error: "ValidationError") -> str:
    """The fix where the value is likely right and only its spelling gave it the wrong type."""
    if error.validator != "type":
        return ""
    rule: Any = error.validator_value
    value = error.instance
    if "string" in rule and isinstance(value, int | float):
        return "Put it in quotes."
    if "boolean" in rule and isinstance(value, str):
        return "Write `true` or `false`, without quotes."
    if ("integer" in rule or "number" in rule) and isinstance(value, str):
        return "Write plain digits, without quotes, separators or a unit."
    if "array" in rule and isinstance(value, str):
        return "Write a list, such as `[one, two]`."
    return ""
