import json
import re

import pytest

import harness
from support.user import REPOSITORY

pytestmark = pytest.mark.anyio

SMART = {"models": {"smart": ["one/small", "two/small"]}}


@pytest.mark.parametrize(
    ("models", "wanted", "expected"),
    [
        ({"fast": "two/x"}, "FAST", "two:x"),
        ({"fast": "quick", "quick": ["two"]}, "fast", "two:"),
        ({"claude-*": "one/a", "claude-haiku-*": "two/b"}, "claude-haiku-4-5[1m]", "two:b"),
        ({"claude-*": "one/a", "claude-x": "two/b"}, "claude-x", "two:b"),
        ({"claude-*": "claude-sonnet"}, "claude-opus", "one:claude-sonnet"),
        ({"*-mini-*": "two/a"}, "gpt-mini-mini-2", "two:a"),
        ({"a.b*": "two/a"}, "aXb", "one:aXb"),
        ({"*": "two/a"}, "one/b", "one:b"),
        ({"*": "two/a"}, "", "one:"),
        ({"*": "two/a"}, "gone/b", ""),
        ({"*a*a*a*a*a*b": "two/a"}, "a" * 300, "one:" + "a" * 300),
    ],
)
async def test_a_name_or_pattern_stands_for_its_model(puppets, call, models, wanted, expected):
    puppets.mount("one", "two", aliases={"models": models})
    assert (await call(wanted)).text == expected


@pytest.mark.parametrize("provider", ["", "two"])
async def test_the_default_model_may_be_an_alias(puppets, call, provider):
    puppets.mount("one", "two", aliases=SMART, default_model={"provider": provider, "model": "smart"})
    puppets.set("one", steps=[["fail", "SERVER"]])
    assert (await call()).text == "two:small"
    assert (await call("two")).text == "two:"


@pytest.mark.parametrize("code", harness.ErrorCode)
async def test_only_a_model_out_of_reach_is_passed_over(puppets, call, code):
    puppets.mount("one", "two", aliases=SMART)
    puppets.set("one", steps=[["open"], ["fail", code]])
    finish = (await call("smart")).finish
    if code in ("QUOTA", "RATE_LIMIT", "SERVER", "TRANSPORT", "NOT_INSTALLED"):
        assert (finish.kind, finish.route, finish.model) == ("stop", "two", "small")
        assert finish.notes == (harness.Note("fallback", f"one/small: {code}"),)
    else:
        assert (finish.error.code, puppets.asked) == (code, ["one"])


async def test_a_member_that_was_passed_over_leaves_no_chunk(puppets):
    puppets.mount("one", "two", aliases=SMART)
    puppets.set("one", steps=[["open"], ["fail", "SERVER"]])
    async with harness.open_host() as host:
        direct, aliased = [
            [chunk async for chunk in host.stream(harness.Request((), model=model))]
            for model in ("two/small", "smart")
        ]
    assert aliased == direct


@pytest.mark.parametrize("output", ["half", ["think", "hmm"]])
async def test_nothing_falls_back_after_output(puppets, call, output):
    puppets.mount("one", "two", aliases=SMART)
    puppets.set("one", steps=[output, ["fail", "QUOTA"]])
    assert ((await call("smart")).finish.error.code, puppets.asked) == ("QUOTA", ["one"])


async def test_nothing_falls_back_without_an_alias(puppets, call):
    puppets.mount("one", "two", aliases=SMART)
    puppets.set("one", steps=[["fail", "QUOTA"]])
    assert ((await call("small")).finish.error.code, puppets.asked) == ("QUOTA", ["one"])


async def test_when_all_fail_the_error_names_each_and_gives_the_shortest_wait(puppets, call):
    puppets.mount("one", "two", aliases=SMART)
    puppets.set("one", steps=[["fail", "RATE_LIMIT", 2000]])
    puppets.set("two", steps=[["fail", "QUOTA", 3_600_000]])
    error = (await call("smart")).finish.error
    assert (error.code, error.retry_after_ms) == ("RATE_LIMIT", 2000)
    assert "one/small: RATE_LIMIT: one says no\ntwo/small: QUOTA: two says no" in error.message


async def test_a_later_member_gets_its_nearest_effort_and_the_time_that_is_left(puppets, call):
    puppets.mount("one", "two", aliases=SMART)
    puppets.set("one", steps=[["fail", "SERVER"]])
    puppets.set("two", models={"small": {"efforts": ["low", "medium"]}})
    await call("smart", effort="xhigh", timeout_ms=60_000)
    first, second = puppets.requests
    assert (first["effort"], second["effort"]) == ("xhigh", "medium")
    assert first["timeout_ms"] == 60_000 > second["timeout_ms"]


async def test_an_alias_whose_row_is_off_is_no_model_of_the_default_route(user, puppets, call):
    off = {"id": "aliases", "disabled": True, "config": {"models": {"private": "two/x", "small": "two/x"}}}
    user.write("profiles/default/cordis.patch.yml", json.dumps([off]))
    assert "aliases.disabled false" in (await call("Private")).finish.error.message
    assert not puppets.asked
    assert (await call("small")).text == "one:small"


def test_a_missing_agy_falls_back_and_the_answer_names_who_gave_it(user, puppets):
    puppets.mount("two", agy=True, aliases={"models": {"smart": ["antigravity-local", "two/small"]}})
    user.agy.command.unlink()
    done = user.run("ask", "-m", "smart", "hi")
    assert done.stdout == "two:small\n"
    assert "Answered by two/small (antigravity-local: NOT_INSTALLED)." in done.stderr


def test_models_lists_an_alias_with_the_smallest_window(user, puppets):
    puppets.mount("one", "two", aliases={"models": {**SMART["models"], "claude-*": "smart"}})
    puppets.set("one", models={"small": {"context_window": 900_000}})
    puppets.set("two", models={"small": {"context_window": 10**6, "compact_within": 32_000}}, known=False)
    _, member, alias = json.loads(user.run("models", "--json").stdout)
    assert (alias["id"], alias["contextWindow"]) == ("smart", 32_000)
    assert member["contextWindow"] == 32_000
    assert alias["members"] == ["one/small", "two/small"]


def test_check_finds_loops_and_unknown_routes_without_a_call(user, puppets):
    models = {"a": "b", "b": ["one/x", "a"], "self": "self", "far*": "opnai/x", "two": "one", "good": "two/x"}
    puppets.mount("one", "two", aliases={"models": models})
    done = user.run("config", "check", status=1)
    report = done.stdout + done.stderr
    for words in ("a -> b -> a", "self -> self", "no route is named opnai", "already means the route two"):
        assert words in report
    assert ("alias good" in report, puppets.asked) == (False, [])
    puppets.mount("one", "two", aliases=SMART)
    user.run("config", "check")


async def test_an_effort_does_not_keep_agy_from_a_member_that_takes_none(user, call):
    user.configure("aliases", models={"smart": ["gemini-3.1-pro", "claude-sonnet-4-6"]})
    user.agy.when("", {"fail": "quota"}, times=1)
    answer = await call("smart", effort="high")
    assert (answer.text, answer.finish.model) == ("OK\n", "claude-sonnet-4-6")


def test_the_examples_in_the_manual_work(user):
    page = (REPOSITORY / "docs/routing.md").read_text("utf-8")
    user.write("cordis.patch.yml", re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    answer = json.loads(user.run("ask", "--format", "json", "-m", "claude-haiku-4-5", "hi").stdout)
    assert answer["model"] == "gemini-3.8-flash-low"
    for command in re.findall(r"^harness ([^#\n]*)", page, re.MULTILINE):
        user.run(*command.split())
