"""Chunks as JSON, in DeepSeek Harness's spelling. `ask --format ndjson` prints the same."""

from typing import Any

from harness.llm.chunks import (
    BlockEnd,
    BlockStart,
    Chunk,
    Finish,
    ReasoningDelta,
    TextDelta,
    ToolCallDelta,
    Usage,
)
from harness.llm.errors import RouteError
from harness.llm.request import Reasoning, Text, ToolCall


def chunk_json(chunk: Chunk) -> dict[str, Any]:
    match chunk:
        case TextDelta(index, text):
            return {"type": "text-delta", "index": index, "text": text}
        case ReasoningDelta(index, text):
            return {"type": "reasoning-delta", "index": index, "text": text}
        case BlockStart(index, kind):
            return {"type": "block-start", "index": index, "blockType": kind}
        case ToolCallDelta(index, call_id, name, arguments):
            delta = {"type": "tool-call-delta", "index": index, "id": call_id, "argumentsDelta": arguments}
            return {**delta, "name": name} if name else delta
        case BlockEnd(index, block):
            return {"type": "block-end", "index": index, "block": _block_json(block)}
        case Usage():
            return {"type": "usage", "usage": usage_json(chunk)}
        case Finish(finish, error):
            failure = {"failure": error_json(error, "providerRetryAfterMs")} if error else {}
            return {"type": "finish", "reason": {"kind": finish, **failure}}


def usage_json(usage: Usage) -> dict[str, int]:
    return {
        "inputTokens": usage.input_tokens,
        "outputTokens": usage.output_tokens,
        "reasoningTokens": usage.reasoning_tokens,
        "cacheReadTokens": usage.cache_read_tokens,
    }


def error_json(error: RouteError, retry_key: str = "retryAfterMs") -> dict[str, Any]:
    retry = {} if error.retry_after_ms is None else {retry_key: error.retry_after_ms}
    return {"code": error.code.value, "message": error.message, **retry}


def _block_json(block: Text | Reasoning | ToolCall) -> dict[str, Any]:
    if isinstance(block, Reasoning):
        return {"type": "reasoning", "text": block.text}
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    return {"type": "tool-call", "id": block.id, "name": block.name, "arguments": block.arguments}
