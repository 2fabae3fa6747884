"""What a plugin gives to the MCP server. Nothing here knows the protocol's SDK."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

#: Reports a sign of life to the caller. It never waits.
Progress = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a tool answers: text, and the same as data where it has an `output_schema`."""

    text: str
    structured: Mapping[str, Any] | None = None
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool that MCP clients can call."""

    name: str
    description: str
    input_schema: Mapping[str, Any]
    #: Gets arguments that fit the schema, with its defaults filled in. An argument that the schema does
    #: not name is refused, and a blank optional one is left out.
    run: Callable[[dict[str, Any], Progress], Awaitable[ToolResult]]
    output_schema: Mapping[str, Any] | None = None
    #: MCP's hints, such as `readOnlyHint`.
    annotations: Mapping[str, bool] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class PromptArgument:
    """One argument of a `Prompt`."""

    name: str
    description: str = ""
    required: bool = False
    #: The values to offer as completions.
    choices: Callable[[], Awaitable[Sequence[str]]] | None = None


@dataclass(frozen=True, slots=True)
class Prompt:
    """A prompt template that MCP clients offer, often as a slash command."""

    name: str
    description: str
    arguments: tuple[PromptArgument, ...]
    render: Callable[[Mapping[str, str]], str]
