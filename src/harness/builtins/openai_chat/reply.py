"""An answer as a Chat Completion, whole or as server-sent events. No I/O."""

import os
import time
from typing import Any

from harness import (
    Answer,
    BlockEnd,
    EventWriter,
    HttpError,
    Reasoning,
    ReasoningDelta,
    TextDelta,
    ToolCallDelta,
    Usage,
)

_REASONS = {"stop": "stop", "tool-calls": "tool_calls", "max-tokens": "length"}


def completion_json(answer: Answer, model: str) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": answer.text, "refusal": None}
    if calls := [_call_json(call.id, call.name, call.arguments) for call in answer.tool_calls]:
        message |= {"content": answer.text or None, "tool_calls": calls}
    if answer.reasoning:
        message["reasoning_content"] = answer.reasoning
    message |= _reasoning_details(answer)
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _REASONS[answer.finish.kind]}
    return {**_heading("chat.completion", model), "choices": [choice], "usage": _usage_json(answer.usage)}


class ChatEvents(EventWriter):
    """One streamed completion."""

    def __init__(self, *, include_usage: bool) -> None:
        self._include_usage = include_usage
        self._heading = _heading("chat.completion.chunk", "") | ({"usage": None} if include_usage else {})
        #: OpenAI numbers the tool calls alone, where a route numbers all blocks.
        self._calls: dict[int, int] = {}

    def start(self, model: str) -> str:
        self._heading["model"] = model
        return self._delta({"role": "assistant", "content": ""})

    def write(self, chunk: TextDelta | ReasoningDelta | ToolCallDelta | BlockEnd) -> str:
        if isinstance(chunk, TextDelta):
            return self._delta({"content": chunk.text})
        if isinstance(chunk, ReasoningDelta):
            return self._delta({"reasoning_content": chunk.text})
        if isinstance(chunk, ToolCallDelta):
            return self._delta({"tool_calls": [self._call_delta(chunk)]})
        return ""

    def finish(self, answer: Answer, model: str) -> str:
        self._heading["model"] = model
        events = self._delta(_reasoning_details(answer), _REASONS[answer.finish.kind])
        if self._include_usage:
            events += self.event({**self._heading, "choices": [], "usage": _usage_json(answer.usage)})
        return events + "data: [DONE]\n\n"

    def fail(self, error: HttpError) -> str:
        # With neither a finish reason nor [DONE], no client can take this for a whole answer.
        return self.event(error.body)

    def _call_delta(self, delta: ToolCallDelta) -> dict[str, Any]:
        # Clients join every string of a call's deltas, so its id and name are sent once.
        if delta.index in self._calls:
            return {"index": self._calls[delta.index], "function": {"arguments": delta.arguments}}
        index = self._calls[delta.index] = len(self._calls)
        return {"index": index, **_call_json(delta.id, delta.name, delta.arguments)}

    def _delta(self, delta: dict[str, Any], reason: str | None = None) -> str:
        return self.event(
            {**self._heading, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
        )


def _reasoning_details(answer: Answer) -> dict[str, Any]:
    """The reasoning's opaque data, in OpenRouter's field. pi returns an entry only if it has a call's id."""
    data = [block.data for block in answer.message.content if isinstance(block, Reasoning) and block.data]
    ids = [call.id for call in answer.tool_calls] + [None] * len(data)
    details = [
        {"type": "reasoning.encrypted", "index": index, "id": ids[index], "data": each}
        for index, each in enumerate(data)
    ]
    return {"reasoning_details": details} if details else {}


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
