"""A Chat Completions body, read as a `Request`. No I/O."""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from harness.builtins.gateway.errors import ApiError
from harness.llm.history import split_system
from harness.llm.request import (
    Attachment,
    Block,
    Message,
    Request,
    Role,
    Text,
    ToolCall,
    ToolChoice,
    ToolSpec,
)

T = TypeVar("T")

#: OpenAI takes 4, but Continue sends one for each keyword of a language.
MAX_STOPS = 64
MAX_STOP_LENGTH = 256

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
}
_NOUNS: dict[type, str] = {
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    list: "an array",
    dict: "an object",
}
#: Ignoring one of these would give the client something other than what it asked for.
#: Each has the one value, besides an empty one, that asks for nothing, and the way out.
_REFUSED: dict[str, tuple[object, str]] = {
    "n": (1, "Send one request for each choice."),
    "logprobs": (None, "No route reports probabilities."),
    "top_logprobs": (None, "No route reports probabilities."),
    "modalities": (["text"], "Routes answer in text."),
    "audio": (None, "Routes answer in text."),
    "functions": (None, "Use `tools`."),
    "function_call": ("none", "Use `tool_choice`."),
    "moderation": (None, "No route moderates."),
}


@dataclass(frozen=True, slots=True)
class ChatRequest:
    request: Request
    stream: bool
    include_usage: bool


class _Object:
    """A JSON object that knows its place in the body, so that an error can name the parameter."""

    __slots__ = ("_place", "values")

    def __init__(self, values: object, place: str) -> None:
        if not isinstance(values, dict):
            raise ApiError(400, "invalid_type", f"{place or 'The body'} must be an object.", param=place)
        self.values: dict[str, Any] = values
        self._place = f"{place}." if place else ""

    def fault(self, key: str, reason: str, code: str = "invalid_value") -> ApiError:
        return ApiError(400, code, f"{self._place}{key} {reason}", param=self._place + key)

    def get(self, key: str, kind: type[T]) -> T | None:
        """As in OpenAI's API, null is the same as leaving the key out."""
        value: T | None = self.values.get(key)
        if not (value is None or type(value) is kind or (type(value), kind) == (int, float)):
            raise self.fault(key, f"must be {_NOUNS[kind]}.", "invalid_type")
        return value

    def need(self, key: str, kind: type[T]) -> T:
        value = self.get(key, kind)
        if value is None:
            raise self.fault(key, "is required.", "missing_required_parameter")
        return value

    def child(self, key: str) -> "_Object":
        return _Object(self.need(key, dict), self._place + key)

    def children(self, key: str) -> Iterator["_Object"]:
        for index, item in enumerate(self.get(key, list) or ()):
            yield _Object(item, f"{self._place}{key}[{index}]")

    def function(self) -> "_Object":
        """The `function` of a tool, of a call or of a choice."""
        if self.get("type", str) not in (None, "function"):
            raise self.fault("type", "must be `function`; other kinds of tool are not supported.")
        return self.child("function")


def read_request(data: bytes | bytearray) -> ChatRequest:
    """Raises `ApiError` with status 400 for a body that is malformed, or asks for what no route gives."""
    try:
        body = _Object(json.loads(data, parse_constant=_no_constant), "")
    except (ValueError, RecursionError) as error:
        raise ApiError(400, "invalid_json", f"The body is not valid JSON: {error}") from None
    _refuse_unsupported(body)
    system, messages = split_system([_message(message) for message in body.children("messages")])
    if not messages:
        raise body.fault("messages", "must hold at least one message.", "missing_required_parameter")
    tools, tool_choice = _offer(body)
    request = Request(
        messages,
        system,
        model=body.get("model", str) or "",
        effort=body.get("reasoning_effort", str) or "",
        tools=tools,
        tool_choice=tool_choice,
        schema=_schema(body),
        temperature=_within(body, "temperature", float, 0, 2),
        max_tokens=_within(body, "max_completion_tokens", int, 1) or _within(body, "max_tokens", int, 1),
        stop=_stops(body),
    )
    options = _Object(body.get("stream_options", dict) or {}, "stream_options")
    return ChatRequest(request, bool(body.get("stream", bool)), bool(options.get("include_usage", bool)))


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no JSON value")


def _refuse_unsupported(body: _Object) -> None:
    for key, (neutral, way_out) in _REFUSED.items():
        if (value := body.values.get(key)) and value != neutral:
            raise body.fault(key, f"is not supported. {way_out}", "unsupported_parameter")
    # An empty object is how a client turns this one on.
    if body.values.get("web_search_options") is not None:
        raise body.fault(
            "web_search_options", "is not supported. Offer a search tool.", "unsupported_parameter"
        )


Number = TypeVar("Number", int, float)


def _within(body: _Object, key: str, kind: type[Number], low: int, high: int = sys.maxsize) -> Number | None:
    value = body.get(key, kind)
    if value is not None and not low <= value <= high:
        raise body.fault(key, f"must be at least {low}." if value < low else f"must be at most {high}.")
    return value


def _message(message: _Object) -> Message:
    role = _ROLES.get(message.need("role", str))
    if role is None:
        raise message.fault("role", f"must be one of {', '.join(_ROLES)}.")
    content = message.values.get("content")
    blocks: list[Block] = []
    if isinstance(content, str):
        blocks += [Text(content)] if content else []
    elif isinstance(content, list):
        blocks += filter(None, map(_part, message.children("content")))
    elif content is not None or role not in ("assistant", "tool"):
        raise message.fault("content", "must be a string or an array of parts.", "invalid_type")
    if role == "assistant":
        if message.values.get("function_call"):
            raise message.fault(
                "function_call", "is not supported. Use `tool_calls`.", "unsupported_parameter"
            )
        if refusal := message.get("refusal", str):
            blocks.append(Text(refusal))
        blocks += map(_tool_call, message.children("tool_calls"))
    return Message(role, tuple(blocks), message.need("tool_call_id", str) if role == "tool" else "")


def _part(part: _Object) -> Block | None:
    match part.need("type", str):
        case "text" | "refusal" as kind:
            return Text(part.need(kind, str))
        case "image_url":
            return Attachment("image", url=part.child("image_url").need("url", str))
        case "file":
            file = part.child("file")
            name = file.get("filename", str) or file.get("file_id", str) or ""
            return Attachment("file", name, file.get("file_data", str) or "")
        case "reasoning" | "thinking" | "redacted_thinking":
            return None  # another provider's, which LangChain keeps in a history
        case _:
            raise part.fault("type", "must be text, refusal, image_url or file.")


def _tool_call(call: _Object) -> ToolCall:
    function = call.function()
    return ToolCall(call.need("id", str), function.need("name", str), function.need("arguments", str))


def _offer(body: _Object) -> tuple[tuple[ToolSpec, ...], ToolChoice]:
    tools: dict[str, ToolSpec] = {}
    for tool in body.children("tools"):
        function = tool.function()
        name = function.need("name", str)
        if not name or name in tools:
            raise function.fault("name", "must be neither empty nor the name of an earlier tool.")
        parameters = function.get("parameters", dict) or {"type": "object", "properties": {}}
        tools[name] = ToolSpec(name, function.get("description", str) or "", parameters)

    def offered(reference: _Object) -> str:
        function = reference.function()
        name = function.need("name", str)
        if name not in tools:
            raise function.fault("name", "must be the name of one of `tools`.")
        return name

    mode: Any = body.values.get("tool_choice") or "auto"
    only = ""
    if isinstance(mode, dict):
        choice = body.child("tool_choice")
        if choice.get("type", str) == "allowed_tools":
            allowed = choice.child("allowed_tools")
            mode = allowed.need("mode", str)
            tools = {name: tools[name] for name in map(offered, allowed.children("tools"))}
        else:
            mode, only = "required", offered(choice)
    if mode not in ("auto", "none", "required"):
        raise body.fault("tool_choice", "must be auto, none, required or an object that names tools.")
    if mode == "required" and not tools:
        raise body.fault("tool_choice", "requires a call, but no tool is offered.")
    return tuple(tools.values()), ToolChoice(mode, only, body.get("parallel_tool_calls", bool) is not False)


def _schema(body: _Object) -> dict[str, Any] | None:
    if not body.get("response_format", dict):
        return None
    wanted = body.child("response_format")
    match wanted.need("type", str):
        case "text":
            return None
        case "json_object":
            return {"type": "object"}
        case "json_schema":
            named = wanted.child("json_schema")
            schema = named.get("schema", dict) or {"type": "object"}
            # It is meant for the model, which sees only the schema.
            purpose = named.get("description", str)
            return {"description": purpose, **schema} if purpose else schema
        case _:
            raise wanted.fault("type", "must be text, json_object or json_schema.")


def _stops(body: _Object) -> tuple[str, ...]:
    stop = body.values.get("stop")
    stops = [] if stop is None else stop if isinstance(stop, list) else [stop]
    if len(stops) > MAX_STOPS or not all(isinstance(s, str) and len(s) <= MAX_STOP_LENGTH for s in stops):
        raise body.fault(
            "stop", f"must be up to {MAX_STOPS} strings, each of up to {MAX_STOP_LENGTH} characters."
        )
    return tuple(stops)
