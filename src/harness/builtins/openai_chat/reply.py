"""Chunks as a Chat Completion, whole or as server-sent events. No I/O.

All JSON is ASCII, so that half of a split emoji is still valid on the wire.
"""

import json
import os
import time
from typing import Any

from harness.builtins.gateway.errors import ApiError
from harness.llm.answer import Answer
from harness.llm.chunks import Chunk, Finish, TextDelta, ToolCallDelta, Usage
from harness.llm.route import Model, Route

KEEP_ALIVE = ": keep-alive\n\n"
_REASONS = {"stop": "stop", "tool-calls": "tool_calls", "max-tokens": "length"}

to_json = json.JSONEncoder(separators=(",", ":")).encode


def model_json(route: Route, model: Model) -> dict[str, Any]:
    entry = {"id": f"{route.name}/{model.id}", "object": "model", "created": 0, "owned_by": route.name}
    window = model.compact_within or model.context_window
    return {**entry, "name": model.label, **({"context_length": window} if window else {})}


def completion_json(answer: Answer, model: str) -> dict[str, Any]:
    calls = [_call_json(call.id, call.name, call.arguments) for call in answer.tool_calls]
    message = {"role": "assistant", "content": answer.text, "refusal": None}
    with_calls = {"content": answer.text or None, "tool_calls": calls} if calls else {}
    reason = _REASONS[answer.finish.kind]
    choice = {"index": 0, "message": {**message, **with_calls}, "logprobs": None, "finish_reason": reason}
    return {**_heading("chat.completion", model), "choices": [choice], "usage": _usage_json(answer.usage)}


class EventWriter:
    """One streamed completion."""

    def __init__(self, model: str, *, include_usage: bool) -> None:
        self._heading = _heading("chat.completion.chunk", model)
        self._include_usage = include_usage
        self._usage = Usage()
        #: OpenAI numbers the tool calls alone, where a route numbers all blocks.
        self._calls: dict[int, int] = {}
        # The part that every event repeats is encoded once.
        heading = {**self._heading, "usage": None} if include_usage else self._heading
        self._prefix = f'data: {to_json(heading)[:-1]},"choices":[{{"index":0,"delta":'

    def opening(self) -> str:
        return self._event('{"role":"assistant","content":""}')

    def events(self, chunk: Chunk) -> str:
        """What the client is sent for this chunk, which may be nothing."""
        if isinstance(chunk, TextDelta):
            return self._event(f'{{"content":{to_json(chunk.text)}}}')
        if isinstance(chunk, ToolCallDelta):
            return self._event(to_json({"tool_calls": [self._call_delta(chunk)]}))
        if isinstance(chunk, Usage):
            self._usage = chunk
        return self._ending(chunk) if isinstance(chunk, Finish) else ""

    def _call_delta(self, delta: ToolCallDelta) -> dict[str, Any]:
        # Clients join every string of a call's deltas, so its id and name are sent once.
        if delta.index in self._calls:
            return {"index": self._calls[delta.index], "function": {"arguments": delta.arguments}}
        index = self._calls[delta.index] = len(self._calls)
        return {"index": index, **_call_json(delta.id, delta.name, delta.arguments)}

    def _ending(self, finish: Finish) -> str:
        if finish.error:
            # With neither a finish reason nor [DONE], no client can take this for a whole answer.
            return f"data: {to_json(ApiError.of(finish.error).body)}\n\n"
        events = self._event("{}", to_json(_REASONS[finish.kind]))
        if self._include_usage:
            totals = {**self._heading, "choices": [], "usage": _usage_json(self._usage)}
            events += f"data: {to_json(totals)}\n\n"
        return events + "data: [DONE]\n\n"

    def _event(self, delta: str, reason: str = "null") -> str:
        return f'{self._prefix}{delta},"finish_reason":{reason}}}]}}\n\n'


def _heading(kind: str, model: str) -> dict[str, Any]:
    return {
        "id": f"chatcmpl-{os.urandom(12).hex()}",
        "object": kind,
        "created": int(time.time()),
        "model": model,
    }


def _call_json(call_id: str, name: str, arguments: str) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _usage_json(usage: Usage) -> dict[str, Any]:
    # OpenAI counts cached tokens as part of the prompt; routes count them apart.
    prompt = usage.input_tokens + usage.cache_read_tokens
    return {
        "prompt_tokens": prompt,
        "completion_tokens": usage.output_tokens,
        "total_tokens": prompt + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
