"""Carrying a call's chunks to its client, whole or as a stream, in any protocol."""

import time
from collections.abc import Callable

from starlette.types import Send

from harness import (
    Answer,
    BlockEnd,
    BlockStart,
    Chunk,
    EventWriter,
    Finish,
    HttpError,
    ReadAhead,
    ReasoningDelta,
    Text,
    TextDelta,
    ToolCall,
    ToolCallDelta,
    Usage,
)

_Part = TextDelta | ReasoningDelta | ToolCallDelta | BlockEnd


async def gather(call: ReadAhead) -> Answer:
    """The whole answer. Raises `HttpError` if the call fails."""
    answer = _OrderedAnswer()
    answer.add(await call.take())
    while not call.finish:
        answer.add(await call.take())
    if call.finish.error:
        # Raising the call's own error would tie it to these frames, and keep the request until a collection.
        raise HttpError.of(call.finish.error)
    return answer.whole()


class Pump:
    """Streams one reply. Its status waits for the first chunk or keep-alive: an early failure has its own."""

    def __init__(self, writer: EventWriter, send: Send) -> None:
        self.begun = False
        self._writer = writer
        self._send = send

    async def run(self, call: ReadAhead, model: Callable[[], str], keep_alive_seconds: float) -> None:
        """Raises `HttpError` if the call fails. Once `begun`, the caller reports that through `fail`."""
        writer, answer = self._writer, _OrderedAnswer()
        due = time.monotonic() + keep_alive_seconds
        while True:
            parts = answer.add(await call.take(due - time.monotonic()))
            finish, is_due = call.finish, time.monotonic() >= due
            error = finish.error if finish else None
            if parts or (not error and (finish or is_due)):
                opening = "" if self.begun else writer.start(model())
                events = "".join(map(writer.write, parts))
                if finish and not error:
                    events += writer.finish(answer.whole(), model())
                    return await self._write(opening + events, last=True)
                await self._write(opening + (events or (writer.keep_alive() if is_due else "")), last=False)
                if events or is_due:
                    due = time.monotonic() + keep_alive_seconds
            if error:
                raise HttpError.of(error)

    async def fail(self, error: HttpError) -> None:
        """End a stream that has begun."""
        await self._write(self._writer.fail(error), last=True)

    async def _write(self, text: str, *, last: bool) -> None:
        body = text.encode()
        if not self.begun:
            media_type = f"{self._writer.media_type}; charset=utf-8".encode()
            headers = [(b"content-type", media_type), (b"cache-control", b"no-cache")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
            self.begun = True
        await self._send({"type": "http.response.body", "body": body, "more_body": not last})


class _OrderedAnswer:
    """Puts an answer's blocks one after the other. A route may interleave them, as with parallel calls."""

    def __init__(self) -> None:
        self._open: int | None = None
        self._waiting: dict[int, list[_Part]] = {}
        self._ended: list[BlockEnd] = []
        self._closing: list[Usage | Finish] = []

    def add(self, chunks: list[Chunk]) -> list[_Part]:
        """The parts that can go out now."""
        ready: list[_Part] = []
        for chunk in chunks:
            if not isinstance(chunk, _Part):
                self._closing += [] if isinstance(chunk, BlockStart) else [chunk]
            elif chunk.index == self._open and not isinstance(chunk, BlockEnd):
                ready.append(chunk)
            else:
                self._hold(chunk)
                ready += self._release()
        return ready

    def whole(self) -> Answer:
        """The answer, once its `Finish` has been added."""
        answer = Answer.of([*self._ended, *self._closing])
        if self._waiting or (self._open is not None and answer.finish.kind != "max-tokens"):
            raise HttpError(500, "unknown", "The route went on after a tool call that it never finished.")
        return answer

    def _hold(self, part: _Part) -> None:
        held = self._waiting.setdefault(part.index, [])
        if isinstance(part, BlockEnd) and not held and part.index != self._open:
            held += _as_delta(part)
        held.append(part)

    def _release(self) -> list[_Part]:
        ready: list[_Part] = []
        while self._waiting and (self._open is None or self._open in self._waiting):
            index = next(iter(self._waiting)) if self._open is None else self._open
            ready += self._waiting.pop(index)
            self._open = index
            if isinstance(end := ready[-1], BlockEnd):
                self._ended.append(end)
                self._open = None
        return ready


def _as_delta(end: BlockEnd) -> list[_Part]:
    """The delta of a block that came whole."""
    block = end.block
    if isinstance(block, ToolCall):
        return [ToolCallDelta(end.index, block.id, block.name, block.arguments)]
    kind = TextDelta if isinstance(block, Text) else ReasoningDelta
    return [kind(end.index, block.text)] if block.text else []
