"""The kinds of thing that a plugin offers, and what is checked of each when its row is mounted."""

import inspect
import json
import re
from collections.abc import Mapping
from dataclasses import astuple
from enum import StrEnum
from importlib import import_module
from typing import Any

from harness.core_commands import CORE_COMMANDS
from harness.errors import HarnessError, describe
from harness.host.resolvers import is_names
from harness.llm.route import Model, Route
from harness.profiles.profile import PluginRow


class OfferKind(StrEnum):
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
        return "register_middleware" if self is OfferKind.MIDDLEWARE else f"register_{self}s"

    @property
    def is_named(self) -> bool:
        return self not in (OfferKind.MIDDLEWARE, OfferKind.RESOLVER, OfferKind.CHECK)


#: No call may skip an offer of these kinds.
ON_EVERY_CALL = frozenset({OfferKind.MIDDLEWARE, OfferKind.RESOLVER})
#: The field of an offer that the host will call.
_CALLABLE = {
    OfferKind.RESOLVER: "resolve",
    OfferKind.TOOL: "run",
    OfferKind.PROMPT: "render",
    OfferKind.CHECK: "run",
}


def check_offer(kind: OfferKind, offer: Any, row: PluginRow) -> None:
    """Raise `HarnessError` unless the host can use this result of a hook."""
    if kind is OfferKind.MIDDLEWARE:
        return _check_middleware(offer)
    expected = getattr(import_module("harness"), kind.title())
    if not isinstance(offer, expected):
        raise HarnessError(f"{kind.hook} returned a {type(offer).__name__}, not a {expected.__name__}")
    name = getattr(offer, "name", None)
    if kind.is_named and not (name and isinstance(name, str)):
        raise HarnessError(f"its {type(offer).__name__} has no `name`")
    if kind in _CALLABLE and not callable(getattr(offer, _CALLABLE[kind])):
        raise HarnessError(f"the `{_CALLABLE[kind]}` of its {expected.__name__} is not a function")
    if kind is OfferKind.ROUTE:
        _check_route(offer)
    elif kind is OfferKind.COMMAND:
        _check_command(offer, row)
    elif kind is OfferKind.TOOL:
        _check_tool(offer)
    elif kind is OfferKind.PROMPT:
        _check_prompt(offer)
    elif kind is OfferKind.RESOLVER and not is_names(offer.names):
        raise HarnessError("the `names` of its Resolver must be a list of strings")
    return None


def _check_tool(tool: Any) -> None:
    """A client gets all rows' tools in one list, which one malformed entry would spoil."""
    schemas = {"input_schema": tool.input_schema, "output_schema": tool.output_schema or {"type": "object"}}
    for field, schema in schemas.items():
        if not isinstance(schema, Mapping) or schema.get("type") != "object":
            raise HarnessError(f'the `{field}` of its tool {tool.name} needs `"type": "object"`')
        properties, required = schema.get("properties", {}), schema.get("required", ())
        if not (isinstance(properties, Mapping) and is_names(required) and _is_json(schema)):
            raise HarnessError(f"the `{field}` of its tool {tool.name} is no JSON Schema")
    if not isinstance(tool.description, str):
        raise HarnessError(f"the `description` of its tool {tool.name} must be a string")
    hints = tool.annotations or {}
    if not isinstance(hints, Mapping) or not all(
        isinstance(hints[key], str if key == "title" else bool) for key in hints
    ):
        raise HarnessError(f"the `annotations` of its tool {tool.name} must map hints to True or False")


def _is_json(schema: Mapping[str, Any]) -> bool:
    try:
        json.dumps(schema, default=dict)
    except (TypeError, ValueError):
        return False
    return True


def _check_prompt(prompt: Any) -> None:
    from harness.host.tools import PromptArgument

    arguments = prompt.arguments
    if not isinstance(arguments, list | tuple) or not all(
        isinstance(each, PromptArgument) for each in arguments
    ):
        raise HarnessError(f"the `arguments` of its prompt {prompt.name} must be `PromptArgument` objects")
    if not isinstance(prompt.description, str):
        raise HarnessError(f"the `description` of its prompt {prompt.name} must be a string")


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
