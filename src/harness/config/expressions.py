"""Gives a row's `!!js` expressions their values from the environment, at a start."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from harness.config.environment import parse_reference
from harness.config.parse_value import parse_value, types_at
from harness.config.problems import Problem, Severity
from harness.config.rows import Row
from harness.config.schema import Schema
from harness.config.values import ABSENT, JS, KeyPath, Place, dotted, is_js, place_in, rebuilt, truthy
from harness.errors import HarnessError


class Evaluation:
    """One row's expressions, evaluated. Its problems name variables, and never their values."""

    def __init__(self, row: Row, schema: Schema | None, environment: Mapping[str, str]) -> None:
        self._row = row
        self._schema = schema
        self._environment = environment
        self.problems: list[Problem] = []
        #: The variable behind each setting that has one.
        self.variables: dict[KeyPath, str] = {}
        self.disabled = any(map(self._is_off, row.lineage()))
        #: The written settings, with values for expressions. One that gave null is left to its default.
        self.config = self._evaluated(row.fields.get("config"), ())

    def _is_off(self, owner: Row) -> bool:
        switch: Any = owner.fields.get("disabled")
        if not is_js(switch):
            return truthy(switch)
        place = owner.fields.places["disabled"]
        value, name = self._value(switch[JS], ("disabled",), place, ["boolean"])
        if value is not None and not isinstance(value, bool):
            self._fail(
                "bad-variable",
                f"{self._name(('disabled',))} reads {name}",
                place,
                "Set it to `true` or `false`.",
            )
        return value is True

    def _evaluated(self, value: Any, path: KeyPath) -> Any:
        if is_js(value):
            place = place_in(self._row.fields, ("config", *path), self._row.place)
            types = types_at(self._schema, path) if path else ["object"]
            result, self.variables[path] = self._value(value[JS], ("config", *path), place, types)
            return ABSENT if result is None and "null" not in types and path else result
        if not isinstance(value, (dict, list)):
            return value
        return rebuilt(value, lambda step, item: self._evaluated(item, (*path, step)))

    def _value(self, code: str, path: KeyPath, place: Place, types: list[str]) -> tuple[Any, str]:
        """The expression's value, or None where it has none, and the name of its variable."""
        reference = parse_reference(code)
        if not reference:
            fix = "Write the value, or `!!js process.env.NAME`, which may have a literal after `??` or `||`."
            self._fail("js", f"`{dotted(path)}` is a `!!js` expression that needs JavaScript", place, fix)
            return None, ""
        text, is_string = reference.read(self._environment)
        if text is ABSENT:
            message = f"{self._name(path)} reads the environment variable {reference.name}, which is not set"
            fix = f"Set it, or give a fallback: `!!js {reference.variable} ?? 'VALUE'`."
            self._fail("unset-variable", message, place, fix)
            return None, reference.name
        if text is not None and (types or not is_string):
            with suppress(HarnessError):  # Text that cannot be read stays text, which validation refuses.
                return parse_value(text, types), reference.name
        return text, reference.name

    def _name(self, path: KeyPath) -> str:
        return dotted((self._row.id or self._row.name, *(path[1:] or path)))

    def _fail(self, code: str, message: str, place: Place, fix: str) -> None:
        self.problems.append(Problem(Severity.NO_EFFECT, code, message, place, fix, blocks=True))
