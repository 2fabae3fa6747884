"""A request as the body of a chat completion. No I/O."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from harness import Attachment, Message, Model, Request, Text, readable_by
from harness_llm_openai.quirks import BY_ATTACHMENT, Quirk, Quirks
from harness_llm_openai.reasoning import reasoning_fields, split_id
from harness_llm_openai.text import whole_characters


def request_body(
    request: Request, model: Model, config: Mapping[str, Any], quirks: Quirks, server: str
) -> bytes:
    """The body for the server whose tag is `server`. The host sees to stops: not every model takes them."""
    request = readable_by(request, lambda attachment: _obstacle(attachment, model, quirks))
    system = request.system
    body: dict[str, Any] = {"model": model.id, "stream": True}
    if request.schema is not None and config["structuredOutput"] == "json_schema":
        described = {"name": "answer", "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": described}
    elif request.schema is not None:
        body["response_format"] = {"type": "json_object"}
        schema = json.dumps(request.schema, ensure_ascii=False)
        system = f"{system}\n\nAnswer with one JSON value that fits this JSON Schema:\n{schema}".lstrip()
    opening = [{"role": "system", "content": system}] if system else []
    body["messages"] = [*opening, *_messages(request.messages, quirks, server)]
    text = json.dumps(
        body | _tools(request) | _hints(request, config, quirks),
        ensure_ascii=False,
        separators=(",", ":"),
        default=dict,
    )
    try:
        return text.encode()
    except UnicodeEncodeError:
        return whole_characters(text).encode()


def _obstacle(attachment: Attachment, model: Model, quirks: Quirks) -> str:
    if BY_ATTACHMENT[attachment.kind] in quirks.found or attachment.kind not in (
        model.inputs or BY_ATTACHMENT
    ):
        return f"{model.id} reads no {attachment.kind}s"
    # The protocol lets a server fetch an image, but not a file.
    is_link = attachment.kind == "image" and attachment.url.lower().startswith(("http://", "https://"))
    return "" if attachment.media_type or is_link else "it came without its content, and harness fetches none"


def _hints(request: Request, config: Mapping[str, Any], quirks: Quirks) -> dict[str, Any]:
    limit = (
        "max_completion_tokens" if Quirk.MAX_COMPLETION_TOKENS in quirks.found else config["maxTokensField"]
    )
    hints = {
        "stream_options": None if Quirk.NO_STREAM_OPTIONS in quirks.found else {"include_usage": True},
        "temperature": None if Quirk.NO_TEMPERATURE in quirks.found else request.temperature,
        limit: request.max_tokens,
        "reasoning_effort": quirks.effort(request) or None,
    }
    return {name: value for name, value in hints.items() if value is not None}


def _tools(request: Request) -> dict[str, Any]:
    """Only the tools that may be called: llama.cpp ignores a choice by name, and Ollama any choice."""
    choice = request.tool_choice
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in request.tools
        if choice.mode != "none" and choice.name in ("", tool.name)
    ]
    if not functions:
        return {}
    body: dict[str, Any] = {"tools": [{"type": "function", "function": function} for function in functions]}
    if choice.mode == "required":
        body["tool_choice"] = "required"
    if not choice.parallel:
        body["parallel_tool_calls"] = False
    return body


def _messages(messages: Iterable[Message], quirks: Quirks, server: str) -> Iterator[dict[str, Any]]:
    for role, run in itertools.groupby(messages, lambda message: message.role):
        if role == "tool":
            yield from _results(run, server)
        elif role == "assistant":
            yield from (_assistant(message, quirks, server) for message in run)
        else:
            yield from ({"role": role, "content": _content(message)} for message in run)


def _content(message: Message) -> str | list[dict[str, Any]]:
    """Text alone travels as a string, because text-only servers refuse a list of parts."""
    if not any(isinstance(block, Attachment) for block in message.content):
        return message.text
    return [_part(block) for block in message.content if isinstance(block, Text | Attachment)]


def _assistant(message: Message, quirks: Quirks, server: str) -> dict[str, Any]:
    written: dict[str, Any] = {"role": "assistant", "content": message.text}
    for call in message.tool_calls:
        call_id, extra = split_id(call.id, server)
        function = {"name": call.name, "arguments": call.arguments or "{}"}
        entry = {"id": call_id, "type": "function", "function": function}
        written.setdefault("tool_calls", []).append(entry | ({"extra_content": extra} if extra else {}))
    if Quirk.NEEDS_REASONING in quirks.found:
        written["reasoning_content"] = " "  # The client dropped it, or another model wrote this turn.
    return written if Quirk.NO_REASONING in quirks.found else written | reasoning_fields(message, server)


def _results(results: Iterable[Message], server: str) -> Iterator[dict[str, Any]]:
    """A result can hold only text, so the attachments of a turn's results follow in one user message."""
    attached: list[Text | Attachment] = []
    for result in results:
        call_id = split_id(result.tool_call_id, server)[0]
        texts = ["The tool failed: "] if result.is_error else []
        for block in result.content:
            if isinstance(block, Text):
                texts.append(block.text)
            elif isinstance(block, Attachment):
                label = f"{block.kind} {len(attached) // 2 + 1}"
                texts.append(f"\n[{label} follows the tool results]\n")
                attached += [Text(f"[{label}, from a tool's result and not from the user]"), block]
        yield {"role": "tool", "content": "".join(texts), "tool_call_id": call_id}
    if attached:
        yield {"role": "user", "content": list(map(_part, attached))}


def _part(block: Text | Attachment) -> dict[str, Any]:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    if block.kind == "image":
        return {"type": "image_url", "image_url": {"url": block.url}}
    return {"type": "file", "file": {"filename": block.name or "file.pdf", "file_data": block.url}}
