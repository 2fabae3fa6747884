"""Typed access to the JSON that a client sent."""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, TypeVar

from harness.host.http_error import HttpError

T = TypeVar("T")
Number = TypeVar("Number", int, float)

#: OpenAI takes 4, but Continue sends one for each keyword of a language.
_MAX_STOPS = 64
_MAX_STOP_LENGTH = 256
_NOUNS: dict[type, str] = {
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    list: "an array",
    dict: "an object",
}


class JsonObject:
    """An object in a request's body. A field that is wrong raises an `HttpError` that names its place.

    A field that is null counts as absent.
    """

    __slots__ = ("_place", "values")

    def __init__(self, values: object, place: str = "") -> None:
        if not isinstance(values, dict):
            raise HttpError(400, "invalid_type", f"{place or 'The body'} must be an object.", param=place)
        #: The fields as they came.
        self.values: dict[str, Any] = values
        self._place = f"{place}." if place else ""

    @classmethod
    def parse(cls, data: str | bytes | bytearray) -> "JsonObject":
        """Read a whole body."""
        try:
            return cls(json.loads(data, parse_constant=_no_constant))
        except (ValueError, RecursionError) as error:
            raise HttpError(400, "invalid_json", f"The body is not valid JSON: {error}") from None

    def error(self, key: str, reason: str, code: str = "invalid_value") -> HttpError:
        """The error to raise about a field. `reason` follows the field's place: "must be even."."""
        return HttpError(400, code, f"{self._place}{key} {reason}", param=self._place + key)

    def get(self, key: str, kind: type[T]) -> T | None:
        """An optional field of type `str`, `int`, `float`, `bool`, `list` or `dict`."""
        value: T | None = self.values.get(key)
        if not (value is None or type(value) is kind or (type(value), kind) == (int, float)):
            raise self.error(key, f"must be {_NOUNS[kind]}.", "invalid_type")
        return value

    def need(self, key: str, kind: type[T]) -> T:
        """A required field."""
        value = self.get(key, kind)
        if value is None:
            raise self.error(key, "is required.", "missing_required_parameter")
        return value

    def number(self, key: str, kind: type[Number], low: int, high: int = sys.maxsize) -> Number | None:
        """An optional number within a range."""
        value = self.get(key, kind)
        if value is not None and not low <= value <= high:
            raise self.error(key, f"must be at least {low}." if value < low else f"must be at most {high}.")
        return value

    def child(self, key: str, *, required: bool = True) -> "JsonObject":
        """A field that is an object. One that is absent and not required reads as empty."""
        values = self.need(key, dict) if required else self.get(key, dict) or {}
        return JsonObject(values, self._place + key)

    def children(self, key: str) -> Iterator["JsonObject"]:
        """The objects in an optional array."""
        for index, item in enumerate(self.get(key, list) or ()):
            yield JsonObject(item, f"{self._place}{key}[{index}]")

    def parts(self, key: str) -> Iterator["JsonObject"]:
        """A message's content: an array of parts, or a string, which reads as one part of type `text`."""
        content = self.values.get(key)
        if isinstance(content, str):
            return iter([JsonObject({"type": "text", "text": content}, self._place + key)])
        if content is not None and not isinstance(content, list):
            raise self.error(key, "must be a string or an array of parts.", "invalid_type")
        return self.children(key)

    def file_data(self, key: str) -> str:
        """A required file as a `data:` URL. OpenAI's protocols also take a PDF's bare base64."""
        data = self.need(key, str)
        return data if data[:5].lower() == "data:" else f"data:application/pdf;base64,{data}"

    def stop_sequences(self, key: str) -> tuple[str, ...]:
        """An optional string or array of strings, within the limits for `Request.stop`."""
        value = self.values.get(key)
        stops = [] if value is None else value if isinstance(value, list) else [value]
        if len(stops) > _MAX_STOPS or not all(type(s) is str and len(s) <= _MAX_STOP_LENGTH for s in stops):
            limits = f"{_MAX_STOPS} strings, each of up to {_MAX_STOP_LENGTH} characters"
            raise self.error(key, f"must be up to {limits}.")
        return tuple(stops)

    def refuse(self, advice: Mapping[str, str]) -> None:
        """Raise if any of these fields is set to more than an empty value. Each comes with the way out."""
        for key, way_out in advice.items():
            if self.values.get(key):
                raise self.error(key, f"is not supported. {way_out}", "unsupported_parameter")


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no JSON value")
