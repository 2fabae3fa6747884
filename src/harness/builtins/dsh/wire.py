"""dsh's requests and model entries, in our vocabulary. No I/O.

Our models declare text input and no tool updates, so dsh itself turns images and files into text and
leaves out its `developer` messages.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.llm.errors import ErrorCode, RouteError
from harness.llm.history import split_system
from harness.llm.request import Block, Message, Request, Text, ToolCall, ToolSpec
from harness.llm.route import Model

_FOLDER_SECTION = "working-directory:current"


def read_request(params: Mapping[str, Any], route: str) -> Request:
    opening = [Message("system", (Text(params["system"]),))] if params.get("system") else []
    system, messages = split_system([*opening, *map(_message, params["messages"])])
    return Request(
        messages,
        system,
        model=f"{route}/{params['model']}",
        effort=params.get("reasoningEffort") or "",
        tools=tuple(
            ToolSpec(tool["name"], tool.get("description", ""), tool["parameters"])
            for tool in params.get("tools") or ()
        ),
        workspace=_workspace(params["messages"]),
        temperature=params.get("temperature"),
        max_tokens=params.get("maxTokens"),
        stop=tuple(params.get("stop") or ()),
    )


def model_json(model: Model, asked: str) -> dict[str, Any]:
    """dsh refuses an entry whose id is not the one that it asked about, letter for letter."""
    entry: dict[str, Any] = {"id": asked, "name": model.label or asked, "inputModalities": ["text"]}
    # dsh must compact before the route refuses: its summary request holds the same history.
    if window := model.compact_within or model.context_window:
        entry["context"] = {"contextWindow": window}
    if model.efforts:
        entry["reasoning"] = {"efforts": [{"id": effort, "name": effort.title()} for effort in model.efforts]}
        if model.default_effort in model.efforts:
            entry["reasoning"]["defaultEffort"] = model.default_effort
    return entry


def _message(message: Mapping[str, Any]) -> Message:
    blocks = tuple(_blocks(message["content"]))
    return Message(message["role"], blocks, message.get("toolCallId", ""), bool(message.get("isError")))


def _blocks(content: Sequence[Mapping[str, Any]]) -> Iterator[Block]:
    for block in content:
        if block["type"] == "text":
            yield Text(block["text"])
        elif block["type"] == "tool-call":
            yield ToolCall(block["id"], block["name"], block["arguments"])
        elif block["type"] != "reasoning":  # another provider's, from before the user changed model
            message = (
                f"dsh sent a `{block['type']}` block, which harness cannot read. It is made for dsh 0.2."
            )
            raise RouteError(ErrorCode.INVALID_REQUEST, message)


def _workspace(messages: Sequence[Mapping[str, Any]]) -> Path | None:
    """The session's folder, from what dsh records beside a message; a message's own text cannot set it."""
    for message in reversed(messages):
        source = message.get("source") or {}
        for section in source.get("sections", ()) if source.get("kind") == "runtime-context" else ():
            if section["name"] == _FOLDER_SECTION:
                # The section is one sentence that holds the path as a JSON string.
                text = section["text"]
                return Path(json.JSONDecoder().raw_decode(text, text.index('"'))[0])
    return None
