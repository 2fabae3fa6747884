"""The middleware that tries the members of an alias in turn."""

import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import replace

from harness import (
    BlockEnd,
    BlockStart,
    CallNext,
    Chunk,
    ErrorCode,
    Finish,
    Host,
    Note,
    Request,
    RouteError,
    Usage,
)

#: Failures that waiting a moment does not mend.
_LASTING = frozenset({ErrorCode.QUOTA, ErrorCode.NOT_INSTALLED})
#: Failures that say the model is out of reach. Any other needs the user's attention.
_UNAVAILABLE = _LASTING | {ErrorCode.RATE_LIMIT, ErrorCode.SERVER, ErrorCode.TRANSPORT}


def fall_back(host: Host, request: Request, call_next: CallNext) -> AsyncIterator[Chunk]:
    """The answer of the first available member. A name that stands for one model passes unchanged."""
    with suppress(RouteError):  # The host reports it.
        if len(members := host.expand(request.model)) > 1:
            return _first_available(members, request, call_next)
    return call_next(request)


async def _first_available(
    members: list[str], request: Request, call_next: CallNext
) -> AsyncGenerator[Chunk, None]:
    started = time.monotonic()
    failures: dict[str, RouteError] = {}
    for member in members:
        attempt = replace(request, model=member)
        if failures:
            # The effort was chosen for the first member, and the time is for the whole call.
            spent_ms = (time.monotonic() - started) * 1000
            left_ms = request.timeout_ms and max(request.timeout_ms - spent_ms, 1)
            attempt = replace(attempt, nearest_effort=True, timeout_ms=left_ms)
        held: list[Chunk] | None = []
        async with aclosing(call_next(attempt)) as chunks:
            async for chunk in chunks:
                if isinstance(chunk, Finish):
                    finish = chunk
                elif held is None:
                    yield chunk
                elif _is_output(chunk):
                    for each in (*held, chunk):
                        yield each
                    held = None
                else:
                    held.append(chunk)
        if held is None or not finish.error or finish.error.code not in _UNAVAILABLE:
            break
        failures[member] = finish.error
    else:
        finish = replace(finish, error=_all_failed(failures))
        failures.popitem()
    for chunk in held or ():
        yield chunk
    notes = (Note("fallback", f"{member.rstrip('/')}: {error.code}") for member, error in failures.items())
    yield replace(finish, notes=(*notes, *finish.notes))


def _is_output(chunk: Chunk) -> bool:
    """Whether a client would see something, after which no other member may start over."""
    if isinstance(chunk, BlockStart | Usage):
        return False
    return getattr(chunk.block if isinstance(chunk, BlockEnd) else chunk, "text", None) != ""


def _all_failed(failures: dict[str, RouteError]) -> RouteError:
    """One error for all members, with the code and the wait of the one that may be back soonest."""

    def wait(error: RouteError) -> tuple[bool, float]:
        lasting = error.code in _LASTING
        return lasting, error.retry_after_ms or (float("inf") if lasting else 0)

    soonest = min(failures.values(), key=wait)
    lines = (f"{member.rstrip('/')}: {error}" for member, error in failures.items())
    return RouteError(
        soonest.code, "\n".join(["no model of the alias could answer.", *lines]), soonest.retry_after_ms
    )
