"""The rules for a client's tools that all protocols share."""

from collections.abc import Iterable
from typing import Any

from harness.host.json_object import JsonObject
from harness.llm.chunks import Note
from harness.llm.request import ToolChoice, ToolSpec


class OfferedTools:
    """Collects the tools of one request. A tool that only its vendor's servers can run is left out."""

    def __init__(self) -> None:
        self._specs: dict[str, ToolSpec] = {}
        self._left_out: list[str] = []

    def __contains__(self, name: str) -> bool:
        return name in self._specs

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        """The value for `Request.tools`."""
        return tuple(self._specs.values())

    @property
    def notes(self) -> tuple[Note, ...]:
        """The value for `EndpointCall.notes`: what was left out."""
        return (Note("left out", ", ".join(self._left_out)),) if self._left_out else ()

    def add(self, source: JsonObject, name: str, description: str, parameters: dict[str, Any] | None) -> None:
        """Offer a function to the model. `source` is the object that defines it, for errors."""
        if not name or name in self._specs:
            raise source.error("name", "must be neither empty nor the name of an earlier tool.")
        self._specs[name] = ToolSpec(name, description, parameters or {"type": "object", "properties": {}})

    def leave_out(self, kind: str) -> None:
        """Record a type of tool that no route has."""
        if kind not in self._left_out:
            self._left_out.append(kind)

    def find(self, source: JsonObject, name: str) -> str:
        """Return `name`, or raise if no such tool is offered. `source` is the object that names it."""
        if name not in self._specs:
            unrun = f" No route can run {', '.join(self._left_out)}." if self._left_out else ""
            raise source.error("name", f"must be the name of one of `tools`.{unrun}")
        return name

    def keep_only(self, names: Iterable[str]) -> None:
        """Withdraw all other tools."""
        self._specs = {name: self._specs[name] for name in names}

    def choice(self, body: JsonObject, mode: Any, name: str = "", *, parallel: bool = True) -> ToolChoice:
        """The value for `Request.tool_choice`. Raises if the request depends on a tool that was left out.

        It does when it has no other tool: the model would answer from memory as if it had searched.
        """
        if mode not in ("auto", "none", "required"):
            raise body.error("tool_choice", "must be auto, none, required or an object that names tools.")
        if mode != "none" and self._left_out and not self._specs:
            reason = f"holds only {', '.join(self._left_out)}, which no route can run. Offer a function."
            raise body.error("tools", reason, "unsupported_parameter")
        if mode == "required" and not self._specs:
            raise body.error("tool_choice", "requires a call, but no tool is offered.")
        return ToolChoice(mode, name, parallel)
