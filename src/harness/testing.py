"""What every route must do, as tests that its author runs with pytest.

    class TestMyRoute(RouteContract):
        @pytest.fixture
        def route(self):
            return MyRoute()

The tests call the route itself, so the host's repairs of a stream hide nothing.
"""

import asyncio
import json
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace

import pytest

from harness.llm.answer import Answer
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
from harness.llm.request import Message, Request, Text, ToolCall
from harness.llm.route import Route
from harness.llm.schema import schema_violation

__all__ = ["RouteContract", "checked_answer"]


async def checked_answer(route: Route, request: Request) -> Answer:
    """The route's answer, once its stream has proved well-formed. Raises `RouteError` as the route does."""
    async with aclosing(route.stream(request)) as stream:
        chunks = [chunk async for chunk in stream]
    finishes = [chunk for chunk in chunks if isinstance(chunk, Finish)]
    assert len(finishes) == 1, f"a stream has exactly one Finish, not {len(finishes)}"
    finish = finishes[0]
    assert chunks[-1] is finish, "nothing may follow the Finish"
    assert bool(finish.error) == (finish.kind in ("error", "aborted")), "only a failed Finish has an error"
    left_open = _check_blocks(chunks[:-1])
    if finish.error:
        raise finish.error
    assert not left_open, f"blocks {left_open} were never ended"
    answer = Answer.of(chunks)
    calls = answer.tool_calls
    assert finish.kind == "max-tokens" or bool(calls) == (finish.kind == "tool-calls"), (
        "the Finish is `tool-calls` when, and only when, there are tool calls"
    )
    assert len({call.id for call in calls if call.id}) == len(calls), "each tool call needs an id of its own"
    usage = answer.usage
    assert min(usage.input_tokens, usage.cache_read_tokens, usage.reasoning_tokens) >= 0, "negative usage"
    assert usage.reasoning_tokens <= usage.output_tokens, "output tokens include reasoning tokens"
    return answer


def _check_blocks(chunks: Sequence[Chunk]) -> list[int]:
    """Returns the blocks that are left open."""
    kinds: list[str] = []
    pieces: dict[int, list[str]] = {}
    for chunk in chunks:
        if isinstance(chunk, BlockStart):
            assert chunk.index == len(kinds), "blocks are numbered from 0, in the order that they start"
            kinds.append(chunk.kind)
            pieces[chunk.index] = []
        elif isinstance(chunk, TextDelta | ReasoningDelta | ToolCallDelta | BlockEnd):
            assert chunk.index in pieces, f"{chunk} belongs to no open block"
            part = chunk.block if isinstance(chunk, BlockEnd) else chunk
            if isinstance(part, ToolCall | ToolCallDelta):
                kind, content = "tool-call", part.arguments
            else:
                kind, content = "text" if isinstance(part, Text | TextDelta) else "reasoning", part.text
            assert kind == kinds[chunk.index], f"{chunk} lies in a block of another kind"
            if isinstance(chunk, BlockEnd):
                assert content == "".join(pieces.pop(chunk.index)), "a block must equal its deltas, joined"
            else:
                pieces[chunk.index].append(content)
        else:
            assert isinstance(chunk, Usage), f"{chunk!r} is no chunk"
    return list(pieces)


class RouteContract:
    """Subclass it and give the fixture `route`, which may be async and closes what it opens.

    Give `tool_request`, `schema_request` and `failing_request` too, where the route has such a thing.
    Each may first script the route's backend. Without them, their tests skip.
    """

    pytestmark = pytest.mark.anyio

    @pytest.fixture
    def anyio_backend(self) -> str:
        return "asyncio"

    @pytest.fixture
    def text_request(self) -> Request:
        """A request that is answered with text, however often it is sent."""
        return Request((Message.user("Say hello. 你好 👋"),))

    @pytest.fixture
    def tool_request(self) -> Request:
        """A request that is answered with a tool call, and with text once the result is added."""
        pytest.skip("no `tool_request` fixture")

    @pytest.fixture
    def schema_request(self) -> Request:
        pytest.skip("no `schema_request` fixture")

    @pytest.fixture
    def failing_request(self) -> Request:
        """A request that the backend refuses."""
        pytest.skip("no `failing_request` fixture")

    async def test_has_a_name_that_can_stand_before_a_slash(self, route: Route) -> None:
        assert route.name, "a route needs a name"
        assert "/" not in route.name, "`ROUTE/MODEL` splits at the first slash"
        assert route.label, "a route needs a label"

    async def test_lists_each_model_once(self, route: Route) -> None:
        ids = [model.id for model in await route.models()]
        assert ids, "the catalog is empty"
        assert len(set(filter(None, ids))) == len(ids), f"each model needs an id of its own: {ids}"
        assert all(route.describe(model).id == model for model in ids), "`describe` gives another model"

    async def test_answers_with_its_default_model(self, route: Route, text_request: Request) -> None:
        await _expect_text(route, text_request)

    async def test_answers_with_a_model_that_it_lists(self, route: Route, text_request: Request) -> None:
        await _expect_text(route, replace(text_request, model=(await route.models())[0].id))

    async def test_takes_a_system_prompt_and_a_history(self, route: Route, text_request: Request) -> None:
        first = await _expect_text(route, replace(text_request, system="Be brief."))
        messages = (*text_request.messages, first.message, *text_request.messages)
        await _expect_text(route, replace(text_request, system="Be brief.", messages=messages))

    async def test_serves_calls_that_overlap(self, route: Route, text_request: Request) -> None:
        await asyncio.gather(*(_expect_text(route, text_request) for _ in range(3)))

    async def test_goes_on_after_a_stream_is_closed_early(self, route: Route, text_request: Request) -> None:
        async with aclosing(route.stream(text_request)) as stream:
            await anext(stream)
        await _expect_text(route, text_request)

    async def test_goes_on_after_a_call_is_cancelled(self, route: Route, text_request: Request) -> None:
        call = asyncio.create_task(checked_answer(route, text_request))
        await asyncio.sleep(0)
        if call.cancel():
            await asyncio.wait([call])
            assert call.cancelled(), "the route swallowed a cancellation"
        await _expect_text(route, text_request)

    async def test_completes_a_tool_loop(self, route: Route, tool_request: Request) -> None:
        answer = await checked_answer(route, tool_request)
        assert answer.tool_calls, f"expected a tool call, got {answer.text!r}"
        for call in answer.tool_calls:
            assert call.name in {tool.name for tool in tool_request.tools}, f"{call.name} was not offered"
            assert isinstance(json.loads(call.arguments), dict), "a call's arguments are a JSON object"
        results = (Message("tool", (Text("42"),), call.id) for call in answer.tool_calls)
        messages = (*tool_request.messages, answer.message, *results)
        await _expect_text(route, replace(tool_request, messages=messages))

    async def test_answers_with_json_that_fits_the_schema(
        self, route: Route, schema_request: Request
    ) -> None:
        assert schema_request.schema is not None, "`schema_request` has no schema"
        answer = await _expect_text(route, schema_request)
        violation = schema_violation(schema_request.schema, json.loads(answer.text))
        assert not violation, violation

    async def test_fails_with_a_code_and_goes_on(
        self, route: Route, failing_request: Request, text_request: Request
    ) -> None:
        with pytest.raises(RouteError) as failure:
            await checked_answer(route, failing_request)
        assert isinstance(failure.value.code, ErrorCode), "the code must be an `ErrorCode`"
        assert failure.value.message, "a failure must say what went wrong"
        await _expect_text(route, text_request)


async def _expect_text(route: Route, request: Request) -> Answer:
    answer = await checked_answer(route, request)
    assert answer.finish.kind == "stop", f"expected a whole answer, got `{answer.finish.kind}`"
    assert answer.text, "an empty answer must fail with EMPTY_RESPONSE"
    return answer
