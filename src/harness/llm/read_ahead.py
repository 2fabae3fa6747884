"""A model call that runs as a task of its own, for a front end that serves many at once."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace

from harness.errors import describe
from harness.llm.chunks import BlockStart, Chunk, Finish, Usage
from harness.llm.errors import ErrorCode, RouteError

log = logging.getLogger(__name__)


class ReadAhead:
    """Reads a stream ahead of its client, so that a slow reader holds no model and gets larger writes.

    However the call ends, its last chunk is a `Finish`.
    """

    def __init__(self, chunks: AsyncGenerator[Chunk, None]) -> None:
        self.finish: Finish | None = None
        self._chunks: list[Chunk] = []
        self._arrived = asyncio.Event()
        self._reason = ""
        self._task = asyncio.create_task(self._read(chunks))
        self._task.add_done_callback(self._ended)

    async def take(self, timeout: float | None = None) -> list[Chunk]:
        """All that has arrived since the last time. Waits for something, but only for `timeout` seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._arrived.wait()
        self._arrived.clear()
        chunks, self._chunks = self._chunks, []
        return chunks

    def abort(self, reason: str) -> None:
        """Stop the call. Its `Finish` is then an `ABORTED` with this reason."""
        # A second cancellation would cut short the route's own clean-up.
        if not self._reason:
            self._reason = reason
            self._task.cancel()

    async def aclose(self) -> None:
        """Stop the call, and wait until its route has cleaned up."""
        self.abort("the client has gone")
        if not self._task.done():
            await asyncio.wait([self._task])

    async def _read(self, chunks: AsyncGenerator[Chunk, None]) -> None:
        has_begun = False
        async with aclosing(chunks):
            async for chunk in chunks:
                self._add(chunk)
                if not has_begun and not isinstance(chunk, BlockStart | Finish):
                    has_begun = True
                    await asyncio.sleep(0)  # The first token goes out before a backlog behind it is read.

    def _add(self, chunk: Chunk) -> None:
        if isinstance(chunk, Finish):
            self.finish = chunk
            if chunk.error:
                chunk.error.__traceback__ = None  # a cycle of the route's frames, which hold the request
        self._chunks.append(_as_conversation_size(chunk) if isinstance(chunk, Usage) else chunk)
        self._arrived.set()

    def _ended(self, task: "asyncio.Task[None]") -> None:
        failure = RouteError(ErrorCode.ABORTED, self._reason or "the route cancelled the call")
        try:
            task.result()  # This also makes a cancelled task let go of its frames, which hold the request.
        except asyncio.CancelledError:
            pass
        except Exception as error:
            log.debug("a call failed", exc_info=True)
            failure = RouteError(ErrorCode.UNKNOWN, describe(error))
        if not self.finish:
            self._add(Finish.failed(failure))


def _as_conversation_size(usage: Usage) -> Usage:
    """Make the counts add up to the conversation's size, where the route knows it.

    Clients compact their history by that sum. A route may have read the history several times for one
    call, or may hold it against its limit as more tokens than the provider counted.
    """
    if not usage.context_tokens:
        return usage
    prompt = max(usage.context_tokens - usage.output_tokens, 0)
    cached = min(usage.cache_read_tokens, max(prompt - usage.input_tokens, 0))
    return replace(usage, input_tokens=prompt - cached, cache_read_tokens=cached)
