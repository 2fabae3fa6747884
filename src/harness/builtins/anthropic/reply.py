"""An answer as an Anthropic message, whole or as server-sent events. No I/O."""

import json
import os
from typing import Any

from harness import (
    Answer,
    Block,
    BlockEnd,
    EventWriter,
    Finish,
    HttpError,
    JsonObject,
    Reasoning,
    ReasoningDelta,
    Text,
    TextDelta,
    ToolCall,
    ToolCallDelta,
    Usage,
)

_REASONS = {"stop": "end_turn", "tool-calls": "tool_use", "max-tokens": "max_tokens"}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    504: "timeout_error",
}
_THINKING = {"type": "thinking", "thinking": "", "signature": ""}


def error_json(error: HttpError) -> dict[str, Any]:
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
    # Anthropic's clients know an overflow by these words, and then compact their history.
    prefix = "prompt is too long: " if error.code == "context_length_exceeded" else ""
    details = {"error_code": error.code}
    return {"type": "error", "error": {"type": kind, "message": prefix + error.message, "details": details}}


class MessageWriter(EventWriter):
    """Writes one reply. A thinking block's signature is the reasoning's opaque data."""

    def __init__(self, *, show_thinking: bool) -> None:
        self._show_thinking = show_thinking
        self._index = 0
        self._is_open = False

    def whole(self, answer: Answer, model: str) -> dict[str, Any]:
        content = [found for block in answer.message.content if (found := self._block(block, answer.finish))]
        return _message(model, content, answer.usage) | _stop(answer.finish)

    def start(self, model: str) -> str:
        return self._event("message_start", message=_message(model, [], Usage()))

    def write(self, chunk: TextDelta | ReasoningDelta | ToolCallDelta | BlockEnd) -> str:
        match chunk:
            case TextDelta():
                return self._delta({"type": "text", "text": ""}, {"type": "text_delta", "text": chunk.text})
            case ToolCallDelta():
                block = {"type": "tool_use", "id": chunk.id, "name": chunk.name, "input": {}}
                return self._delta(block, {"type": "input_json_delta", "partial_json": chunk.arguments})
            case ReasoningDelta() if self._show_thinking:
                return self._delta(_THINKING, {"type": "thinking_delta", "thinking": chunk.text})
            case BlockEnd(block=Reasoning(data=data)) if data and self._show_thinking:
                return self._delta(_THINKING, {"type": "signature_delta", "signature": data}) + self._close()
            case BlockEnd():
                return self._close()
        return ""

    def finish(self, answer: Answer, model: str) -> str:
        for call in answer.tool_calls:
            # The SDKs parse a streamed input leniently, and would run what they can read of a broken one.
            _input_of(call, answer.finish)
        ending = self._event("message_delta", delta=_stop(answer.finish), usage=_usage(answer.usage))
        return self._close() + ending + self._event("message_stop")

    def fail(self, error: HttpError) -> str:
        body = error_json(error)
        if error.retryable and error.status >= 500:
            body["error"]["type"] = "overloaded_error"  # the one that Claude Code repeats as a stream
        return self.event(body, "error")

    def keep_alive(self) -> str:
        return self._event("ping")

    def _block(self, block: Block, finish: Finish) -> dict[str, Any] | None:
        if isinstance(block, Text) and block.text:
            return {"type": "text", "text": block.text}
        if isinstance(block, Reasoning) and self._show_thinking:
            return {"type": "thinking", "thinking": block.text, "signature": block.data}
        if isinstance(block, ToolCall) and (arguments := _input_of(block, finish)) is not None:
            return {"type": "tool_use", "id": block.id, "name": block.name, "input": arguments}
        return None

    def _delta(self, empty_block: dict[str, Any], delta: dict[str, Any]) -> str:
        """The event for a delta, after the one that opens its block if it is the first."""
        event = self._event("content_block_delta", index=self._index, delta=delta)
        if self._is_open:
            return event
        self._is_open = True
        return self._event("content_block_start", index=self._index, content_block=empty_block) + event

    def _close(self) -> str:
        if not self._is_open:
            return ""
        event = self._event("content_block_stop", index=self._index)
        self._index, self._is_open = self._index + 1, False
        return event

    def _event(self, kind: str, **fields: object) -> str:
        return self.event({"type": kind, **fields}, kind)


def _input_of(call: ToolCall, finish: Finish) -> dict[str, Any] | None:
    """A call's arguments, or None where the limit on tokens cut them. Raises if they are otherwise broken."""
    try:
        return JsonObject.parse(call.arguments or "{}").values
    except HttpError:
        if finish.kind == "max-tokens":
            return None
        message = f"The model called {json.dumps(call.name)} with arguments that are no JSON object."
        raise HttpError(502, "server", message, retryable=True) from None


def _message(model: str, content: list[dict[str, Any]], usage: Usage) -> dict[str, Any]:
    return {
        "id": f"msg_{os.urandom(12).hex()}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _usage(usage),
    }


def _stop(finish: Finish) -> dict[str, Any]:
    reason = "stop_sequence" if finish.stop_sequence else _REASONS[finish.kind]
    return {"stop_reason": reason, "stop_sequence": finish.stop_sequence or None}


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "input_tokens": usage.input_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
    }
