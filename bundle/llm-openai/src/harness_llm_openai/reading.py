"""The events of a chat completion as the host's chunks. No I/O."""

import json
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness import (
    BlockWriter,
    Chunk,
    ErrorCode,
    Finish,
    Request,
    RouteError,
    ToolCall,
    Usage,
    schema_violation,
)
from harness_llm_openai.reasoning import FIELDS, ReasoningData, signed_id
from harness_llm_openai.text import PairJoiner, ThinkSplitter, bare_json, whole_characters

_CUT_SHORT = ("length", "model_length", "max_tokens")


@dataclass
class _Call:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: object = None

    def is_followed_by(self, call_id: str, name: str | None, arguments: object) -> bool:
        """Whether a piece with this call's index starts another: Gemini gives none, and Ollama repeats it."""
        if not (self.name and name):
            return False
        if call_id:
            return call_id != self.id
        # Without an id, the name may be only repeated on each piece of one call.
        return name != self.name or not arguments or _is_whole("".join(self.arguments))


class AnswerReader:
    """Reads one answer. Text passes at once. Calls wait for the end, as servers interleave their pieces."""

    def __init__(self, request: Request, model: str, server: str) -> None:
        self._request = request
        self._model = model
        self._server = server
        self._blocks = BlockWriter()
        self._data = ReasoningData(server)
        self._tags = ThinkSplitter()
        self._text_pairs, self._thought_pairs = PairJoiner(), PairJoiner()
        self._text: list[str] = []
        #: A schema's answer is held back for `bare_json`, unless it opens as JSON. Else None.
        self._held: list[str] | None = None if request.schema is None else []
        self._opening = ""
        self._refusal = ""
        self._calls: list[_Call] = []
        self._latest: dict[int | None, _Call] = {}
        self._usage: Mapping[str, Any] = {}
        self._reason = ""
        self._from_ollama = False

    def read(self, event: Mapping[str, Any]) -> Iterator[Chunk]:
        # Some servers repeat a running total on every event.
        self._usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or self._usage
        self._model = event.get("model") or self._model
        self._from_ollama |= event.get("system_fingerprint") == "fp_ollama"
        choice = (event.get("choices") or [{}])[0]
        self._reason = choice.get("finish_reason") or self._reason
        delta = choice.get("delta")
        if delta is None and (
            delta := choice.get("message")
        ):  # a whole answer, from a server that cannot stream
            self._reason = self._reason or "stop"
        if not delta:
            return
        self._refusal += delta.get("refusal") or ""
        self._data.add_details(delta.get("reasoning_details") or ())
        for name in FIELDS:
            if thought := delta.get(name):
                self._data.field = name
                yield from self._think(thought)
                break  # vLLM gives the same text in both.
        for piece in delta.get("tool_calls") or ():
            self._add_to_call(piece)
        if content := delta.get("content"):
            yield from self._content(content)

    def end(self, *, done: bool) -> Iterator[Chunk]:
        """The rest of the answer. `done` says that the server marked the end of its stream."""
        if done and self._usage:
            self._reason = self._reason or "stop"
        cut = self._reason in _CUT_SHORT
        yield from self._answer(self._tags.end(cut_short=cut or not self._reason))
        if self._held:
            yield from self._write(bare_json("".join(self._held)))
        # A signature that follows the text is needed only with calls, and no client expects it last.
        if self._calls or not self._text:
            yield from self._blocks.reasoning("", self._data.take())
        yield from self._blocks.close()
        error = self._failure()
        if not error and not cut:
            yield from self._tool_calls()
        if self._usage:
            yield _usage(self._usage)
        if error:
            yield Finish.failed(error, self._model)
        else:
            # Gemini says `stop` after tool calls too.
            yield Finish("max-tokens" if cut else "tool-calls" if self._calls else "stop", model=self._model)

    def _content(self, content: Any) -> Iterator[Chunk]:
        if isinstance(content, str):
            thought, text = self._tags.feed(self._text_pairs.feed(content))
            if thought:
                yield from self._think(thought)
            yield from self._answer(text)
            return
        for part in content if isinstance(content, list) else [content]:  # Mistral, Databricks
            if thoughts := part.get("thinking") or part.get("summary"):
                texts = thoughts if isinstance(thoughts, str) else (each.get("text", "") for each in thoughts)
                yield from self._think("".join(texts))
            elif isinstance(part.get("text"), str):
                yield from self._content(part["text"])

    def _think(self, piece: str) -> list[Chunk]:
        return self._blocks.reasoning(self._thought_pairs.feed(piece))

    def _answer(self, piece: str) -> list[Chunk]:
        if self._held is not None:
            self._held.append(piece)
            self._opening = self._opening or piece.lstrip()[:1]
            if self._opening not in ("{", "["):
                return []
            piece, self._held = "".join(self._held), None
        return self._write(piece)

    def _write(self, text: str) -> list[Chunk]:
        if not text:
            return []
        data = [] if self._text else self._blocks.reasoning("", self._data.take())
        self._text.append(text)
        return data + self._blocks.text(text)

    def _tool_calls(self) -> Iterator[Chunk]:
        # Some servers number each turn's calls afresh, or give them all one id.
        taken = {call.id for message in self._request.messages for call in message.tool_calls}
        for call in self._calls:
            call_id = call.id if call.id and call.id not in taken else f"call_{uuid.uuid4().hex}"
            taken.add(call_id)
            arguments = whole_characters("".join(call.arguments))
            signed = signed_id(call_id, call.extra, self._server)
            yield from self._blocks.tool_call(
                ToolCall(signed, call.name, arguments if arguments.strip() else "{}")
            )

    def _add_to_call(self, piece: Mapping[str, Any]) -> None:
        function = piece.get("function") or {}
        call = self._latest.get(piece.get("index"))
        call_id = str(piece.get("id") or "")
        arguments = function.get("arguments") or ""
        if call is None or call.is_followed_by(call_id, function.get("name"), arguments):
            call = self._latest[piece.get("index")] = _Call(call_id)
            self._calls.append(call)
        call.name = call.name or function.get("name") or ""
        call.arguments.append(
            arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        )
        call.extra = piece.get("extra_content") or call.extra

    def _failure(self) -> RouteError | None:
        text = "".join(self._text)
        if not self._reason:
            return RouteError(ErrorCode.TRANSPORT, "the server's stream ended before the answer did.")
        if self._from_ollama and 0 < (read := self._usage.get("prompt_tokens") or 0) < _words(self._request):
            cut = f"Ollama cut the prompt to {read} tokens, so the answer is not to all of it."
            advice = "Shorten it, or start Ollama with a larger OLLAMA_CONTEXT_LENGTH."
            return RouteError(ErrorCode.CONTEXT_WINDOW_EXCEEDED, f"{cut} {advice}")
        if self._refusal or self._reason == "content_filter":
            return RouteError(ErrorCode.INVALID_REQUEST, f"refused: {self._refusal or 'content filter'}")
        if self._reason in ("error", "insufficient_system_resource"):
            return RouteError(ErrorCode.SERVER, f"the server gave up on the answer ({self._reason}).")
        if not all(call.name for call in self._calls) and self._reason not in _CUT_SHORT:
            return RouteError(ErrorCode.SERVER, "the server sent a tool call without a name.")
        if self._reason in _CUT_SHORT or self._calls:
            return None
        if not text.strip():
            return RouteError(ErrorCode.EMPTY_RESPONSE, f"{self._model} answered with nothing. Try again.")
        if self._request.tools and self._request.tool_choice.mode == "required":
            return RouteError(ErrorCode.UNKNOWN, f"{self._model} had to call a tool, but did not.")
        if self._request.schema is not None and (problem := _misfit(self._request.schema, text)):
            return RouteError(ErrorCode.UNKNOWN, f"the answer does not fit the schema: {problem}")
        return None


def _is_whole(arguments: str) -> bool:
    try:
        json.loads(arguments)
    except (ValueError, RecursionError):
        return False
    return True


def _words(request: Request) -> int:
    """The fewest tokens that a whole prompt has. Ollama cuts a long one, and only its count shows that.

    Earlier answers do not count, since a chat template may drop their thinking.
    """
    texts = (request.system, *(message.text for message in request.messages if message.role != "assistant"))
    # Chinese has no spaces, and a token of it averages under two characters.
    return sum(max(len(text.split()), len(re.findall(r"[\u4e00-\u9fff]", text)) // 3) for text in texts)


def _misfit(schema: Mapping[str, Any], text: str) -> str | None:
    try:
        return schema_violation(schema, json.loads(text))
    except (ValueError, RecursionError) as error:
        return f"it is not JSON ({error})"


def _usage(usage: Mapping[str, Any]) -> Usage:
    prompt, completion = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    cached = cached or usage.get("prompt_cache_hit_tokens") or 0
    reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    # Gemini counts its thinking in the total alone.
    unlisted = max(0, (usage.get("total_tokens") or 0) - prompt - completion)
    output = max(completion + unlisted, reasoning)
    return Usage(max(prompt - cached, 0), output, reasoning or unlisted, cached)
