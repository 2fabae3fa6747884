"""dsh's requests and model entries, in our vocabulary. No I/O.

Our models declare no tool updates, so dsh leaves out its `developer` messages.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness import (
    Attachment,
    Block,
    ErrorCode,
    Message,
    Model,
    Reasoning,
    Request,
    RouteError,
    Text,
    ToolCall,
    ToolSpec,
    split_system,
)
from harness.builtins.dsh.replies import NOTICE

_FOLDER_SECTION = "working-directory:current"


def read_request(params: Mapping[str, Any], model: str) -> Request:
    """dsh's request, for the model that the host knows as `model`."""
    purpose = params.get("purpose")
    opening = [Message("system", (Text(params["system"]),))] if params.get("system") else []
    system, messages = split_system([*opening, *map(_message, params["messages"])])
    return Request(
        messages,
        system,
        model=model,
        effort=params.get("reasoningEffort") or "",
        tools=tuple(
            ToolSpec(tool["name"], tool.get("description", ""), tool["parameters"])
            for tool in params.get("tools") or ()
        ),
        workspace=_workspace(params["messages"]),
        temperature=params.get("temperature"),
        max_tokens=params.get("maxTokens"),
        stop=tuple(params.get("stop") or ()),
        nearest_effort=True,
        one_off=purpose == "session-title",
        caller=f"dsh:{purpose}" if purpose else "dsh",
    )


def model_json(model: Model, asked: str, *, attachments: bool) -> dict[str, Any]:
    """A model's entry, under the very id that dsh `asked` about: it refuses any other.

    `attachments` says whether the shim can read them. Where no image is declared, dsh puts text in its place.
    """
    entry: dict[str, Any] = {"id": asked, "name": model.label or asked, "inputModalities": ["text"]}
    if attachments and (not model.inputs or "image" in model.inputs):
        entry["inputModalities"].append("image")
    if attachments and "file" in model.inputs:
        entry["readsPdf"] = True  # for the shim
    # dsh must compact before the route refuses: its summary request holds the same history.
    if window := model.window:
        entry["context"] = {"contextWindow": window}
    if model.efforts:
        entry["reasoning"] = {"efforts": [{"id": effort, "name": effort.title()} for effort in model.efforts]}
        if model.default_effort in model.efforts:
            entry["reasoning"]["defaultEffort"] = model.default_effort
    return entry


def _message(message: Mapping[str, Any]) -> Message:
    blocks = tuple(_blocks(message["content"], _reasoning_data(message)))
    return Message(message["role"], blocks, message.get("toolCallId", ""), bool(message.get("isError")))


def _reasoning_data(message: Mapping[str, Any]) -> Iterator[str]:
    """The data of each of the message's reasoning blocks, as `ReplyWriter` left it."""
    match message:
        case {"source": {"replayState": {"response": {"format": 1, "reasoning": list(data)}}}}:
            yield from data


def _blocks(content: Sequence[Mapping[str, Any]], data: Iterator[str]) -> Iterator[Block]:
    for block in content:
        match block:
            case {"type": "text", "text": text}:
                yield Text(text)
            case {"type": "tool-call"}:
                yield ToolCall(block["id"], block["name"], block["arguments"])
            case {"type": "reasoning", "text": text}:
                if not text.startswith(NOTICE):
                    yield Reasoning(text, next(data, ""))
            case {"type": "image", "offloaded": True}:
                yield Text("[An image was here. It was left out to make room; read it again if you need it.]")
            case {"type": "image" | "file" as kind, "attachment": stored}:
                # The shim adds the `url`, unless dsh's copy is lost.
                yield Attachment(kind, stored.get("name") or "", block.get("url", ""))
            case _:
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
