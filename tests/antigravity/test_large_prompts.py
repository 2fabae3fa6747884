"""How large prompts get into a conversation, and where its limit is."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import ErrorCode
from harness_antigravity.agy import loading
from support.agy import inline
from support.antigravity import (
    answer_to,
    asking,
    conversations,
    error_of,
    going_on,
    hosting,
    until,
)

pytestmark = pytest.mark.anyio

RECALL = inline({"recall": r"fact-\d+"})


async def test_markers_all_through_600_kb_of_chinese_and_emoji_arrive_in_order(user):
    markers = [f"fact-{number}" for number in range(500)]
    prompt = "".join(marker + "汉字和表情🙂" * 65 for marker in markers) + RECALL
    assert len(prompt.encode()) > 600 * 1024
    async with hosting() as host:
        answer = await host.ask(request := asking(prompt))
        parts = [message["text"] for message in user.agy.messages]
        await host.ask(going_on(request, answer, "thanks"))
    assert answer.text.split() == markers
    assert "".join(re.search(r":part>(.*)</", part, re.DOTALL)[1] for part in parts) == prompt
    assert max(len(part.encode()) for part in parts) <= 150_000
    assert answer.usage.input_tokens > len(prompt.encode()) // 4
    assert conversations(user) == [0] * (loading.turns_needed(prompt.encode()) + 1)


@settings(max_examples=40)
@given(st.text(st.sampled_from("ab \n汉🙂\ud83d"), min_size=1, max_size=9), st.integers(149_990, 460_000))
def test_parts_add_up_to_the_prompt_and_fit_a_message(unit, size):
    prompt = unit * (size // loading.size(unit))
    assert "".join(loading.split(prompt)) == prompt
    assert max(map(loading.size, loading.messages(prompt))) <= 150_000


async def test_a_failure_while_loading_is_never_followed_by_an_answer_to_half_the_prompt(user):
    user.agy.when("^Part 1 ", "an acknowledgement", {"fail": "malformed-call"})
    async with hosting() as host:
        answer = await answer_to(host, "x" * 200_000)
    assert (answer.finish.kind, answer.text, len(user.agy.messages)) == ("error", "", 1)


async def test_the_size_of_a_conversation_counts_a_split_prompt_once(user):
    async with hosting() as host:
        usage = (await host.ask("some words here\n" * 25_000)).usage
    assert 400_000 // 3 < usage.context_tokens < 140_000 < usage.input_tokens + usage.cache_read_tokens


async def test_a_prompt_past_the_limit_is_refused_before_agy_starts(user):
    async with hosting(contextWindows={"claude-sonnet-4-6": 10**7}, defaultContextWindow=10) as host:
        error = await error_of(host, asking("汉" * 230_000, model="claude-sonnet-4-6"))
        assert (error.code, user.agy.starts) == (ErrorCode.CONTEXT_WINDOW_EXCEEDED, [])
        await host.ask(asking("汉" * 230_000, model="gemini-3.8-flash-low"))
        await host.ask("A guessed capacity refuses nothing. " * 100)


async def test_the_limit_goes_by_reported_usage_over_the_whole_conversation(user):
    user.agy.configure(delta_chars=100_000)
    user.agy.when("write a lot", "word " * 170_000)
    async with hosting() as host:
        first = await host.ask(request := asking("write a lot"))
        error = await error_of(host, going_on(request, first, "x" * 40_000))
        await until(lambda: not user.agy.alive())
    assert (error.code, len(user.agy.messages)) == (ErrorCode.CONTEXT_WINDOW_EXCEEDED, 1)


async def test_a_compaction_below_our_limit_is_noticed(user):
    user.agy.configure(compact_at=60_000)
    async with hosting() as host:
        answer = await answer_to(host, "fact-1 " + "x" * 290_000 + RECALL)
    assert (answer.finish.error.code, answer.text) == (ErrorCode.CONTEXT_WINDOW_EXCEEDED, "")
