"""A Chat Completions body, read as a `Request`. No I/O."""

from typing import Any

from harness import (
    Attachment,
    Block,
    JsonObject,
    Message,
    OfferedTools,
    Reasoning,
    Request,
    Text,
    ToolCall,
    ToolChoice,
    ToolSpec,
    split_system,
)

_ROLES: dict[str, Any] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
}
#: Ignoring one of these would give the client something other than what it asked for.
_REFUSED = {
    "n": "Send one request for each choice.",
    "logprobs": "No route reports probabilities.",
    "top_logprobs": "No route reports probabilities.",
    "modalities": "Routes answer in text.",
    "audio": "Routes answer in text.",
    "functions": "Use `tools`.",
    "function_call": "Use `tool_choice`.",
    "moderation": "No route moderates.",
}
#: The values of those fields that ask for nothing, besides an empty one.
_NEUTRAL = {"n": 1, "modalities": ["text"], "function_call": "none"}


def read_request(body: JsonObject) -> Request:
    """Raises `HttpError` with status 400 for a body that is malformed, or asks for what no route gives."""
    body.refuse({key: why for key, why in _REFUSED.items() if body.values.get(key) != _NEUTRAL.get(key)})
    if body.values.get("web_search_options") is not None:  # An empty object turns this one on.
        raise body.error(
            "web_search_options", "is not supported. Offer a search tool.", "unsupported_parameter"
        )
    system, messages = split_system([_message(message) for message in body.children("messages")])
    if not messages:
        raise body.error("messages", "must hold at least one message.", "missing_required_parameter")
    tools, tool_choice = _tools(body)
    return Request(
        messages,
        system,
        model=body.get("model", str) or "",
        effort=body.get("reasoning_effort", str) or "",
        tools=tools,
        tool_choice=tool_choice,
        schema=_schema(body),
        temperature=body.number("temperature", float, 0, 2),
        max_tokens=body.number("max_completion_tokens", int, 1) or body.number("max_tokens", int, 1),
        stop=body.stop_sequences("stop"),
    )


def _message(message: JsonObject) -> Message:
    role = _ROLES.get(message.need("role", str))
    if role is None:
        raise message.error("role", f"must be one of {', '.join(_ROLES)}.")
    if message.values.get("content") is None and role not in ("assistant", "tool"):
        raise message.error("content", "must be a string or an array of parts.", "invalid_type")
    blocks = [block for part in message.parts("content") if (block := _part(part))]
    if role == "assistant":
        message.refuse({"function_call": "Use `tool_calls`.", "audio": "Send its transcript as `content`."})
        refusal = [Text(text)] if (text := message.get("refusal", str)) else []
        blocks = [*_reasoning(message), *blocks, *refusal, *map(_tool_call, message.children("tool_calls"))]
    return Message(role, tuple(blocks), message.need("tool_call_id", str) if role == "tool" else "")


def _part(part: JsonObject) -> Block | None:
    match part.need("type", str):
        case "text" | "refusal" as kind:
            return Text(text) if (text := part.need(kind, str)) else None
        case "image_url":
            return Attachment("image", url=part.child("image_url").need("url", str))
        case "file":
            file = part.child("file")
            name = file.get("filename", str) or file.get("file_id", str) or ""
            return Attachment("file", name, file.file_data("file_data") if file.get("file_data", str) else "")
        case "reasoning" | "thinking" | "redacted_thinking":
            return None  # another provider's, which LangChain keeps in a history
        case _:
            raise part.error("type", "must be text, refusal, image_url or file.")


def _reasoning(message: JsonObject) -> list[Reasoning]:
    """The reasoning that a client sends back. Its text has no standard field, so two are tried."""
    texts = (message.values.get(key) for key in ("reasoning_content", "reasoning"))
    text = next((each for each in texts if each and isinstance(each, str)), "")
    first, *others = [
        data for each in message.children("reasoning_details") if (data := each.get("data", str))
    ] or [""]
    return [Reasoning(text, first), *(Reasoning("", data) for data in others)] if text or first else []


def _function(owner: JsonObject) -> JsonObject:
    """The `function` of a tool, of a call or of a choice."""
    if owner.get("type", str) not in (None, "function"):
        raise owner.error("type", "must be `function`; other kinds of tool are not supported.")
    return owner.child("function")


def _tool_call(call: JsonObject) -> ToolCall:
    function = _function(call)
    return ToolCall(call.need("id", str), function.need("name", str), function.need("arguments", str))


def _tools(body: JsonObject) -> tuple[tuple[ToolSpec, ...], ToolChoice]:
    tools = OfferedTools()
    for function in map(_function, body.children("tools")):
        description = function.get("description", str) or ""
        tools.add(function, function.need("name", str), description, function.get("parameters", dict))

    def named(reference: JsonObject) -> str:
        function = _function(reference)
        return tools.find(function, function.need("name", str))

    mode, only = body.values.get("tool_choice") or "auto", ""
    if isinstance(mode, dict):
        choice = body.child("tool_choice")
        if choice.get("type", str) == "allowed_tools":
            allowed = choice.child("allowed_tools")
            mode = allowed.need("mode", str)
            tools.keep_only(map(named, allowed.children("tools")))
        else:
            mode, only = "required", named(choice)
    parallel = body.get("parallel_tool_calls", bool) is not False
    return tools.specs, tools.choice(body, mode, only, parallel=parallel)


def _schema(body: JsonObject) -> dict[str, Any] | None:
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
            raise wanted.error("type", "must be text, json_object or json_schema.")
