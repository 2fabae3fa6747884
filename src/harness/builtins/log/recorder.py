"""The middleware that makes a record of each call."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from harness import (
    CallNext,
    Chunk,
    Finish,
    Host,
    ReasoningDelta,
    Request,
    RouteError,
    TextDelta,
    ToolCallDelta,
    Usage,
)
from harness.builtins.log.record import CANCELLED, STARTS, Record


class Recorder:
    """Watches a call's chunks go by, and hands over its record however it ends."""

    def __init__(self, host: Host, add: Callable[[Record], None]) -> None:
        self._host = host
        self._add = add

    async def __call__(self, request: Request, call_next: CallNext) -> AsyncIterator[Chunk]:
        began, clock = time.time(), time.monotonic()
        first_token_ms = None
        usage, finish = Usage(), None
        try:
            async for chunk in call_next(request):
                if isinstance(chunk, (TextDelta, ReasoningDelta, ToolCallDelta)):
                    if first_token_ms is None:
                        first_token_ms = _ms_since(clock)
                elif isinstance(chunk, Usage):
                    usage = chunk
                elif isinstance(chunk, Finish):
                    finish = chunk
                yield chunk
        finally:
            finish = finish or self._cancelled(request)
            start = next((note for note in finish.notes if note.kind in STARTS), None)
            others = (str(note) for note in finish.notes if note is not start and note.kind != "notice")
            record = Record(
                time=began,
                id=request.id,
                profile=self._host.profile.name,
                caller=request.caller,
                requested=request.model,
                route=finish.route,
                model=finish.model,
                outcome=_outcome(finish),
                input_tokens=usage.input_tokens,
                cache_read_tokens=usage.cache_read_tokens,
                output_tokens=usage.output_tokens,
                reasoning_tokens=usage.reasoning_tokens,
                first_token_ms=first_token_ms,
                duration_ms=_ms_since(clock),
                start=start.kind if start else "",
                reason=start.text if start else "",
                notes="; ".join(others),
            )
            self._add(record)

    def _cancelled(self, request: Request) -> Finish:
        """The ending of a call that was stopped. Its model is known only where the name means just one."""
        with suppress(RouteError):
            if len(members := self._host.expand(request.model)) == 1:
                route, _, model = members[0].partition("/")
                return Finish("aborted", model=model, route=route)
        return Finish("aborted")


def _outcome(finish: Finish) -> str:
    if finish.kind == "aborted":
        return CANCELLED
    return str(finish.error.code) if finish.error else finish.kind


def _ms_since(clock: float) -> int:
    return round((time.monotonic() - clock) * 1000)
