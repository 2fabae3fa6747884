"""Stop sequences, for routes that have none of their own."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace

from harness.llm.chunks import BlockEnd, BlockStart, Chunk, Finish, FinishKind, TextDelta, Usage
from harness.llm.errors import RouteError
from harness.llm.request import Text, ToolCall


async def until_stop(
    chunks: AsyncGenerator[Chunk, None], stops: Sequence[str]
) -> AsyncGenerator[Chunk, None]:
    """Pass text on up to the first stop sequence. Reasoning and tool calls are not searched.

    The rest of the stream is read and dropped, because usage arrives only at its end.
    """
    cutter = StopCutter(stops)
    failure: Exception | None = None
    async with aclosing(chunks):
        try:
            async for chunk in chunks:
                for passed in cutter.feed(chunk):
                    yield passed
                if isinstance(chunk, Finish):
                    return
        except Exception as error:
            failure = error
    for passed in cutter.flush():
        yield passed
    # After the stop, a route fails only in text that nobody asked for.
    if failure and not (cutter.matched and isinstance(failure, RouteError)):
        raise failure
    if cutter.matched:
        yield cutter.finish(Finish("stop"))


class StopCutter:
    """Cuts a stream before the stop sequence that begins first in a text block, however deltas split it."""

    def __init__(self, stops: Sequence[str]) -> None:
        #: The sequence that ended the text. Of two that begin at one place, it is the shorter.
        self.matched = ""
        self._stops = sorted(filter(None, stops), key=len)
        #: For each open text block, what was passed on, and the end that may be part of a sequence.
        self._passed: dict[int, list[str]] = {}
        self._held: dict[int, str] = {}
        self._open: set[int] = set()
        self._has_calls = False

    def feed(self, chunk: Chunk) -> Iterator[Chunk]:
        """What can be passed on, now that `chunk` has come."""
        if isinstance(chunk, Finish):
            yield from self.flush()
            yield self.finish(chunk)
        elif isinstance(chunk, Usage):
            yield chunk
        elif self.matched and chunk.index not in self._open:
            return
        elif isinstance(chunk, TextDelta):
            yield from self._cut(chunk.index, chunk.text, is_last=False)
        elif isinstance(chunk, BlockEnd):
            yield from self._cut(chunk.index, "", is_last=True)
            if not self.matched or chunk.index in self._open:
                self._open.discard(chunk.index)
                self._has_calls |= isinstance(chunk.block, ToolCall)
                yield chunk
        else:
            if isinstance(chunk, BlockStart):
                self._open.add(chunk.index)
            yield chunk

    def flush(self) -> Iterator[Chunk]:
        """The text that is still held when the stream ends."""
        for index in list(self._held):
            yield from self._cut(index, "", is_last=True)

    def finish(self, finish: Finish) -> Finish:
        """The route's `Finish`, corrected where a stop sequence ended the answer."""
        if not self.matched:
            return finish
        kind: FinishKind = "tool-calls" if self._has_calls else "stop"
        return replace(finish, kind=kind, error=None, stop_sequence=self.matched)

    def _cut(self, index: int, piece: str, *, is_last: bool) -> Iterator[Chunk]:
        text = self._held.pop(index, "") + piece
        end, matched = len(text), ""
        for stop in self._stops:
            if 0 <= (start := text.find(stop)) < end:
                end, matched = start, stop
        # A sequence that is not yet whole may still turn out to begin earlier.
        if not is_last and (start := min(_unfinished(text, stop) for stop in self._stops)) < end:
            end, matched = start, ""
        passed = self._passed.setdefault(index, [])
        if end:
            passed.append(text[:end])
            yield TextDelta(index, text[:end])
        if matched:
            self.matched = self.matched or matched
            self._open.discard(index)
            yield BlockEnd(index, Text("".join(passed)))
        else:
            self._held[index] = text[end:]


def _unfinished(text: str, stop: str) -> int:
    """Where the longest end of `text` begins that `stop` could complete. The text's length if none does."""
    start = max(len(text) - len(stop), -1)
    while (start := text.find(stop[0], start + 1)) >= 0:
        if stop.startswith(text[start:]):
            return start
    return len(text)
