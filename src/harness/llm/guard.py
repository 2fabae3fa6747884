"""Keeps the host's promises about a stream, whatever a route or a middleware does.

A block that was opened is closed, and says what its deltas said. `Usage` comes once, and exactly one
`Finish` comes last. A stream that merely ends is a failure, because a client would take it for an answer.
"""

import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace

from harness.errors import describe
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
from harness.llm.errors import ErrorCode, RouteError
from harness.llm.request import Reasoning, Text, ToolCall

log = logging.getLogger(__name__)


class _OpenBlocks:
    """The blocks of text and reasoning that have begun and not ended."""

    def __init__(self) -> None:
        self.pieces: dict[int, list[str]] = {}
        self.reasoning: set[int] = set()

    def end(self, chunk: BlockEnd) -> BlockEnd:
        """A middleware that edits the deltas need not edit the whole block too."""
        pieces = self.pieces.pop(chunk.index, None)
        if not pieces or isinstance(chunk.block, ToolCall):
            return chunk
        return BlockEnd(chunk.index, replace(chunk.block, text="".join(pieces)))

    def end_all(self) -> list[BlockEnd]:
        kinds = {index: Reasoning if index in self.reasoning else Text for index in self.pieces}
        return [self.end(BlockEnd(index, kind(""))) for index, kind in kinds.items()]


async def guarded(
    start: Callable[[AsyncExitStack], Awaitable[AsyncIterator[Chunk]]],
    culprit: str,
    *,
    to_the_end: bool = False,
) -> AsyncGenerator[Chunk, None]:
    """The stream that `start` gives, made well-formed. An error's message blames `culprit`.

    The stream is closed before its `Finish` is passed on, so that a route is ready before the client can ask
    again. With `to_the_end` it is first left to run out, so that code after its last `yield` runs.
    """
    blocks = _OpenBlocks()
    usage: Usage | None = None
    finish: Finish | None = None
    try:
        async with AsyncExitStack() as cleanup:
            chunks = await start(cleanup)
            if isinstance(chunks, AsyncGenerator):
                cleanup.push_async_callback(chunks.aclose)
            async for chunk in chunks:
                if isinstance(chunk, TextDelta):
                    blocks.pieces.setdefault(chunk.index, []).append(chunk.text)
                elif isinstance(chunk, ReasoningDelta):
                    blocks.pieces.setdefault(chunk.index, []).append(chunk.text)
                    blocks.reasoning.add(chunk.index)
                elif isinstance(chunk, BlockEnd):
                    chunk = blocks.end(chunk)
                elif isinstance(chunk, Usage):
                    usage = usage + chunk if usage else chunk
                    continue
                elif isinstance(chunk, Finish):
                    finish = chunk
                    if to_the_end and await anext(chunks, None) is not None:
                        raise ValueError("it went on after its Finish")
                    break
                elif not isinstance(chunk, BlockStart | ToolCallDelta):
                    raise TypeError(f"it yielded a {type(chunk).__name__}, which is no chunk")
                yield chunk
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
