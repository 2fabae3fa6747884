"""Carrying a call's chunks to its client, whole or as a stream, in any protocol."""

import time
from collections.abc import Callable, Iterator

from starlette.types import Send

from harness import (
    Answer,
    BlockEnd,
    Call,
    Chunk,
    EventWriter,
    Finish,
    HttpError,
    ReasoningDelta,
    Text,
    TextDelta,
    ToolCall,
    ToolCallDelta,
    Usage,
)

_Part = TextDelta | ReasoningDelta | ToolCallDelta | BlockEnd
_KEPT = (BlockEnd, Usage, Finish)


async def gather(call: Call) -> Answer:
    """The whole answer. Raises `HttpError` if the call fails."""
    chunks = await call.take()
    while not call.finish:
        chunks += await call.take()
    if call.finish.error:
        # Raising the call's own error would tie it to these frames, and keep the request until a collection.
        raise HttpError.of(call.finish.error)
    return Answer.of(chunks)


class Pump:
    """Streams one reply. Its status waits for the first chunk or keep-alive: an early failure has its own."""

    def __init__(self, writer: EventWriter, send: Send) -> None:
        self.begun = False
        self._writer = writer
        self._send = send
        self._blocks = _OneBlockAtATime()
        #: What `Answer.of` needs.
        self._kept: list[Chunk] = []

    async def run(self, call: Call, model: Callable[[], str], keep_alive_seconds: float) -> None:
        """Raises `HttpError` if the call fails. Once `begun`, the caller reports that through `fail`."""
        writer = self._writer
        due = time.monotonic() + keep_alive_seconds
        while True:
            parts = list(self._parts(await call.take(due - time.monotonic())))
            finish = call.finish
            if finish and finish.error and not parts:
                raise HttpError.of(finish.error)
            if not (parts or finish or time.monotonic() >= due):
                continue
            text = ("" if self.begun else writer.start(model())) + "".join(map(writer.write, parts))
            if finish and not finish.error:
                return await self._write(text + writer.finish(Answer.of(self._kept), model()), last=True)
            if not parts or (not text and time.monotonic() >= due):
                text += writer.keep_alive()
            await self._write(text, last=False)
            if text or not parts:
                due = time.monotonic() + keep_alive_seconds
            if finish and finish.error:
                raise HttpError.of(finish.error)

    async def fail(self, error: HttpError) -> None:
        """End a stream that has begun."""
        await self._write(self._writer.fail(error), last=True)

    def _parts(self, chunks: list[Chunk]) -> Iterator[_Part]:
        for chunk in chunks:
            if isinstance(chunk, _KEPT):
                self._kept.append(chunk)
            if isinstance(chunk, _Part):
                yield from self._blocks.add(chunk)

    async def _write(self, text: str, *, last: bool) -> None:
        body = text.encode()
        if not self.begun:
            media_type = f"{self._writer.media_type}; charset=utf-8".encode()
            headers = [(b"content-type", media_type), (b"cache-control", b"no-cache")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
            self.begun = True
        await self._send({"type": "http.response.body", "body": body, "more_body": not last})


class _OneBlockAtATime:
    """Holds back blocks that a route interleaves with an open one, as it may with parallel tool calls."""

    def __init__(self) -> None:
        self._open: int | None = None
        self._waiting: dict[int, list[_Part]] = {}

    def add(self, part: _Part) -> list[_Part]:
        """The parts that can go out now."""
        if part.index == self._open and not isinstance(part, BlockEnd):
            return [part]
        ready: list[_Part] = []
        if part.index == self._open:
            ready, self._open = [part], None
        else:
            held = self._waiting.setdefault(part.index, [])
            held += [*_as_delta(part), part] if isinstance(part, BlockEnd) and not held else [part]
        while self._open is None and self._waiting:
            index = next(iter(self._waiting))
            ready += self._waiting.pop(index)
            self._open = None if isinstance(ready[-1], BlockEnd) else index
        return ready


def _as_delta(end: BlockEnd) -> list[_Part]:
    """The delta of a block that came whole."""
    block = end.block
    if isinstance(block, ToolCall):
        return [ToolCallDelta(end.index, block.id, block.name, block.arguments)]
    kind = TextDelta if isinstance(block, Text) else ReasoningDelta
    return [kind(end.index, block.text)] if block.text else []
