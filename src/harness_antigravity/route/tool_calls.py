"""Checks the calls and the JSON in a model's reply against the request. No I/O."""

import json
import logging
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from harness import Request, RouteError, ToolCall, ToolSpec, schema_violation
from harness_antigravity.route import lenient_json

log = logging.getLogger(__name__)

#: What other protocols name a call's arguments.
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "input")
#: Gemini and GPT know their native functions under these.
_NAMESPACE = re.compile(r"^(?:default_api|functions)[.:]")
_DETAIL_CHARACTERS = 500


class BadReply(Exception):
    """The model broke a rule. It is told so once, and the user is told if it does so again."""

    def __init__(self, problem: str, detail: str = "") -> None:
        #: In our own words.
        self.problem = problem
        #: It may quote the model, and so must never pass for an instruction.
        self.detail = detail[:_DETAIL_CHARACTERS]
        super().__init__(f"{problem} {self.detail}".rstrip())


def checked_calls(texts: Sequence[str], request: Request) -> list[ToolCall]:
    """The calls of one reply, all valid and as `tool_choice` wants them. Raises `BadReply`."""
    choice = request.tool_choice
    if texts and (choice.mode == "none" or not request.tools):
        raise BadReply("no tool may be called now. Answer in text.")
    tools = {tool.name: tool for tool in request.tools if choice.name in ("", tool.name)}
    if not texts and tools and choice.mode == "required":
        raise BadReply(f"it must call one of these tools: {', '.join(tools)}.")
    values = [_parse(text, "a call") for text in texts]
    calls = [call for value in values for call in (value if value and isinstance(value, list) else [value])]
    if len(calls) > 1 and not choice.parallel:
        raise BadReply(f"it made {len(calls)} calls, and only one is allowed.")
    return [_checked_call(call, tools) for call in calls]


def checked_json(text: str, schema: Mapping[str, Any]) -> str:
    """A final reply that had to fit a schema, as clean JSON text. Raises `BadReply`."""
    value = _parse(text, "the reply")
    if violation := schema_violation(schema, value):
        raise BadReply("the reply does not fit the schema.", violation)
    return json.dumps(value, ensure_ascii=False)


def _checked_call(call: Any, tools: Mapping[str, ToolSpec]) -> ToolCall:
    if not isinstance(call, dict) or not isinstance(name := call.get("name"), str):
        raise BadReply('a call must be a JSON object with "name" and "arguments".')
    if not (tool := tools.get(name) or tools.get(_NAMESPACE.sub("", name))):
        problem = f"only these tools can be called now: {', '.join(tools)}."
        raise BadReply(problem, f"{name} is not a tool on that list.")
    arguments = _arguments(call, tool.name)
    try:
        violation = schema_violation(tool.parameters, arguments)
    except RouteError as error:
        # The client checks its calls too, so a schema that we cannot use need not cost it the tool.
        log.warning("the arguments of %s are unchecked: its schema cannot be used: %s", tool.name, error)
        violation = None
    if violation:
        raise BadReply(f"the arguments of {tool.name} do not fit its parameters.", violation)
    return ToolCall(f"call_{os.urandom(12).hex()}", tool.name, json.dumps(arguments, ensure_ascii=False))


def _arguments(call: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Arguments in any other place would be dropped, and the tool run without them."""
    keys = [key for key in call if key not in ("name", "id", "type")]
    arguments = call[keys[0]] if keys else None
    if isinstance(arguments, str) and lenient_json.is_json(arguments):
        arguments = lenient_json.parse(arguments)
    in_place = len(call) == 1 or (len(keys) == 1 and keys[0] in _ARGUMENT_KEYS)
    if not in_place or not isinstance(arguments, dict | None):
        raise BadReply(f'the call of {name} must have all its "arguments" in one JSON object.')
    return arguments or {}


def _parse(text: str, what: str) -> Any:
    try:
        return lenient_json.parse(text)
    except ValueError as error:
        problem = f"{what} is not valid JSON. In a string, escape each quote and each backslash."
        raise BadReply(problem, str(error)) from None
