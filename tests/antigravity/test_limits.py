"""How much each model takes, and what clients are told of it."""

import json

import pytest

from harness import ErrorCode
from support.antigravity import answer_to, asking, error_of, going_on, hosting, route_of

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        ("gemini-4-neon-high", 492_000),
        ("gemini-4-argon", 236_000),
        ("Gemini-3.8-Flash-High", 236_000),
        ("gemini-3.10-pro", 236_000),
        ("gemini-3.1-pro-low", 108_000),
        ("gemini-3-flash", 108_000),
        ("claude-opus-4-6-thinking", 140_000),
        ("claude-sonnet-5-5", 236_000),
        ("claude-4-6-sonnet", 140_000),
        ("claude-opus-10", 236_000),
        ("gpt-oss-120b-medium", 60_000),
        ("my-own", 108_000),
        ("", 236_000),
    ],
)
async def test_a_prompt_past_the_models_limit_is_refused_before_agy_starts(user, model, limit):
    async with hosting() as host:
        error = await error_of(host, asking("x" * (3 * limit + 1), model=model))
        window = route_of(host).describe(model).window
    assert (error.code, f"the limit is {limit:,}" in error.message) == (
        ErrorCode.CONTEXT_WINDOW_EXCEEDED,
        True,
    )
    assert (user.agy.starts, window <= limit * 3 // 4) == ([], True)


@pytest.mark.parametrize(
    ("label", "model"),
    [
        (None, "gemini-3.8-flash-low"),
        ("Gemini 3.1 Pro (High)", "gemini-3.1-pro-high"),
        ("Claude Sonnet 4.6 (Thinking)", "claude-sonnet-4-6"),
        ("GPT-OSS 120B (Medium)", "gpt-oss-120b-medium"),
    ],
)
async def test_agys_default_model_is_the_one_that_the_user_has_saved(user, label, model):
    user.write(user.home / ".gemini/antigravity-cli/settings.json", json.dumps({"model": label}))
    async with hosting() as host:
        default, named = map(route_of(host).describe, ("", model))
        errors = [await error_of(host, asking("x" * 800_000, model=each)) for each in ("", model)]
    assert (default.window, default.inputs, default.quota_group) == (
        named.window,
        named.inputs,
        named.quota_group,
    )
    assert errors[0].message == errors[1].message


async def test_a_setting_overrides_the_limits_and_agys_own_variable_can_lower_them(user, monkeypatch):
    models = ("gemini-3.8-flash-low", "gemini-3.1-pro-low", "claude-sonnet-4-6")

    async def windows(**settings):
        async with hosting(**settings) as host:
            return [route_of(host).describe(model).window * 4 // 3 for model in models]

    own = {"*": 4000, "gemini": 8000, "Gemini-3.8": 700_000}
    assert await windows(conversationLimits=own) == [700_000, 8000, 4000]
    monkeypatch.setenv("AGY_CLI_AUTO_COMPACT_OVERRIDE", "140K")
    assert await windows() == [120_000, 108_000, 120_000]


async def test_a_conversation_is_counted_by_its_bytes_where_agy_reports_less(user):
    request = asking("word " * 4000)
    async with hosting(conversationLimits={"*": 10_000}) as host:
        first = await host.ask(request)
        assert first.usage.input_tokens < 6000
        error = await error_of(host, going_on(request, first, "word " * 2100))
    assert (error.code, len(user.agy.messages)) == (ErrorCode.CONTEXT_WINDOW_EXCEEDED, 1)


async def test_a_conversation_is_counted_by_agys_report_where_that_is_more(user):
    request = asking("hi")
    async with hosting(conversationLimits={"*": 40_000}, textOnly=False) as host:
        first = await host.ask(request)
        assert first.usage.input_tokens > 14_000
        error = await error_of(host, going_on(request, first, "x" * 3 * 30_000))
    assert (error.code, len(user.agy.messages)) == (ErrorCode.CONTEXT_WINDOW_EXCEEDED, 1)


async def test_room_is_kept_for_the_default_agents_own_instructions(user):
    async with hosting(textOnly=False) as host:
        error = await error_of(host, asking("x" * 145_000, model="gpt-oss-120b-medium"))
    assert (error.code, user.agy.starts) == (ErrorCode.CONTEXT_WINDOW_EXCEEDED, [])


async def test_a_limit_that_is_too_high_ends_in_an_error_and_not_in_a_wrong_answer(user):
    async with hosting(conversationLimits={"*": 10**6}) as host:
        answer = await answer_to(host, asking("word " * 60_000, model="gpt-oss-120b-medium"))
    assert (answer.finish.error.code, answer.text) == (ErrorCode.CONTEXT_WINDOW_EXCEEDED, "")


async def test_the_catalog_says_what_each_model_reads_and_which_quota_it_spends(user):
    async with hosting() as host:
        route = route_of(host)
        models, quotas = await route.models(), await route.quota()
        assert route.describe("gemini-3.8-flash").efforts == ("low", "medium", "high")
    assert {model.quota_group for model in models} == {quota.group for quota in quotas}
    assert [model.id for model in models if "image" not in model.inputs] == ["gpt-oss-120b-medium"]
