"""The kinds of thing that a plugin offers, and what is checked of each when its row is mounted."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import astuple
from enum import StrEnum
from importlib import import_module
from typing import Any

from harness.core_commands import CORE_COMMANDS
from harness.errors import HarnessError, describe
from harness.llm.route import Model, Route
from harness.profiles.profile import PluginRow


class Kind(StrEnum):
    """One kind of offer. Each has a hook."""

    ROUTE = "route"
    MIDDLEWARE = "middleware"
    RESOLVER = "resolver"
    COMMAND = "command"
    ENDPOINT = "endpoint"
    TOOL = "tool"
    PROMPT = "prompt"
    CHECK = "check"

    @property
    def hook(self) -> str:
        return "register_middleware" if self is Kind.MIDDLEWARE else f"register_{self}s"

    @property
    def is_named(self) -> bool:
        return self not in (Kind.MIDDLEWARE, Kind.RESOLVER, Kind.CHECK)


#: The field of an offer that the host will call.
_CALLABLE = {Kind.RESOLVER: "resolve", Kind.TOOL: "run", Kind.PROMPT: "render", Kind.CHECK: "run"}


def check_offer(kind: Kind, offer: Any, row: PluginRow) -> None:
    """Raise `HarnessError` unless the host can use this result of a hook."""
    if kind is Kind.MIDDLEWARE:
        return _check_middleware(offer)
    expected = getattr(import_module("harness"), kind.title())
    if not isinstance(offer, expected):
        raise HarnessError(f"{kind.hook} returned a {type(offer).__name__}, not a {expected.__name__}")
    name = getattr(offer, "name", None)
    if kind.is_named and not (name and isinstance(name, str)):
        raise HarnessError(f"its {type(offer).__name__} has no `name`")
    if kind in _CALLABLE and not callable(getattr(offer, _CALLABLE[kind])):
        raise HarnessError(f"the `{_CALLABLE[kind]}` of its {expected.__name__} is not a function")
    if kind is Kind.ROUTE:
        _check_route(offer)
    elif kind is Kind.COMMAND:
        _check_command(offer, row)
    elif kind is Kind.TOOL:
        schema = offer.input_schema
        if not isinstance(schema, Mapping) or schema.get("type") != "object":
            raise HarnessError(f'the `input_schema` of its tool {name} needs `"type": "object"`')
    return None


def _check_middleware(middleware: Any) -> None:
    try:
        inspect.signature(middleware).bind("request", "call_next")
    except TypeError:
        raise HarnessError("a middleware must be a function of `(request, call_next)`") from None


def _check_route(route: Route) -> None:
    if "/" in route.name:
        raise HarnessError(f"its route's name {route.name} holds a slash, where ROUTE/MODEL is split")
    try:
        models = list(route.known_models())
    except Exception as error:
        raise HarnessError(f"`known_models()` of its route {route.name} failed: {describe(error)}") from error
    if not all(isinstance(model, Model) for model in models):
        raise HarnessError(f"`known_models()` of its route {route.name} must return `Model` objects")


def _check_command(command: Any, row: PluginRow) -> None:
    from harness.profiles.declarations import declared_commands, source_file

    if command.name in CORE_COMMANDS or not re.fullmatch(r"\w[\w-]*", command.name):
        raise HarnessError(f"a command cannot be named {command.name!r}: harness has it, or it is no word")
    file = source_file(row.target)
    if not file or astuple(command) not in declared_commands(file.read_bytes()):
        raise HarnessError(
            f'its command {command.name} must be written as Command("name", "help", "module"), with '
            "plain strings, in the module of its entry point. `harness --help` reads it there."
        )
