"""The kinds of tool in the Responses API, each shown to the model as a plain function. No I/O."""

import json
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from harness import HttpError, JsonObject, OfferedTools, ToolCall, ToolChoice

_TOOL_SEARCH = "tool_search"
#: The most that providers take.
_MAX_NAME_LENGTH = 64
_CUSTOM_PARAMETERS = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as plain text."}},
    "required": ["input"],
    "additionalProperties": False,
}


class _Origin(NamedTuple):
    """What the client calls a tool."""

    kind: str
    name: str
    namespace: str = ""


class Toolbox:
    """The tools of one request, and the way back from a model's call to the item that the client expects."""

    def __init__(self) -> None:
        self.offered = OfferedTools()
        self._origins: dict[str, _Origin] = {}

    def add(self, tools: Iterable[JsonObject], namespace: str = "", preface: str = "") -> list[str]:
        """Offer these tools, and return the model's names for them. One that is known already stays."""
        names: list[str] = []
        for tool in tools:
            kind = tool.need("type", str)
            if kind == "namespace" and not namespace:
                name, about = tool.need("name", str), tool.get("description", str)
                preface_of_group = f"About the tools of {name}: {about}\n\n" if about else ""
                names += self.add(tool.children("tools"), name, preface_of_group)
            elif kind in ("function", "custom"):
                # The model needs a namespace's description only once.
                origin = _Origin(kind, tool.need("name", str), namespace)
                names.append(self._add(tool, origin, "" if names else preface))
            elif kind == _TOOL_SEARCH and tool.get("execution", str) == "client":
                names.append(self._add(tool, _Origin(kind, kind), ""))
            else:
                self.offered.leave_out(kind)
        return names

    def choice(self, body: JsonObject) -> ToolChoice:
        mode, only = body.values.get("tool_choice") or "auto", ""
        if isinstance(mode, dict):
            choice = body.child("tool_choice")
            if choice.need("type", str) == "allowed_tools":
                mode = choice.need("mode", str)
                allowed = [name for tool in choice.children("tools") for name in self._named_by(tool)]
                self.offered.keep_only(allowed)
            elif len(names := self._named_by(choice)) == 1:
                mode, only = "required", names[0]
            else:
                raise choice.error("type", "must name one function or custom tool. No route can run others.")
        return self.offered.choice(
            body, mode, only, parallel=body.get("parallel_tool_calls", bool) is not False
        )

    def is_function(self, name: str) -> bool:
        """Whether a call's arguments go to the client as the model writes them."""
        return name not in self._origins or self._origins[name].kind == "function"

    def item_of(self, call: ToolCall) -> dict[str, Any]:
        """The output item for a model's call, without its id."""
        kind, name, namespace = self._origins.get(call.name) or _Origin("function", call.name)
        if kind == _TOOL_SEARCH:
            item = {"type": "tool_search_call", "execution": "client", "arguments": _parsed(call)}
            return {**item, "call_id": call.id}
        named = {"call_id": call.id, "name": name, **({"namespace": namespace} if namespace else {})}
        if kind == "function":
            return {"type": "function_call", **named, "arguments": call.arguments or "{}"}
        text = _parsed(call).get("input")
        return {
            "type": "custom_tool_call",
            **named,
            "input": text if isinstance(text, str) else call.arguments,
        }

    def _add(self, tool: JsonObject, origin: _Origin, preface: str) -> str:
        name = _flat_name(origin.name, origin.namespace)
        if self._origins.get(name) != origin:
            description = preface + (tool.get("description", str) or "")
            if origin.kind == "custom":
                self.offered.add(tool, name, description + _grammar(tool), _CUSTOM_PARAMETERS)
            else:
                self.offered.add(tool, name, description, tool.get("parameters", dict))
            self._origins[name] = origin
        return name

    def _named_by(self, reference: JsonObject) -> list[str]:
        """The model's names for what an entry of `tool_choice` refers to."""
        kind = reference.need("type", str)
        if kind in ("function", "custom"):
            name = _flat_name(reference.need("name", str), reference.get("namespace", str) or "")
            return [self.offered.find(reference, name)]
        if kind == "namespace":
            namespace = reference.need("name", str)
            return [name for name, origin in self._origins.items() if origin.namespace == namespace]
        return [name for name, origin in self._origins.items() if origin.kind == kind]


def read_call(item: JsonObject) -> ToolCall:
    """A call in a client's history, as the model made it."""
    call_id, kind = item.need("call_id", str), item.need("type", str)
    if kind == "tool_search_call":
        return ToolCall(call_id, _TOOL_SEARCH, json.dumps(item.values.get("arguments"), ensure_ascii=False))
    name = _flat_name(item.need("name", str), item.get("namespace", str) or "")
    if kind == "custom_tool_call":
        return ToolCall(call_id, name, json.dumps({"input": item.need("input", str)}, ensure_ascii=False))
    return ToolCall(call_id, name, item.need("arguments", str))


def _flat_name(name: str, namespace: str) -> str:
    """One name for a tool and its namespace. `functions` is the namespace of tools that have none."""
    if namespace in ("", "functions"):
        return name
    flat = f"{namespace.rstrip('_')}__{name}"
    if len(flat) <= _MAX_NAME_LENGTH:
        return flat
    return f"t{zlib.crc32(flat.encode(errors='replace')):08x}_{flat[10 - _MAX_NAME_LENGTH :]}"


def _grammar(tool: JsonObject) -> str:
    wanted = tool.child("format", required=False)
    if wanted.get("type", str) != "grammar":
        return ""
    return (
        f"\n\n`input` must fit this {wanted.need('syntax', str)} grammar:\n{wanted.need('definition', str)}"
    )


def _parsed(call: ToolCall) -> dict[str, Any]:
    with suppress(HttpError):
        return JsonObject.parse(call.arguments).values
    return {}
