"""Middleware, and how a call passes through it."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack

from harness.llm.chunks import Chunk
from harness.llm.guard import guarded
from harness.llm.request import Request

#: The rest of a call's way: later middleware, then the route. Its stream raises nothing, and ends with one
#: `Finish`. It may be called more than once, as for a retry, or not at all.
CallNext = Callable[[Request], AsyncGenerator[Chunk, None]]
#: `middleware(request, call_next)` yields the answer's chunks, or returns a stream of them.
Middleware = Callable[[Request, CallNext], AsyncIterator[Chunk] | Awaitable[AsyncIterator[Chunk]]]


def wrap(middleware: Middleware, row_id: str, call_next: CallNext) -> CallNext:
    """`call_next` with the middleware around it. A fault of the middleware fails the call, naming its row."""

    async def start(request: Request, cleanup: AsyncExitStack) -> AsyncIterator[Chunk]:
        def closed_for_it(onward: Request) -> AsyncGenerator[Chunk, None]:
            """A stream that the middleware leaves open would keep the route at work."""
            if not isinstance(onward, Request):
                raise TypeError(f"call_next takes a Request, not a {type(onward).__name__}")
            stream = call_next(onward)
            cleanup.push_async_callback(stream.aclose)
            return stream

        chunks = middleware(request, closed_for_it)
        return await chunks if inspect.isawaitable(chunks) else chunks

    culprit = f"the middleware of row {row_id}"
    return lambda request: guarded(lambda cleanup: start(request, cleanup), culprit, is_middleware=True)
