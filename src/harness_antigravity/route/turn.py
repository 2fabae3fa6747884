"""One call of agy, read as prose and tool calls, and cut short where the model runs on."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING

from harness import Usage
from harness_antigravity.agy.call import Call, Event, Outcome, Retried, Started, ToolStep
from harness_antigravity.agy.engine import Agy
from harness_antigravity.agy.loading import size

if TYPE_CHECKING:
    from harness_antigravity.route.parser import ReplyParser

#: How long finished calls wait for another call, or for the turn's end, before they go to the client.
_PATIENCE_SECONDS = 0.6
_BYTES_PER_TOKEN = 4


class Turn:
    """Reads agy in a task of its own, which can go on for a moment after the calls have been handed over."""

    def __init__(self, agy: Agy, call: Call, new_parser: Callable[[], "ReplyParser"] | None) -> None:
        self.call = call
        self.parser = new_parser() if new_parser else None
        self.started: Started | None = None
        #: None while the turn runs, and for one that was stopped.
        self.outcome: Outcome | None = None
        self._agy = agy
        self._new_parser = new_parser
        self._written = 0
        self._unsent: list[str] = []
        #: The prose before agy's last tool, and since.
        self._narration = ""
        self._prose: list[str] = []
        #: Where in `text` agy's first retry began.
        self._retried_at: int | None = None
        self._news = asyncio.Event()
        #: When to stop waiting for more calls.
        self._due: float | None = None
        self._reader = asyncio.create_task(self._read())

    @property
    def text(self) -> str:
        """All the prose that counts. That of an attempt which agy gave up does not."""
        return self._narration + self.last_text

    @property
    def last_text(self) -> str:
        """The prose since agy last used a tool."""
        return "".join(self._prose)

    @property
    def retried_text(self) -> str:
        """The prose that has taken the place of an attempt which agy gave up."""
        return "" if self._retried_at is None else self.text[self._retried_at :]

    @property
    def calls(self) -> list[str]:
        return self.parser.calls if self.parser else []

    @property
    def is_botched(self) -> bool:
        """Whether the model tried to call a tool in other tags than ours."""
        return bool(self.parser and self.parser.botched)

    @property
    def is_clean(self) -> bool:
        """Whether the turn has ended with nothing made up in it, so that its conversation may go on."""
        return bool(self.outcome) and not (self.parser and self.parser.ran_on)

    @property
    def usage(self) -> Usage:
        """agy reports usage at a turn's end, so that of an unfinished one is estimated from its text."""
        if self.outcome:
            size_now = self.outcome.conversation.tokens if self.outcome.conversation else 0
            return self.outcome.usage + Usage(context_tokens=size_now, model_calls=self.outcome.model_calls)
        held = self.call.resume.tokens if self.call.resume else 0
        read, written = size(self.call.prompt) // _BYTES_PER_TOKEN, self._written // _BYTES_PER_TOKEN
        return Usage(read, written, 0, held, context_tokens=held + read + written, model_calls=1)

    async def prose(self) -> AsyncGenerator[str, None]:
        """The prose as it comes, until agy retries.

        It ends with the turn, or earlier once the calls seem to be all there.
        """
        while self._unsent or not self._reader.done():
            if self._unsent:
                text, self._unsent = "".join(self._unsent), []
                yield text
                continue
            self._news.clear()
            try:
                async with asyncio.timeout_at(self._due):
                    await self._news.wait()
            except TimeoutError:
                if not self._news.is_set():
                    return
        self._reader.result()

    async def finish(self, seconds: float) -> None:
        """Give the turn this long to end by itself, then stop it."""
        try:
            await asyncio.wait([self._reader], timeout=seconds)
        finally:
            await self.stop()

    async def stop(self) -> None:
        """Stop agy, unless the turn has ended."""
        if self._reader.cancel():
            await asyncio.wait([self._reader])

    async def _read(self) -> None:
        try:
            async with aclosing(self._agy.run(self.call)) as events:
                async for event in events:
                    self._take(event)
                    if self.parser and self.parser.ran_on:
                        return
                    self._news.set()
        finally:
            self._news.set()

    def _take(self, event: Event) -> None:
        if isinstance(event, str):
            self._written += size(event)
            self._take_text(event)
        elif isinstance(event, Started):
            self.started = event
        elif isinstance(event, ToolStep):
            self._narration, self._prose = self.text, []
        elif isinstance(event, Retried):
            self.parser = self._new_parser() if self._new_parser else None
            self._prose, self._unsent, self._due = [], [], None
            if self._retried_at is None:
                self._retried_at = len(self._narration)
        else:
            self.outcome = event
            self._say(self.parser.close() if self.parser else "")

    def _take_text(self, piece: str) -> None:
        if not self.parser:
            self._say(piece)
            return
        calls_before = len(self.parser.calls)
        self._say(self.parser.feed(piece))
        if not self.parser.at_rest:
            self._due = None
        elif self._due is None or len(self.parser.calls) > calls_before:
            self._due = asyncio.get_running_loop().time() + _PATIENCE_SECONDS

    def _say(self, text: str) -> None:
        self._prose.append(text)
        if text and self._retried_at is None:
            self._unsent.append(text)
