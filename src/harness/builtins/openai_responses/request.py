"""A Responses body, read as a `Request`. No I/O."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from harness import Attachment, Block, JsonObject, Message, Reasoning, Request, Text, split_system
from harness.builtins.openai_responses.tools import Toolbox, read_call

_ROLES: dict[str, Any] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
#: Ignoring one of these would give the client something other than what it asked for.
_REFUSED = {
    "background": "Keep the request open, or stream it.",
    "conversation": "Use `previous_response_id`, or send the whole history.",
    "prompt": "The gateway stores no prompts. Use `instructions`.",
    "top_logprobs": "No route reports probabilities.",
    "moderation": "No route moderates.",
}
#: OpenAI's servers ran these in an earlier turn, whose text says what came of them.
_SERVER_ITEMS = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "mcp_list_tools",
)


def read_request(body: JsonObject, items: Sequence[JsonObject], toolbox: Toolbox) -> Request:
    """The request with this whole history. Its tools, and those that the history adds, go in `toolbox`."""
    body.refuse(_REFUSED)
    toolbox.add(body.children("tools"))
    history = _joined_turns(message for item in items if (message := _read_item(item, toolbox)))
    if not history:
        raise body.error("input", "must hold at least one message.", "missing_required_parameter")
    if instructions := body.get("instructions", str):
        history.insert(0, Message("system", (Text(instructions),)))
    system, messages = split_system(history)
    tool_choice = toolbox.choice(body)
    latest_first = [
        *(item for item in reversed(items) if item.values.get("type") == "configuration_update"),
        body,
    ]
    efforts = (each.child("reasoning", required=False).get("effort", str) for each in latest_first)
    text = next((each for each in latest_first if each.get("text", dict)), body).child("text", required=False)
    return Request(
        messages,
        system,
        model=body.get("model", str) or "",
        effort=next(filter(None, efforts), ""),
        tools=toolbox.offered.specs,
        tool_choice=tool_choice,
        schema=_schema(text.child("format", required=False)),
        temperature=body.number("temperature", float, 0, 2),
        max_tokens=body.number("max_output_tokens", int, 1),
    )


def _joined_turns(messages: Iterable[Message]) -> list[Message]:
    """The history with each of the model's turns as one message. Each block came as an item of its own."""
    history: list[Message] = []
    for role, run in groupby(messages, lambda message: message.role):
        if role == "assistant":
            history.append(Message(role, tuple(block for message in run for block in message.content)))
        else:
            history += run
    return history


def _read_item(item: JsonObject, toolbox: Toolbox) -> Message | None:
    match item.get("type", str) or "message":
        case "message":
            role = _ROLES.get(item.need("role", str))
            if role is None:
                raise item.error("role", f"must be one of {', '.join(_ROLES)}.")
            return Message(role, _content(item, "content"))
        case "reasoning":
            parts = list(item.children("content")) or item.children("summary")
            text = "\n\n".join(part.need("text", str) for part in parts)
            data = item.get("encrypted_content", str) or ""
            return Message("assistant", (Reasoning(text, data),)) if text or data else None
        case "tool_search_call" | "tool_search_output" if item.get("execution", str) == "server":
            toolbox.add(item.children("tools"))
        case "function_call" | "custom_tool_call" | "tool_search_call":
            return Message("assistant", (read_call(item),))
        case "function_call_output" | "custom_tool_call_output":
            return Message("tool", _content(item, "output"), item.need("call_id", str))
        case "tool_search_output":
            names = ", ".join(toolbox.add(item.children("tools")))
            text = f"These tools are now available: {names}" if names else "No tool was found."
            return Message("tool", (Text(text),), item.need("call_id", str))
        case "additional_tools":
            toolbox.add(item.children("tools"))
        case "configuration_update":
            item.refuse({"tools": "Change the request's own `tools`."})
        case "current_time_reminder":
            return Message("system", (Text(f"The time is {item.need('current_time', str)}."),))
        case kind if kind not in _SERVER_ITEMS:
            reason = "must be a message, reasoning, additional_tools, or the call or output of a function, "
            raise item.error("type", reason + "a custom tool or a tool search.", "unsupported_parameter")
    return None


def _content(item: JsonObject, key: str) -> tuple[Block, ...]:
    if item.values.get(key) is None:
        raise item.error(key, "is required.", "missing_required_parameter")
    return tuple(block for part in item.parts(key) if (block := _part(part)))


def _part(part: JsonObject) -> Block | None:
    match part.need("type", str):
        case "text" | "input_text" | "output_text":
            return Text(text) if (text := part.need("text", str)) else None
        case "refusal":
            return Text(part.need("refusal", str))
        case "input_image" | "input_file" if part.get("file_id", str):
            raise part.error("file_id", "is not supported. The gateway stores no files: send the data.")
        case "input_image":
            return Attachment("image", url=part.need("image_url", str))
        case "input_file":
            url = part.get("file_url", str) or part.file_data("file_data")
            return Attachment("file", part.get("filename", str) or "", url)
        case _:
            raise part.error("type", "must be input_text, output_text, refusal, input_image or input_file.")


def _schema(wanted: JsonObject) -> dict[str, Any] | None:
    kind = wanted.get("type", str) or "text"
    if kind not in ("text", "json_object", "json_schema"):
        raise wanted.error("type", "must be text, json_object or json_schema.")
    if kind != "json_schema":
        return None if kind == "text" else {"type": "object"}
    # The description is meant for the model, which sees only the schema.
    purpose = wanted.get("description", str)
    return ({"description": purpose} if purpose else {}) | wanted.need("schema", dict)
