"""What a caller asks of agy, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness import RouteError, Usage
from harness_antigravity.agy.launch import Launch

#: For `Agy.expect`: a client's main call, and a side call such as one for a title.
FEW_SPARES = 2
#: For a client that starts subagents, or whose every call opens a conversation.
MANY_SPARES = 4


@dataclass(frozen=True, slots=True)
class Conversation:
    """A point in one of agy's conversations."""

    id: str
    #: How many calls it has had. A waiting process that counts differently has missed one.
    #: To resume at 0 is to resume wherever the conversation stands.
    turn: int = 0
    #: Its size, by agy's report or by its bytes, whichever is larger.
    tokens: int = 0


@dataclass(frozen=True, slots=True)
class Call:
    """One prompt for agy, and where it goes."""

    launch: Launch
    #: Of any size up to the conversation's limit.
    prompt: str
    #: For all of the call: the queue, agy's start and every part of the prompt.
    timeout_ms: float
    resume: Conversation | None = None
    #: Go on with agy's most recent conversation in this workspace.
    latest: bool = False
    #: Leave the process waiting for a follow-up.
    keep: bool = False
    #: Whether another call with this launch is likely enough to start a spare for.
    spare: bool = True
    #: What the user can do when agy refuses a tool.
    refusal_fix: str = ""
    #: The user's folder, where the launch's workspace is only a copy of it.
    original: str = ""


class Started(NamedTuple):
    """agy is ready, and the prompt is about to be sent."""

    conversation_id: str
    warm: bool
    #: Why no process was ready. Empty when one was.
    cold_reason: str = ""
    #: Empty where agy chose the model and did not say which.
    model: str = ""


@dataclass(frozen=True, slots=True)
class ToolStep:
    """News of one of agy's own tools."""

    name: str
    #: `ACTIVE`, `DONE` or `ERROR`. A refused tool can be `DONE`, and an interrupted one stays `ACTIVE`.
    state: str
    parameters: Mapping[str, Any]
    error: str = ""


class Retried(NamedTuple):
    """agy asked the model again, and the new attempt follows."""

    #: The end of the text so far, which is void.
    dropped: str


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a call ended."""

    #: Partial after a failure. With a schema, the JSON text of `structured`.
    text: str = ""
    error: RouteError | None = None
    #: Where to go on from. None when agy never started.
    conversation: Conversation | None = None
    usage: Usage = field(default_factory=Usage)
    #: The answer to a schema, validated.
    structured: Any = None
    #: Empty where agy chose the model and did not say which.
    model: str = ""
    #: Whether the process was ready before the call came.
    warm: bool = False
    #: Why it was not.
    cold_reason: str = ""
    #: The turns sent: more than one for a prompt that was loaded in parts.
    model_calls: int = 0
    #: Whether every part of the prompt was sent.
    delivered: bool = False
    #: The permissions that agy refused, such as `command`.
    denied: tuple[str, ...] = ()
    #: The tool behind a `TOOL_DENIED`, whether agy refused it or we stopped it.
    refused_tool: str = ""
    #: The conversation to resume is gone, or has had another turn since. The prompt was not sent.
    lost: bool = False
    stderr: str = ""
    #: None while the process lives.
    exit_code: int | None = None


#: A `str` is the next piece of the answer. An `Outcome` comes last, exactly once.
Event = Started | str | Retried | ToolStep | Outcome
