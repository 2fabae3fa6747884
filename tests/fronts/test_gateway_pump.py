"""The pump, on streams that no well-behaved route gives."""

import asyncio

import pytest

from harness import Finish, HttpError, ReadAhead, ToolCallDelta
from harness.builtins.gateway.pump import gather


def answer_with_half_a_call(kind):
    async def chunks():
        yield ToolCallDelta(0, "1", "f", '{"a')
        yield Finish(kind)

    async def run():
        return await gather(ReadAhead(chunks()))

    return asyncio.run(run())


@pytest.mark.parametrize("kind", ["stop", "tool-calls"])
def test_half_a_call_does_not_pass_for_a_whole_answer(kind):
    with pytest.raises(HttpError, match="never finished"):
        answer_with_half_a_call(kind)


def test_half_a_call_is_left_out_where_the_limit_on_tokens_cut_it():
    assert answer_with_half_a_call("max-tokens").tool_calls == ()
