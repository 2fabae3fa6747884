"""An answer as an OpenAI response, whole or as server-sent events. No I/O."""

import itertools
import os
import time
from collections.abc import Callable
from typing import Any

from harness import (
    Answer,
    Block,
    BlockEnd,
    EventWriter,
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
from harness.builtins.openai_responses.store import item_id
from harness.builtins.openai_responses.tools import Toolbox

Json = dict[str, Any]

#: The request's fields that a response repeats, with their defaults.
_ECHOED: Json = {
    "instructions": None,
    "max_output_tokens": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "reasoning": None,
    "store": True,
    "temperature": None,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
}
_ID_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "custom_tool_call": "ctc",
    "tool_search_call": "tsc",
}


def error_json(error: HttpError) -> Json:
    body = error.body
    if error.code == "insufficient_quota" and error.retry_after_ms is not None:
        # Codex shows its own words for a spent quota, and with these fields the time of the reset.
        resets_at = int(time.time() + error.retry_after_ms / 1000)
        body["error"] |= {"type": "usage_limit_reached", "resets_at": resets_at}
    return body


class ResponseWriter(EventWriter):
    """Writes one reply, and gives the finished response to `keep`."""

    def __init__(self, body: JsonObject, toolbox: Toolbox, keep: Callable[[Json], None] | None) -> None:
        self._toolbox = toolbox
        self._keep = keep
        self._id = f"resp_{os.urandom(16).hex()}"
        self._output: list[Json] = []
        self._sequence = itertools.count()
        #: The `item_id` and `output_index` of the item that is being streamed. Empty between items.
        self._place: Json = {}
        given = {key: value for key in _ECHOED if (value := body.values.get(key)) is not None}
        heading = {"id": self._id, "object": "response", "created_at": int(time.time()), "model": ""}
        progress = {"status": "in_progress", "error": None, "incomplete_details": None, "usage": None}
        self._response = {**heading, **progress, "output": self._output, **_ECHOED, **given}

    def whole(self, answer: Answer, model: str) -> Json:
        for block in answer.message.content:
            if block != Text(""):
                self._output.append(self._item(block))
        return self._complete(answer, model)

    def start(self, model: str) -> str:
        self._response["model"] = model
        return self._event("created", response=self._response)

    def write(self, chunk: TextDelta | ReasoningDelta | ToolCallDelta | BlockEnd) -> str:
        match chunk:
            case TextDelta():
                opening = "" if self._place else self._open_text()
                return opening + self._about_item(
                    "output_text.delta", content_index=0, delta=chunk.text, logprobs=[]
                )
            case ReasoningDelta():
                opening = "" if self._place else self._open_reasoning()
                return opening + self._about_item(
                    "reasoning_summary_text.delta", summary_index=0, delta=chunk.text
                )
            case ToolCallDelta():
                if not self._place and not (chunk.name and self._toolbox.is_function(chunk.name)):
                    return ""  # Its input can be unwrapped only once it is whole.
                opening = "" if self._place else self._open(ToolCall(chunk.id, chunk.name, ""), arguments="")
                return opening + self._about_item("function_call_arguments.delta", delta=chunk.arguments)
        return self._close(chunk.block) if self._place or chunk.block != Text("") else ""

    def finish(self, answer: Answer, model: str) -> str:
        response = self._complete(answer, model)
        return self._event(response["status"], response=response)

    def fail(self, error: HttpError) -> str:
        # Codex compacts or stops on the first two codes, stops on `invalid_prompt`, and repeats all others.
        code = error.code
        if code not in ("context_length_exceeded", "insufficient_quota", "rate_limit_exceeded"):
            code = "server_error" if error.retryable else "invalid_prompt"
        failure = {"status": "failed", "error": {"code": code, "message": error.message}}
        return self._event("failed", response=self._response | failure)

    def keep_alive(self) -> str:
        """Codex counts only events as signs of life, and no comments."""
        return self._event("in_progress", response=self._response)

    def _complete(self, answer: Answer, model: str) -> Json:
        self._response |= {"status": "completed", "model": model, "usage": _usage(answer.usage)}
        if answer.finish.kind == "max-tokens":
            self._response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
            for last in self._output[-1:]:
                last["status"] = "incomplete"
        if self._keep:
            self._keep(self._response)
        return self._response

    def _item(self, block: Block) -> Json:
        """The next item of the output, finished."""
        item: Json
        if isinstance(block, ToolCall):
            item = self._toolbox.item_of(block)
        elif isinstance(block, Reasoning):
            item = {"type": "reasoning", "summary": [_summary_part(block.text)] if block.text else []}
            item |= {"encrypted_content": block.data} if block.data else {}
        else:
            assert isinstance(block, Text)
            item = {"type": "message", "role": "assistant", "content": [_text_part(block.text)]}
        identity = item_id(_ID_PREFIXES[item["type"]], self._id, len(self._output))
        return {"id": identity, **item, "status": "completed"}

    def _open(self, block: Block, **emptied: object) -> str:
        item = {**self._item(block), **emptied, "status": "in_progress"}
        self._place = {"item_id": item["id"], "output_index": len(self._output)}
        return self._event("output_item.added", output_index=len(self._output), item=item)

    def _open_text(self) -> str:
        opening = self._open(Text(""), content=[])
        return opening + self._about_item("content_part.added", content_index=0, part=_text_part(""))

    def _open_reasoning(self) -> str:
        opening = self._open(Reasoning(""))
        return opening + self._about_item(
            "reasoning_summary_part.added", summary_index=0, part=_summary_part("")
        )

    def _close(self, block: Block) -> str:
        item = self._item(block)
        events = [] if self._place else [self._open(block, **({"input": ""} if "input" in item else {}))]
        for part in item.get("content", ()):
            events.append(
                self._about_item("output_text.done", content_index=0, text=part["text"], logprobs=[])
            )
            events.append(self._about_item("content_part.done", content_index=0, part=part))
        for part in item.get("summary", ()):
            events.append(self._about_item("reasoning_summary_text.done", summary_index=0, text=part["text"]))
            events.append(self._about_item("reasoning_summary_part.done", summary_index=0, part=part))
        if item["type"] == "function_call":
            events.append(self._about_item("function_call_arguments.done", arguments=item["arguments"]))
        elif item["type"] == "custom_tool_call":
            events.append(self._about_item("custom_tool_call_input.delta", delta=item["input"]))
            events.append(self._about_item("custom_tool_call_input.done", input=item["input"]))
        events.append(self._event("output_item.done", output_index=len(self._output), item=item))
        self._output.append(item)
        self._place = {}
        return "".join(events)

    def _about_item(self, kind: str, **fields: object) -> str:
        return self._event(kind, **self._place, **fields)

    def _event(self, kind: str, **fields: object) -> str:
        name = f"response.{kind}"
        return self.event({"type": name, "sequence_number": next(self._sequence), **fields}, name)


def _text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _summary_part(text: str) -> Json:
    return {"type": "summary_text", "text": text}


def _usage(usage: Usage) -> Json:
    # OpenAI counts cached tokens as part of the input; routes count them apart.
    prompt = usage.input_tokens + usage.cache_read_tokens
    return {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": prompt + usage.output_tokens,
    }
