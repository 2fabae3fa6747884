"""A Messages body, read as a `Request`. No I/O."""

import json
from typing import Any

from harness import (
    Attachment,
    HttpError,
    JsonObject,
    Message,
    Note,
    OfferedTools,
    Request,
    Text,
    ToolCall,
    ToolChoice,
    split_system,
)
from harness.builtins.anthropic.content import changed_tool, read_messages, read_system

#: Claude Code offers this to switch on deferred loading. It cannot be called.
_PLACEHOLDER = "DeferredToolPlaceholder"
_REFUSED = {
    "container": "No route runs code in a container.",
    "compaction": "Ask the model for a summary instead.",
}
_MODES = {"auto": "auto", "any": "required", "tool": "required", "none": "none"}
#: About what Anthropic counts for a large image.
_ATTACHMENT_TOKENS = 1600


def read_request(body: JsonObject, *, to_count: bool = False) -> tuple[Request, tuple[Note, ...]]:
    """The request, and what was left out of it. One that is only counted may have any tools."""
    body.refuse(_REFUSED)
    if body.child("thread", required=False).get("type", str) == "continue":
        # On this code, Anthropic's SDKs send the whole history instead.
        raise HttpError(404, "thread_not_found", "The gateway keeps no threads. Send the whole history.")
    history = read_messages(body)
    if history and history[-1] == Message("assistant", ()):
        history.pop()  # An empty prefill asks for nothing.
    if history and history[-1].role == "assistant" and not to_count:
        # The client would join its words to an answer that does not go on from them.
        reason = "must not end with an assistant message: no route continues a prefill."
        raise body.error("messages", f"{reason} For JSON, use `output_config.format`.")
    if not history:
        raise body.error("messages", "must hold at least one message.", "missing_required_parameter")
    opening = read_system(body)
    system, messages = split_system([opening, *history] if opening.content else history)
    tools = _tools(body)
    request = Request(
        messages,
        system,
        model=body.get("model", str) or "",
        effort=_effort(body),
        tools=tools.specs,
        tool_choice=ToolChoice() if to_count else _tool_choice(body, tools),
        schema=_schema(body),
        temperature=body.number("temperature", float, 0, 2),
        max_tokens=body.number("max_tokens", int, 1),
        stop=body.stop_sequences("stop_sequences"),
    )
    return request, tools.notes


def wants_thinking(body: JsonObject) -> bool:
    return body.child("thinking", required=False).get("type", str) not in (None, "disabled")


def estimate_tokens(request: Request) -> int:
    """A count with no tokenizer: a third of the bytes, which errs on the high side."""
    blocks = [block for message in request.messages for block in message.content]
    texts = [request.system, json.dumps(request.schema) if request.schema else ""]
    texts += (block.text for block in blocks if isinstance(block, Text))
    texts += (block.name + block.arguments for block in blocks if isinstance(block, ToolCall))
    texts += (tool.name + tool.description + json.dumps(tool.parameters) for tool in request.tools)
    size = sum(len(text.encode(errors="replace")) for text in texts)
    return size // 3 + 1 + _ATTACHMENT_TOKENS * sum(isinstance(block, Attachment) for block in blocks)


def _tools(body: JsonObject) -> OfferedTools:
    tools = OfferedTools()
    for tool in _tools_in_force(body):
        if (kind := tool.get("type", str) or "custom") != "custom":
            tools.leave_out(kind)
        elif (name := tool.need("name", str)) != _PLACEHOLDER:
            description = tool.get("description", str) or ""
            if examples := tool.get("input_examples", list):
                description += f"\n\nExamples of its input: {json.dumps(examples, ensure_ascii=False)}"
            tools.add(tool, name, description, tool.need("input_schema", dict))
    if body.get("mcp_servers", list):
        tools.leave_out("mcp_toolset")
    return tools


def _tools_in_force(body: JsonObject) -> list[JsonObject]:
    """`tools`, with the additions and removals that system messages make."""
    tools = list(body.children("tools"))
    removed: set[str] = set()
    notices = (message for message in body.children("messages") if message.values["role"] == "system")
    for change in (part for message in notices for part in message.parts("content")):
        if change.values["type"] == "tool_removal":
            removed.add(changed_tool(change))
        elif change.values["type"] == "tool_addition":
            removed.discard(name := changed_tool(change))
            if "definition" in change.need("tool", dict):
                tools = [tool for tool in tools if tool.get("name", str) != name]
                tools.append(change.child("tool").child("definition"))
    return [tool for tool in tools if tool.get("name", str) not in removed]


def _tool_choice(body: JsonObject, tools: OfferedTools) -> ToolChoice:
    choice = body.child("tool_choice", required=False)
    kind = choice.get("type", str) or "auto"
    if kind not in _MODES:
        raise choice.error("type", "must be auto, any, tool or none.")
    name = tools.find(choice, choice.need("name", str)) if kind == "tool" else ""
    return tools.choice(body, _MODES[kind], name, parallel=not choice.get("disable_parallel_tool_use", bool))


def _effort(body: JsonObject) -> str:
    """The stated effort, else the one that `thinking` implies."""
    if effort := body.child("output_config", required=False).get("effort", str):
        return effort
    thinking = body.child("thinking", required=False)
    if budget := thinking.get("budget_tokens", int):
        return "low" if budget <= 4096 else "medium" if budget <= 16384 else "high"
    return "none" if thinking.get("type", str) == "disabled" else ""


def _schema(body: JsonObject) -> dict[str, Any] | None:
    wanted = body.child("output_config", required=False).child("format", required=False)
    if not wanted.values:
        wanted = body.child("output_format", required=False)  # its name during the beta
    if not wanted.values:
        return None
    if wanted.need("type", str) != "json_schema":
        raise wanted.error("type", "must be json_schema.")
    return wanted.need("schema", dict)
