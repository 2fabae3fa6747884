"""Anthropic's messages and content blocks, read as a history. No I/O."""

import json
from collections.abc import Iterator

from harness import Attachment, Block, JsonObject, Message, Reasoning, Text, ToolCall

#: Claude Code's first system block starts so, and changes with every request.
_BILLING_LINE = "x-anthropic-billing-header:"


def read_system(body: JsonObject) -> Message:
    """The `system` field, as a message."""
    blocks: list[Block] = []
    for part in body.parts("system"):
        text = part.need("text", str)
        if text.startswith(_BILLING_LINE):
            text = text.partition("\n")[2].lstrip("\n")
        blocks += [Text(text)] if text else []
    return Message("system", tuple(blocks))


def read_messages(body: JsonObject) -> list[Message]:
    """The `messages` field. Each tool result becomes a message of its own."""
    history: list[Message] = []
    for message in body.children("messages"):
        role = message.need("role", str)
        if role not in ("user", "assistant", "system"):
            raise message.error("role", "must be user, assistant or system.")
        if message.values.get("content") is None and role != "system":
            raise message.error("content", "is required.", "missing_required_parameter")
        results: list[Message] = []
        blocks: list[Block] = []
        for part in message.parts("content"):
            if role == "user" and part.values.get("type") == "tool_result":
                results.append(_tool_result(part))
            else:
                blocks += _assistant_blocks(part) if role == "assistant" else _blocks(part)
        history += results
        if role == "assistant":
            # Anthropic takes consecutive assistant messages for one turn.
            earlier = history.pop().content if history and history[-1].role == "assistant" else ()
            history.append(Message("assistant", (*earlier, *blocks)))
        elif blocks or (role == "user" and not results):
            history.append(Message("user" if role == "user" else "system", tuple(blocks)))
    return history


def changed_tool(change: JsonObject) -> str:
    """The name of the tool in a `tool_addition` or `tool_removal` block."""
    tool = change.child("tool")
    return (tool.child("definition") if "definition" in tool.values else tool).need("name", str)


def _tool_result(part: JsonObject) -> Message:
    blocks = tuple(block for inner in part.parts("content") for block in _blocks(inner))
    status = part.get("status", str)
    if status not in (None, "completed", "failed"):
        raise part.error("status", "must be completed or failed. Send a result once its call has ended.")
    has_failed = bool(part.get("is_error", bool)) or status == "failed"
    return Message("tool", blocks, part.need("tool_use_id", str), has_failed)


def _assistant_blocks(part: JsonObject) -> Iterator[Block]:
    match part.need("type", str):
        case "thinking":
            yield Reasoning(part.need("thinking", str), part.get("signature", str) or "")
        case "redacted_thinking":
            yield Reasoning("", part.need("data", str))
        case "tool_use":
            arguments = json.dumps(part.need("input", dict), ensure_ascii=False)
            yield ToolCall(part.need("id", str), part.need("name", str), arguments)
        case "compaction":
            if summary := part.get("content", str):  # One that failed has none.
                yield Text(summary)
        case kind if kind.endswith(("_tool_use", "_tool_result")) or kind in ("mcp_tool_listing", "fallback"):
            pass  # Anthropic's servers did this in an earlier turn, whose text says what came of it.
        case _:
            yield from _blocks(part)


def _blocks(part: JsonObject) -> Iterator[Block]:
    match part.need("type", str):
        case "text":
            if text := part.need("text", str):
                yield Text(text)
        case "image":
            yield Attachment("image", url=_url(part.child("source")))
        case "document":
            yield from _document(part)
        case "search_result":
            yield Text(f"{part.need('title', str)} ({part.need('source', str)})\n")
            yield from _passages(part)
        case "tool_reference":
            yield Text(f"The tool {part.need('tool_name', str)} is now available.\n")
        case "tool_addition" | "tool_removal" as kind:
            state = "now" if kind == "tool_addition" else "no longer"
            yield Text(f"The tool {changed_tool(part)} is {state} available.\n")
        case _:
            kinds = "text, image, document, search_result, thinking, tool_use, tool_result or tool_reference"
            raise part.error("type", f"must be {kinds}, in a message of the role that takes it.")


def _document(part: JsonObject) -> Iterator[Block]:
    source, title = part.child("source"), part.get("title", str) or ""
    kind = source.need("type", str)
    if title and kind in ("text", "content"):
        yield Text(f"{title}\n")
    if context := part.get("context", str):
        yield Text(f"{context}\n")
    if kind == "text":
        yield Text(f"{source.need('data', str)}\n")
    elif kind == "content":
        yield from _passages(source)
    else:
        yield Attachment("file", title, _url(source))


def _passages(owner: JsonObject) -> Iterator[Block]:
    """The blocks of a document or a search result, each text on lines of its own."""
    for inner in owner.parts("content"):
        yield from (Text(f"{block.text}\n") if isinstance(block, Text) else block for block in _blocks(inner))


def _url(source: JsonObject) -> str:
    match source.need("type", str):
        case "base64":
            return f"data:{source.need('media_type', str)};base64,{source.need('data', str)}"
        case "url":
            return source.need("url", str)
        case _:
            raise source.error("type", "must be base64 or url. The gateway stores no files.")
