"""What thinking models attach to an answer and want back with the next request. No I/O.

It travels in the conversation, marked with a tag for the server that gave it, and goes to no other.
"""

import base64
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from harness import Message, Reasoning

#: The fields of a delta that hold reasoning as text: DeepSeek's and llama.cpp's; Ollama's and OpenRouter's.
FIELDS = ("reasoning_content", "reasoning")
_SIGNED_ID = re.compile(r"(.*?)__sig_([0-9a-f]{8})_([\w-]*)", re.DOTALL | re.ASCII)


class ReasoningData:
    """Gathers the `data` of a reasoning block: the field that its text came in, and OpenRouter's details."""

    def __init__(self, server: str) -> None:
        self.field = ""
        self.details: list[dict[str, Any]] = []
        self._server = server

    def add_details(self, pieces: Iterable[Mapping[str, Any]]) -> None:
        """A signature covers a detail's whole text, so the pieces of one are joined."""
        for piece in pieces:
            last = self.details[-1] if self.details else {}
            same = all(last.get(name) == piece.get(name) for name in ("type", "index"))
            if not last or not same or "data" in piece or last.get("signature"):
                self.details.append(dict(piece))
                continue
            for name, value in piece.items():
                if value:
                    last[name] = (last.get(name) or "") + value if name in ("text", "summary") else value

    def take(self) -> str:
        """What has been gathered since the last time. Empty when that is nothing."""
        field, details, self.field, self.details = self.field, self.details, "", []
        data = {"format": 1, "server": self._server, "field": field, "details": details}
        return json.dumps(data, separators=(",", ":")) if field or details else ""


def reasoning_fields(message: Message, server: str) -> dict[str, Any]:
    """The fields that return an assistant's reasoning, each as this server gave it."""
    fields: dict[str, Any] = {}
    for block in message.content:
        if not isinstance(block, Reasoning):
            continue
        # Many clients return the text alone. A model needs it only in the middle of a tool loop.
        field, details = _own(block.data, server) or (FIELDS[0] if message.tool_calls else "", [])
        if details:
            fields.setdefault("reasoning_details", []).extend(details)
        elif field in FIELDS and block.text:
            fields[field] = fields.get(field, "") + block.text
    return fields


def _own(data: str, server: str) -> tuple[str, list[Any]] | None:
    with suppress(ValueError, RecursionError):
        match json.loads(data):
            case {"format": 1, "server": tag, "field": str(field), "details": list(details)} if tag == server:
                return field, details
    return None


def signed_id(call_id: str, extra: object, server: str) -> str:
    """A call's id with Gemini's signature of the call in it.

    Gemini refuses a call that comes back unsigned, and the id is all that every client returns.
    """
    if not extra:
        return call_id
    packed = base64.urlsafe_b64encode(json.dumps(extra, separators=(",", ":")).encode())
    return f"{call_id}__sig_{server}_{packed.decode().rstrip('=')}"


def split_id(call_id: str, server: str) -> tuple[str, object]:
    """The id as its server gave it, and the call's `extra_content` if that server is this one."""
    if not (signed := _SIGNED_ID.fullmatch(call_id)):
        return call_id, None
    with suppress(ValueError, RecursionError):
        if signed[2] == server:
            return signed[1], json.loads(base64.urlsafe_b64decode(f"{signed[3]}=="))
    return signed[1], None
