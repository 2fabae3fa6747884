"""Keeps the host's promises about a stream, whatever a route or a middleware does.

Every block has a start, and says what its deltas said. One of text or reasoning is always closed. `Usage`
comes once, and exactly one `Finish` comes last. A stream that merely ends is a failure, because a client
would take it for an answer.
"""

import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Literal, get_args

from harness.errors import describe
from harness.llm.chunks import (
    BlockEnd,
    BlockStart,
    Chunk,
    Finish,
    FinishKind,
    ReasoningDelta,
    TextDelta,
    ToolCallDelta,
    Usage,
)
from harness.llm.errors import ErrorCode, RouteError
from harness.llm.request import Reasoning, Text, ToolCall

log = logging.getLogger(__name__)

_Kind = Literal["text", "reasoning", "tool-call"]
_FINISH_KINDS = get_args(FinishKind)
_DELTAS = (TextDelta, ReasoningDelta, ToolCallDelta)
_KINDS: dict[type, _Kind] = {
    TextDelta: "text",
    Text: "text",
    ReasoningDelta: "reasoning",
    Reasoning: "reasoning",
    ToolCallDelta: "tool-call",
    ToolCall: "tool-call",
}


class _OpenBlocks:
    """The blocks that have begun and not ended. Each method gives the chunks to pass on.

    Some front ends show the deltas and others the whole block, so the two must agree.
    """

    def __init__(self, *, is_middleware: bool) -> None:
        self.pieces: dict[int, list[str]] = {}
        self._kinds: dict[int, _Kind] = {}
        self._is_middleware = is_middleware

    def start(self, index: int, kind: _Kind) -> list[Chunk]:
        if index in self.pieces:
            return []
        self.pieces[index], self._kinds[index] = [], kind
        return [BlockStart(index, kind)]

    def edge(self, chunk: object) -> list[Chunk]:
        if isinstance(chunk, BlockStart):
            return self.start(chunk.index, chunk.kind)
        if isinstance(chunk, BlockEnd):
            return self._end(chunk.index, chunk.block)
        raise TypeError(f"it yielded a {type(chunk).__name__}, which is no chunk")

    def _end(self, index: int, block: Text | Reasoning | ToolCall) -> list[Chunk]:
        if type(block) not in _KINDS:
            raise TypeError(f"its BlockEnd holds a {type(block).__name__}, which is no block")
        chunks, pieces = self.start(index, _KINDS[type(block)]), self.pieces[index]
        if isinstance(block, ToolCall):
            if not pieces:
                chunks.append(ToolCallDelta(index, block.id, block.name, block.arguments))
            elif "".join(pieces) != block.arguments:
                raise ValueError("the deltas of a tool call and its BlockEnd give different arguments")
        elif pieces:
            block = replace(block, text="".join(pieces))
        elif block.text and self._is_middleware:
            # It may have dropped the deltas to hide this very text.
            raise ValueError("it ended a block whose text no delta gave. Yield a delta, even an empty one")
        elif block.text:
            chunks.append((TextDelta if isinstance(block, Text) else ReasoningDelta)(index, block.text))
        del self.pieces[index], self._kinds[index]
        return [*chunks, BlockEnd(index, block)]

    def end_all(self) -> list[Chunk]:
        """Half of a tool call stays open, since no client may run it."""
        empty: dict[str, Text | Reasoning] = {"text": Text(""), "reasoning": Reasoning("")}
        kinds = list(self._kinds.items())
        return [chunk for index, kind in kinds if kind in empty for chunk in self._end(index, empty[kind])]


async def guarded(
    start: Callable[[AsyncExitStack], Awaitable[AsyncIterator[Chunk]]],
    culprit: str,
    *,
    is_middleware: bool = False,
) -> AsyncGenerator[Chunk, None]:
    """The stream that `start` gives, made well-formed. An error's message blames `culprit`.

    The stream is closed before its `Finish` is passed on, so that a route is ready before the client can ask
    again. A middleware's is first left to run out, so that code after its last `yield` runs.
    """
    blocks = _OpenBlocks(is_middleware=is_middleware)
    usage: Usage | None = None
    finish: Finish | None = None
    try:
        async with AsyncExitStack() as cleanup:
            chunks = await start(cleanup)
            if isinstance(chunks, AsyncGenerator):
                cleanup.push_async_callback(chunks.aclose)
            async for chunk in chunks:
                if isinstance(chunk, _DELTAS):
                    piece = chunk.arguments if isinstance(chunk, ToolCallDelta) else chunk.text
                    if not isinstance(piece, str):
                        raise TypeError(f"its {type(chunk).__name__} holds a {type(piece).__name__}")
                    if chunk.index not in blocks.pieces:
                        yield blocks.start(chunk.index, _KINDS[type(chunk)])[0]
                    blocks.pieces[chunk.index].append(piece)
                    yield chunk
                elif isinstance(chunk, Usage):
                    usage = (usage or Usage()) + chunk  # The sum also refuses a count of None.
                elif isinstance(chunk, Finish):
                    finish = _checked(chunk)
                    if is_middleware and await anext(chunks, None) is not None:
                        raise ValueError("it went on after its Finish")
                    break
                else:
                    for edge in blocks.edge(chunk):
                        yield edge
    except RouteError as error:
        finish = Finish.failed(error)
    except (Exception, SystemExit) as error:
        log.debug("%s failed", culprit, exc_info=True)
        finish = Finish.failed(RouteError(ErrorCode.UNKNOWN, f"{culprit} failed: {describe(error)}"))
    for end in blocks.end_all():
        yield end
    if usage:
        yield usage
    yield finish or Finish.failed(RouteError(ErrorCode.UNKNOWN, f"{culprit} ended without finishing"))


def _checked(finish: Finish) -> Finish:
    """Some front ends go by a `Finish`'s kind and others by its error, so these must agree too."""
    if finish.kind not in _FINISH_KINDS:
        raise ValueError(f"the kind of a Finish is one of {', '.join(_FINISH_KINDS)}, not {finish.kind!r}")
    if isinstance(finish.error, RouteError) != (finish.kind in ("error", "aborted")):
        raise ValueError("a failed Finish, and no other, holds a RouteError. Use `Finish.failed(error)`")
    return finish
