"""What a front end asks of a route."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from harness.llm.errors import ErrorCode, RouteError

Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True, slots=True)
class Text:
    """A block of plain text."""

    text: str


@dataclass(frozen=True, slots=True)
class Reasoning:
    """What a model thought before it answered. It is no part of the answer's text."""

    text: str
    #: What the provider needs back with the next request, such as a signature. Only the route that wrote
    #: it can read it. Front ends return it unchanged, and a route ignores data that is not its own.
    data: str = ""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request that the client run one of its tools."""

    id: str
    name: str
    #: JSON text, as the model wrote it or the client sent it back.
    arguments: str


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image or a file, in a user's message or in a tool's result."""

    kind: Literal["image", "file"]
    name: str = ""
    #: An `https:` or `data:` URL, where the client gave the content.
    url: str = ""

    @classmethod
    def of(cls, data: bytes, media_type: str, name: str = "") -> "Attachment":
        """An attachment that holds these bytes."""
        kind: Literal["image", "file"] = "image" if media_type.startswith("image/") else "file"
        return cls(kind, name, f"data:{media_type};base64,{base64.b64encode(data).decode()}")

    @property
    def media_type(self) -> str:
        """Such as `image/png`. Empty unless the attachment holds its content."""
        if self.url[:5].lower() != "data:":
            return ""
        return self.url[5:256].partition(",")[0].partition(";")[0].strip().lower() or "text/plain"

    def content(self) -> bytes | None:
        """The bytes of a `data:` URL, or None for any other: harness fetches nothing."""
        if not self.media_type:
            return None
        from urllib.parse import unquote_to_bytes

        header, _, payload = self.url.partition(",")
        data = unquote_to_bytes(payload)
        if not header.lower().endswith(";base64"):
            return data
        try:
            return base64.b64decode(b"".join(data.split()) + b"==", altchars=b"-_")
        except ValueError:
            message = f"the {self.kind} {self.name or 'attached'} is not valid base64."
            raise RouteError(ErrorCode.INVALID_REQUEST, message) from None


Block = Text | Reasoning | ToolCall | Attachment


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a conversation."""

    role: Role
    content: tuple[Block, ...]
    #: On a tool's result: the call that it answers, and whether the tool failed.
    tool_call_id: str = ""
    is_error: bool = False

    @classmethod
    def user(cls, text: str) -> "Message":
        return cls("user", (Text(text),))

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.content if isinstance(block, Text))

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(block for block in self.content if isinstance(block, ToolCall))


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool that the client runs when the model calls it."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class ToolChoice:
    """Whether the model may, must or must not call tools."""

    mode: Literal["auto", "none", "required"] = "auto"
    #: With `required`: the one tool that must be called.
    name: str = ""
    #: Whether one turn may make several calls.
    parallel: bool = True


@dataclass(frozen=True, slots=True)
class Request:
    """One call of a model: the conversation so far, and how to answer it."""

    messages: tuple[Message, ...]
    system: str = ""
    #: `[ROUTE/]MODEL` for the host; a route gets the model alone. Empty means the default.
    model: str = ""
    effort: str = ""
    tools: tuple[ToolSpec, ...] = ()
    tool_choice: ToolChoice = ToolChoice()
    #: A JSON Schema. The answer's text is then one JSON value that fits it.
    schema: Mapping[str, Any] | None = None
    #: The folder that the caller works in, for a route that can act on files.
    workspace: Path | None = None
    #: Sampling hints. A route that has no such control ignores them.
    temperature: float | None = None
    max_tokens: int | None = None
    #: The answer ends before the first of these. The host enforces it for every route.
    stop: tuple[str, ...] = ()
    #: True where a client sends an effort unasked. The model's nearest level then serves, or none.
    nearest_effort: bool = False
    #: True to keep a route from using tools of its own, such as agy's, whatever its settings allow.
    text_only: bool = False
    #: False where the caller shows only the whole answer. A route may then hold its text back until the
    #: end, and so leave out what it would have had to take back, such as an attempt that broke off.
    streamed: bool = True
    #: True where no follow-up will come, so that a route need keep nothing for one.
    one_off: bool = False
    #: The time for the whole call, in place of the route's own setting.
    timeout_ms: float | None = None
    #: The front end that asks, such as `ask` or `gateway`, and after a colon its client or tool.
    caller: str = ""
    #: Names the call in logs. The host gives one to a request that has none.
    id: str = ""
