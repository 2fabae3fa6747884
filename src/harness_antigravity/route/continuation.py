"""Recognises a request that goes on from where one of agy's conversations stands. No I/O.

A thread is stored under a fingerprint of its messages. Its details hold fingerprints of all else that must
match, so that a replay can name what changed. Only named fields go into a fingerprint, never a `repr`.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, takewhile
from typing import Any

from harness import Attachment, Message, Request, ToolCall, ToolSpec
from harness_antigravity.agy.launch import Launch
from harness_antigravity.route.frame import Answered, body, with_calls

#: Raise this when stored details or the frame change so that an older thread cannot go on.
_FORMAT = "2"
FIRST_ATTACHMENT = "the conversation got its first attachment"
#: The details that must be equal, and the reason to give where one is not.
_MUST_MATCH = {
    "model": "the model or its effort changed",
    "system": "the system prompt changed",
    "attachments": FIRST_ATTACHMENT,
    "schema": "the schema changed",
    "launch": "the workspace or the route's settings changed",
}


class _Messages:
    """Running fingerprints of messages, blind to what clients change in an answer that they send back.

    Some clients keep a call's id and rewrite its arguments, and others do the opposite. So the key leaves
    out both.
    """

    def __init__(self, route: str) -> None:
        self._key, self._arguments = hashlib.sha256(), hashlib.sha256()
        #: The calls of the latest answer.
        self.calls: list[ToolCall] = []
        _update(self._key, _FORMAT, route)

    @property
    def key(self) -> bytes:
        return self._key.digest()

    @property
    def earlier_calls(self) -> str:
        """The fingerprint of the arguments in all answers but the latest, as the client sends them."""
        return self._arguments.hexdigest()

    def add(self, messages: Iterable[tuple[Message, Answered | None]]) -> None:
        for role, run in groupby(messages, key=lambda each: each[0].role):
            if role == "assistant":
                self._add_answer([message for message, _ in run])
                continue
            # Parallel results come back in any order.
            for message, answered in sorted(run, key=lambda each: each[1].number if each[1] else 0):
                heading = f"{role} {answered.number if answered else 0} {message.is_error}"
                _update(self._key, heading, body(message, _label))

    def _add_answer(self, pieces: Sequence[Message]) -> None:
        """A client may store one answer as several messages."""
        _update(self._arguments, *map(_canonical, self.calls))
        self.calls = [call for piece in pieces for call in piece.tool_calls]
        text = "".join(body(piece, _label) for piece in pieces).strip()
        _update(self._key, f"assistant {len(self.calls)}", text, *(call.name for call in self.calls))


class History:
    """The fingerprints of one request."""

    def __init__(self, request: Request, route: str) -> None:
        messages = request.messages
        #: The messages from this index on come after the last answer.
        self.new_from = next(
            (at for at in range(len(messages), 0, -1) if messages[at - 1].role == "assistant"), 0
        )
        #: Where that answer begins.
        self.answer_from = next(
            (at for at in range(self.new_from, 0, -1) if messages[at - 1].role != "assistant"), 0
        )
        self._system = _digest(request.system)
        #: The same for all the requests of one client's conversation, whatever it edits later on.
        self.opening = _digest(
            self._system, *map(body, takewhile(lambda it: it.role != "assistant", messages))
        )
        self._tools = {_tool_digest(tool): tool for tool in request.tools}
        described = list(with_calls(messages))
        self._messages = _Messages(route)
        self._messages.add(described[: self.new_from])
        #: The key of the threads that the request could continue.
        self.key = self._messages.key
        self._earlier_calls, self._calls = self._messages.earlier_calls, self._messages.calls
        self._messages.add(described[self.new_from :])

    def difference(self, details: Mapping[str, Any], launch: Launch) -> str:
        """Why the request cannot continue a thread that has its key. Empty where it can."""
        rewritten = self.rewritten_calls(details).values()
        is_ours = all(_digest(call.id) in details["ids"] for call in rewritten)
        if details["earlier calls"] != self._earlier_calls or not is_ours:
            return "a tool call was changed"
        setup = self._setup(launch)
        if changed := next((name for name in _MUST_MATCH if details[name] != setup[name]), None):
            return _MUST_MATCH[changed]
        return "" if self._tools.keys() >= set(details["tools"]) else "a tool was changed or removed"

    def rewritten_calls(self, details: Mapping[str, Any]) -> dict[int, ToolCall]:
        """The calls of the last answer that came back with another meaning, by their number."""
        pairs = enumerate(zip(self._calls, details["calls"], strict=True), 1)
        return {number: call for number, (call, meaning) in pairs if self._meaning(call) != meaning}

    def added_tools(self, details: Mapping[str, Any]) -> list[ToolSpec]:
        """The tools that a thread has not been offered."""
        offered = set(details["tools"])
        return [tool for digest, tool in self._tools.items() if digest not in offered]

    def after(self, answer: Message, launch: Launch) -> tuple[bytes, dict[str, Any]]:
        """The key and the details of the thread that ends in this answer. Call it once."""
        self._messages.add([(answer, None)])
        return self._messages.key, {
            "earlier calls": self._messages.earlier_calls,
            "calls": list(map(self._meaning, answer.tool_calls)),
            "ids": [_digest(call.id) for call in answer.tool_calls],
            "tools": list(self._tools),
            **self._setup(launch),
        }

    def _meaning(self, call: ToolCall) -> str:
        """The fingerprint of a call's arguments, without those that only spell out a default."""
        tool = next((tool for tool in self._tools.values() if tool.name == call.name), None)
        return _digest(_canonical(call, tool.parameters.get("properties") if tool else None))

    def _setup(self, launch: Launch) -> dict[str, object]:
        rights = [launch.containment, launch.sandbox, launch.skip_permissions, launch.agent]
        return {
            "model": _digest(launch.model, launch.effort),
            "system": self._system,
            "attachments": bool(launch.attachments),
            "schema": _digest(launch.schema),
            "launch": _digest(json.dumps(rights), launch.workspace, *launch.add_dirs),
        }


def _update(running: "hashlib._Hash", *texts: str) -> None:
    running.update("".join([f"{len(text)}:{text}" for text in texts]).encode("utf-8", "surrogatepass"))


def _digest(*texts: str) -> str:
    running = hashlib.sha256()
    _update(running, *texts)
    return running.hexdigest()[:20]


def _tool_digest(tool: ToolSpec) -> str:
    return _digest(tool.name, tool.description, _ENCODER.encode(tool.parameters))


def _label(attachment: Attachment) -> str:
    return f"\0{_digest(attachment.name, attachment.url)}"


def _number(text: str) -> float | int:
    """JavaScript writes 1.0 back as 1."""
    value = float(text)
    return int(value) if value.is_integer() else value


_DECODER = json.JSONDecoder(parse_float=_number)
_ENCODER = json.JSONEncoder(sort_keys=True)


def _canonical(call: ToolCall, properties: object = None) -> str:
    """A call's arguments in one spelling, less the defaults among these properties of its schema."""
    try:
        arguments = _DECODER.decode(call.arguments.strip() or "{}")
        if isinstance(arguments, dict) and isinstance(properties, Mapping):
            for name, schema in properties.items():
                if isinstance(schema, Mapping) and arguments.get(name) == schema.get("default"):
                    arguments.pop(name, None)
        return _ENCODER.encode(arguments)
    except (ValueError, RecursionError):
        return call.arguments
