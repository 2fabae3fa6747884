"""What a plugin gives to the gateway: a path, and the translation between its protocol and harness's."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.errors import HarnessError
from harness.host.http_error import HttpError
from harness.host.json_object import JsonObject
from harness.llm.answer import Answer
from harness.llm.chunks import BlockEnd, Note, ReasoningDelta, TextDelta, ToolCallDelta
from harness.llm.request import Request

# ASCII only, so that half of a split emoji is still valid on the wire.
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True, slots=True)
class HttpRequest:
    """A client's request, once it has passed the gateway's checks."""

    #: Empty unless the method is POST.
    body: JsonObject
    #: By lower-case name.
    headers: Mapping[str, str] = field(default_factory=dict)
    #: The values of the `{placeholders}` in the endpoint's path.
    params: Mapping[str, str] = field(default_factory=dict)


class EventWriter(ABC):
    """Writes one streamed reply. Each method returns the text to send, which may be empty.

    The gateway calls `start`, then `write` for each chunk, and last either `finish` or `fail`.
    """

    media_type = "text/event-stream"

    def start(self, model: str) -> str:
        """Open the reply. `model` is the `ROUTE/MODEL` that is answering."""
        return ""

    @abstractmethod
    def write(self, chunk: TextDelta | ReasoningDelta | ToolCallDelta | BlockEnd) -> str:
        """Pass on a part of the answer. Blocks come one at a time: all of its deltas, then its end."""

    @abstractmethod
    def finish(self, answer: Answer, model: str) -> str:
        """End the reply. `answer` holds the whole message, the usage and the reason for stopping."""

    @abstractmethod
    def fail(self, error: HttpError) -> str:
        """End the reply so that no client can take it for a whole answer."""

    def keep_alive(self) -> str:
        """Show, during a silence, that the call is still running."""
        return ": keep-alive\n\n"

    @staticmethod
    def event(data: object, name: str = "") -> str:
        """One server-sent event that holds `data` as JSON."""
        return f"event: {name}\ndata: {_to_json(data)}\n\n" if name else f"data: {_to_json(data)}\n\n"


@dataclass(frozen=True, slots=True)
class EndpointCall:
    """The model call that a client asked for, and how to write its answer."""

    request: Request
    #: `write(answer, model)` gives the reply's JSON. `model` is the `ROUTE/MODEL` that answered.
    write: Callable[[Answer, str], object]
    #: Where the client asked for a stream, this writes the reply in place of `write`.
    events: EventWriter | None = None
    #: Remarks for the call's line in the log, such as a tool that was left out.
    notes: tuple[Note, ...] = ()


def _openai_error(error: HttpError) -> object:
    return error.body


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One path that the gateway serves. The gateway checks access, runs the call and sends the reply."""

    #: Such as `/v1/complete`. It may hold `{name}`, or `{name:path}` for a part that may have slashes.
    path: str
    #: Returns an `EndpointCall`, or a dict to send as JSON with no call of a model. It may be async, and
    #: refuses a request by raising `HttpError` or `RouteError`.
    read: Callable[[HttpRequest], EndpointCall | dict[str, Any] | Awaitable[EndpointCall | dict[str, Any]]]
    #: Gives the JSON of a failure, by default in OpenAI's shape. The gateway sets the status and headers.
    write_error: Callable[[HttpError], object] = _openai_error
    #: `POST`, which has a JSON object as its body, `GET` or `DELETE`.
    method: str = "POST"

    def __post_init__(self) -> None:
        segment = r"/([\w.:~-]+|\{[A-Za-z_]\w*(:path)?\})"
        if not isinstance(self.path, str) or not re.fullmatch(f"({segment})+", self.path, re.ASCII):
            raise HarnessError(f"an endpoint's path looks like /v1/things or /v1/{{id}}, not {self.path!r}")
        placeholders = re.findall(r"\{(\w+)", self.path)
        if len(set(placeholders)) < len(placeholders):
            raise HarnessError(f"the path {self.path} uses one placeholder twice")
        if self.method not in ("POST", "GET", "DELETE"):
            raise HarnessError(f"the method of {self.path} must be POST, GET or DELETE, not {self.method!r}")
        if not (callable(self.read) and callable(self.write_error)):
            raise HarnessError(f"the `read` and `write_error` of the endpoint {self.path} must be functions")

    @property
    def name(self) -> str:
        """The method and the path, less the names of its placeholders. No two endpoints may share it."""
        return f"{self.method} {re.sub(r'{[^}]*}', '*', self.path)}"
