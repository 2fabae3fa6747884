"""What a route sends back: blocks of reasoning, text or tool calls, then `Usage`, then one `Finish`."""

from dataclasses import dataclass, field
from typing import Literal

from harness.llm.errors import RouteError
from harness.llm.request import Reasoning, Text, ToolCall

FinishKind = Literal["stop", "tool-calls", "max-tokens", "error", "aborted"]


@dataclass(frozen=True, slots=True)
class BlockStart:
    """Opens a block. Its deltas and its `BlockEnd` have the same index."""

    index: int
    kind: Literal["text", "reasoning", "tool-call"]


@dataclass(frozen=True, slots=True)
class TextDelta:
    """The next piece of a text block."""

    index: int
    text: str


@dataclass(frozen=True, slots=True)
class ReasoningDelta:
    """The next piece of a reasoning block."""

    index: int
    text: str


@dataclass(frozen=True, slots=True)
class ToolCallDelta:
    """The next piece of a tool call's arguments."""

    index: int
    id: str
    #: Given on a call's first delta.
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class BlockEnd:
    """Closes a block, and gives it whole."""

    index: int
    block: Text | Reasoning | ToolCall


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens of one call. Input leaves out cache reads; output includes reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    cache_read_tokens: int = 0
    #: The size of the conversation after the answer, where the counts above sum several model calls. Else 0.
    context_tokens: int = field(default=0, compare=False)
    #: How many model calls the counts above sum, where the route counts them. Else 0.
    model_calls: int = field(default=0, compare=False)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            other.context_tokens or self.context_tokens,
            self.model_calls + other.model_calls,
        )


@dataclass(frozen=True, slots=True)
class Note:
    """A remark on a call, from its route or a middleware. It never quotes a prompt or an answer.

    A route that keeps conversations gives one of four kinds: `continued` (only the new messages were
    sent), `new` (a first message, on a ready process), `replayed` (the whole history was sent again, on a
    ready process) or `cold` (the call waited for a process to start). A `continued` note has text only
    when the call waited for a process. A front end shows a `notice` to the user. Any other kind is for the
    log.
    """

    kind: str
    text: str = ""

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}" if self.text else self.kind


@dataclass(frozen=True, slots=True)
class Finish:
    """The last chunk of every stream: how the call ended, and who answered."""

    kind: FinishKind
    #: Set when, and only when, the kind is `error` or `aborted`.
    error: RouteError | None = None
    #: The model that answered, where the route knows it.
    model: str = ""
    #: The route that answered. The host fills it in.
    route: str = field(default="", compare=False)
    #: The one of `Request.stop` that ended the answer.
    stop_sequence: str = field(default="", compare=False)
    notes: tuple[Note, ...] = field(default=(), compare=False)

    @classmethod
    def failed(cls, error: RouteError, model: str = "") -> "Finish":
        return cls("aborted" if error.code == "ABORTED" else "error", error, model)


Chunk = BlockStart | TextDelta | ReasoningDelta | ToolCallDelta | BlockEnd | Usage | Finish
