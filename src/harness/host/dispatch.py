"""The last step of a call: handing the request to its route."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

from harness.llm.chunks import Chunk, Finish
from harness.llm.effort import nearest_effort
from harness.llm.guard import guarded
from harness.llm.request import Reasoning, Request
from harness.llm.route import Route
from harness.llm.stop import until_stop

#: Stands in for `route.stream(request)`.
Answerer = Callable[[Route, Request], AsyncGenerator[Chunk, None]]


async def dispatch(route: Route, request: Request, answer: Answerer | None) -> AsyncGenerator[Chunk, None]:
    """The route's answer, with what the host does for every route: effort, stop sequences, who answered."""

    async def start(cleanup: AsyncExitStack) -> AsyncIterator[Chunk]:
        fitted = request if route.reads_reasoning else _without_reasoning(request)
        if request.nearest_effort and request.effort and (levels := route.describe(request.model).efforts):
            fitted = replace(fitted, effort=nearest_effort(request.effort, levels))
        if request.schema is not None:
            fitted = replace(fitted, stop=())  # Half of a JSON value fits no schema.
        chunks = answer(route, fitted) if answer else route.stream(fitted)
        return until_stop(chunks, fitted.stop) if any(fitted.stop) else chunks

    async with aclosing(guarded(start, f"route {route.name}")) as chunks:
        async for chunk in chunks:
            if isinstance(chunk, Finish):
                chunk = replace(chunk, route=route.name, model=chunk.model or request.model)
            yield chunk


def _without_reasoning(request: Request) -> Request:
    messages = []
    for message in request.messages:
        kept = tuple(block for block in message.content if not isinstance(block, Reasoning))
        if len(kept) == len(message.content):
            messages.append(message)
        elif kept:
            messages.append(replace(message, content=kept))
    return replace(request, messages=tuple(messages))
