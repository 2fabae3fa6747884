"""agy's stdout as events. Bytes in, no I/O.

`status` misleads: refusals and old timeouts say SUCCESS, and an error sticks to good turns, even one that
agy got past by retrying. So a turn is judged by its steps, and by what the earlier results already held.
"""

import json
import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from harness import Usage
from harness_antigravity.agy.call import Retried, ToolStep
from harness_antigravity.agy.reply_text import ReplyText

#: A result repeats the whole answer on one line. A longer line than this is no event.
LINE_BYTES = 64 * 1024 * 1024

_PERMISSION = re.compile(r"permission check failed for (\w+)")
#: After these errors agy asks the model to go on, not to start again.
_GO_ON = re.compile(r"output token limit|Please continue")


class Ending(Enum):
    """How a turn ended."""

    ANSWERED = auto()
    EMPTY = auto()
    REFUSED = auto()
    #: It stopped in mid-step, or a piece of its text was lost.
    CUT_OFF = auto()
    TIMED_OUT = auto()
    FAILED = auto()


class Init(NamedTuple):
    """agy has started, and waits for a message."""

    conversation_id: str
    model: str


class Checkpoint:
    """agy has replaced earlier turns with a summary."""


class TurnEnd(NamedTuple):
    """The end of a turn, judged."""

    ending: Ending
    text: str
    #: Of this turn alone.
    usage: Usage
    #: The size of the conversation after the last model call; 0 when none was reported.
    tokens: int = 0
    #: agy's own words, unless they belong to an earlier turn.
    error: str = ""
    structured: Any = None
    #: With `REFUSED`: the permissions, and the tool that asked last.
    denied: tuple[str, ...] = ()
    tool: str = ""
    #: The last thing that agy did was to meet an error, so it may have been waiting to try again.
    after_error: bool = False


Decoded = Init | str | Retried | ToolStep | Checkpoint | TurnEnd


class _Turn:
    def __init__(self, prompt: str = "") -> None:
        self.heard = False
        self.opens_conversation = True
        self.reply = ReplyText(prompt)
        #: Every delta, whatever became of it.
        self.deltas: list[str] = []
        self.usage: Usage | None = None
        self.tokens = 0
        #: The model's or a tool's latest step.
        self.last: Mapping[str, Any] = {}
        self.tool: ToolStep | None = None
        #: Whether the model has written text since its last tool or error.
        self.concluded = False
        self.error_step = False
        self.finish_step = False
        self.garbled = False


class Decoder:
    """Decodes the output of one process, however it is cut into chunks."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._turn = _Turn()
        #: The previous result, which shows what errors and refusals the conversation already carried.
        self._previous: Mapping[str, Any] | None = None

    @property
    def heard(self) -> bool:
        """Whether the turn in progress has had any step."""
        return self._turn.heard

    def begin(self, prompt: str) -> None:
        """Start a turn. Its prompt helps to tell a filter's notice from an answer that quotes one."""
        self._turn = _Turn(prompt)

    def feed(self, data: bytes) -> list[Decoded]:
        """The events that these bytes complete."""
        events: list[Decoded] = []
        *lines, rest = data.split(b"\n")
        if lines and self._line:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        for line in lines:
            self._decode(line, events)
        self._line += rest
        if len(self._line) > LINE_BYTES:
            self._line.clear()
            self._turn.garbled = True
        return events

    def cut(self, ending: Ending) -> TurnEnd:
        """End a turn that will get no result, with what it has given so far."""
        turn, self._turn = self._turn, _Turn()
        turn.reply.close()
        after_error = turn.last.get("step_type") == "error_message"
        return TurnEnd(ending, turn.reply.text, turn.usage or Usage(), turn.tokens, after_error=after_error)

    def _decode(self, line: bytes, events: list[Decoded]) -> None:
        try:
            record = _record(line)
            match record["event"]:
                case "step_update":
                    self._step(record["step_update"], events)
                case "result":
                    self._result(record["result"], events)
                case "init":
                    events.append(Init(str(record["conversation_id"]), str(record["init"].get("model", ""))))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
            self._turn.garbled = True

    def _step(self, step: Mapping[str, Any], events: list[Decoded]) -> None:
        turn, kind = self._turn, step["step_type"]
        if not turn.heard:
            turn.heard = True
            turn.opens_conversation = self._previous is None and not step.get("step_index")
        if usage := _usage(step["usage"]) if "usage" in step else None:
            turn.usage = turn.usage + usage if turn.usage else usage
            if kind == "agent_response":
                turn.tokens = usage.input_tokens + usage.cache_read_tokens + usage.output_tokens
        if kind == "agent_response":
            turn.last = step
            self._say(step.get("text_delta") or "", usage.output_tokens if usage else None, events)
        elif kind in ("tool", "subagent"):
            turn.last, turn.tool, turn.concluded = step, _tool_step(step), False
            turn.finish_step |= (turn.tool.name, turn.tool.state) == ("finish", "DONE")
            events += [*turn.reply.tool(), turn.tool]
        elif kind == "finish":
            turn.last, turn.finish_step = step, True
        elif kind == "error_message":
            events += turn.reply.error(amid_text=turn.last.get("state") in ("ACTIVE", "ERROR"))
            turn.last, turn.error_step, turn.concluded = step, True, False
        elif kind == "checkpoint" and not turn.opens_conversation:
            events.append(Checkpoint())

    def _say(self, piece: str, output_tokens: int | None, events: list[Decoded]) -> None:
        turn = self._turn
        events += turn.reply.add(piece, output_tokens)
        turn.deltas.append(piece)
        turn.concluded |= bool(piece)

    def _result(self, result: Mapping[str, Any], events: list[Decoded]) -> None:
        turn = self._turn
        response, heard = result.get("response") or "", "".join(turn.deltas)
        if (turn.garbled or not heard) and response.startswith(heard):
            if response != heard:
                self._say(response[len(heard) :], None, events)
            turn.garbled = False
        events += turn.reply.close(response, told_to_go_on=bool(_GO_ON.search(str(result.get("error")))))
        text = turn.reply.text
        # The result's usage covers the whole conversation, so it can stand in only for a first turn.
        alone = turn.usage is None and result.get("num_turns") == 1
        usage = _usage(result.get("usage", {})) if alone else turn.usage or Usage()
        structured = result.get("structured_output") if turn.finish_step or turn.opens_conversation else None
        denied = self._own_denials(result)
        error = turn.reply.notice or self._own_error(result, refused=bool(denied))
        if result.get("finished_reason") == "print_timeout":
            ending = Ending.TIMED_OUT
        elif error:
            ending = Ending.FAILED
        elif denied:
            ending = Ending.REFUSED
        elif not text.strip() and structured is None:
            ending = Ending.EMPTY
        elif not self._ran_through() or (turn.garbled and response):
            ending = Ending.CUT_OFF
        else:
            ending = Ending.ANSWERED
        tool = turn.tool.name if turn.tool else ""
        after_error = turn.last.get("step_type") == "error_message"
        events.append(TurnEnd(ending, text, usage, turn.tokens, error, structured, denied, tool, after_error))
        self._turn, self._previous = _Turn(), result

    def _ran_through(self) -> bool:
        last = self._turn.last
        return last.get("state") != "ACTIVE" and last.get("step_type") != "error_message"

    def _own_error(self, result: Mapping[str, Any], *, refused: bool) -> str:
        """The result's error, unless it is an earlier turn's or agy's retry got past it."""
        turn = self._turn
        if result["status"] == "SUCCESS":
            return ""
        error = str(result.get("error") or f"the turn ended as {result['status']}")
        if self._previous is None:
            could_be_old = not turn.opens_conversation
        else:
            could_be_old = error == self._previous.get("error")
        stopped = result["status"] != "ERROR" or "interrupted" in (error, result.get("finished_reason"))
        answered = (refused or turn.concluded or turn.finish_step) and bool(turn.last) and self._ran_through()
        return "" if (could_be_old or turn.error_step) and answered and not stopped else error

    def _own_denials(self, result: Mapping[str, Any]) -> tuple[str, ...]:
        """`denied_actions` accumulates, so an entry counts when it is new or the turn stopped at a tool."""
        turn, actions = self._turn, _actions(result)
        if self._previous is not None or turn.opens_conversation:
            old = _actions(self._previous or {})
            if new := tuple(action for action in actions if action not in old):
                return new
        if not turn.tool or turn.last.get("step_type") != "tool":
            return ()
        if named := _PERMISSION.search(turn.tool.error):
            return (named[1],)
        return () if "output" in turn.last.get("tool_info", {}) or turn.tool.name == "finish" else actions


def file_of(step: ToolStep) -> Any:
    """The path that a file tool was given, under any of the names that agy has had for it."""
    return next(filter(None, map(step.parameters.get, ("Path", "AbsolutePath", "TargetFile"))), "")


def _record(line: bytes) -> Any:
    try:
        return json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        # agy's children share its stdout, and their output need not end with a newline.
        return json.loads(line[line.rindex(b'{"event":') :].decode(errors="replace"))


def _actions(result: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(str(entry["action"]) for entry in result.get("denied_actions") or ())


def _usage(counts: Mapping[str, Any]) -> Usage:
    names = ("input_tokens", "output_tokens", "thinking_tokens", "cache_read_tokens")
    return Usage(*(int(counts.get(name, 0)) for name in names))


def _tool_step(step: Mapping[str, Any]) -> ToolStep:
    info = step.get("tool_info") or {}
    name = step.get("tool_name") or info.get("name") or step["step_type"]
    error = (info.get("error") or {}).get("message", "")
    return ToolStep(str(name), str(step.get("state")), dict(info.get("parameters") or {}), str(error))
