"""What a request may ask of the route beyond an answer, and how it becomes a launch."""

import pytest

from harness import ErrorCode, Request
from support.agy import inline
from support.antigravity import READ, asking, error_of, flags, hosting, route_of, settled, until

pytestmark = pytest.mark.anyio


async def test_text_only_overrides_a_row_that_lets_agy_act(user):
    project = user.root / "project"
    project.mkdir(exist_ok=True)
    row = {"textOnly": False, "skipPermissions": True, "cwd": str(project), "addDirs": [str(project)]}
    write = {"tool": "write_to_file", "args": {"TargetFile": str(project / "x"), "CodeContent": "x"}}
    async with hosting(**row) as host:
        await host.ask(asking(inline(write, "done"), text_only=True))
    (start,) = user.agy.sessions
    assert "write_file(*)" in flags(start)["settings"][0]["permissions"]["deny"]
    assert str(project) not in [start["cwd"], *flags(start).get("add-dir", ())]
    assert "dangerously-skip-permissions" not in flags(start)
    assert not (project / "x").exists()


async def test_a_one_off_leaves_a_spare_and_no_conversation(user):
    async with hosting(long_lived=True) as host:
        await host.ask(asking("hi", one_off=True))
        used = user.agy.messages[0]["pid"]
        await until(lambda: (pids := [each.pid for each in user.agy.alive()]) and used not in pids)


async def test_a_requests_time_replaces_the_rows_in_both_directions(user):
    async with hosting(timeoutMs=200) as host:
        assert (await host.ask(asking(inline({"sleep": 0.3}, "late"), timeout_ms=60_000))).text == "late\n"
    async with hosting() as host:
        error = await error_of(host, asking(inline({"hang": True}), timeout_ms=300))
    assert error.code == ErrorCode.TIMEOUT


async def test_usage_counts_the_model_calls(user):
    async with hosting() as host:
        answers = [await host.ask(prompt) for prompt in ("hi", "some words\n" * 20_000)]
    assert [answer.usage.model_calls for answer in answers] == [1, 2]


@pytest.mark.parametrize(
    ("model", "effort", "sent"),
    [
        ("gemini-3.8-flash-low", "high", None),
        ("gemini-3.1-pro", "xhigh", ["high"]),
        ("gemini-3.1-pro", "minimal", ["low"]),
        ("claude-sonnet-4-6", "medium", None),
    ],
)
@pytest.mark.parametrize("listed", [True, False])
async def test_an_effort_that_the_model_lacks_becomes_its_nearest(user, caplog, model, effort, sent, listed):
    request = asking("hi", model=model, effort=effort, nearest_effort=True)
    async with hosting() as host:
        if listed:
            await route_of(host).models()
        await host.ask(request)
        first = len(user.agy.sessions)
        await host.ask(request)
    assert (flags(user.agy.sessions[-1]).get("effort"), len(user.agy.sessions)) == (sent, first + 1)
    assert first == 1 or not listed
    assert "effort" not in caplog.text


async def test_an_effort_that_a_person_asked_for_stays_strict(user):
    async with hosting() as host:
        error = await error_of(host, asking("hi", model="claude-sonnet-4-6", effort="high"))
    assert error.code == ErrorCode.INVALID_REQUEST


async def test_a_prepared_process_serves_an_agents_call_with_a_schema(user):
    schema = {"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}
    fields = {"model": "gemini-3.8-flash-high", "caller": "gateway", "nearest_effort": True}
    async with hosting(long_lived=True) as host:
        route_of(host).prepare(Request((), **fields))
        await until(lambda: user.agy.events("init"))
        await settled(user, route_of(host).agy)
        prepared = [start["pid"] for start in user.agy.sessions]
        answer = await host.ask(asking("a title", schema=schema, effort="high", **fields))
        assert (answer.text, user.agy.messages[0]["pid"] in prepared) == ('{"title": "text"}', True)
        user.agy.when("must be one JSON value", "A title, in words.")
        answer = await host.ask(asking("a title", schema=schema, **fields))
    assert (answer.text, answer.usage.model_calls) == ('{"title": "text"}', 2)


async def test_googles_rule_comes_with_the_first_result_and_not_with_a_key(user):
    async with hosting() as host:
        answers = [await host.ask(asking("hi", caller="dsh")) for _ in range(2)]
        rule, account = await route_of(host).usage_rule(), route_of(host).account()
    assert [[note.text for note in it.finish.notes if note.kind == "notice"] != [] for it in answers] == [
        True,
        False,
    ]
    assert "not permit" in rule
    async with hosting(settings={"modelProvider": "gemini"}) as host:
        assert (await route_of(host).usage_rule(), route_of(host).account() == account) == ("", False)


async def test_a_spent_quota_carries_its_reset(user):
    async with hosting() as host:
        error = await error_of(host, inline({"fail": "quota"}))
    assert (error.code, error.retry_after_ms) == (ErrorCode.QUOTA, 3_909_000)


async def test_a_one_off_is_repaired_too(user):
    user.agy.when("could not be used", {"recall": r"fact-\d"})
    async with hosting() as host:
        answer = await host.ask(asking(f"fact-1 {inline({'fail': 'malformed-call'})}", one_off=True))
    assert answer.text == "fact-1\n"


async def test_with_no_model_set_an_agents_processes_are_for_the_first_listed_one_and_for_an_image(user):
    async with hosting(long_lived=True) as host:
        route_of(host).prepare(Request((), caller="gateway"))
        await until(lambda: len(user.agy.sessions) == 3)
    started = [flags(start) for start in user.agy.sessions]
    assert [each["model"] for each in started] == [["gemini-3.8-flash-high"]] * 3
    assert sum("add-dir" in each for each in started) == 1


async def test_prose_that_stays_past_the_output_limit_is_an_answer_cut_short(user):
    limit = {"fail": "Your previous response was cut off because it exceeded the output token limit"}
    async with hosting() as host:
        answer = await host.ask(inline("A long story", limit))
        error = await error_of(
            host, asking(inline("Writing.", {"call": "read", "json": "{"}, limit), tools=(READ,))
        )
    assert (answer.text, answer.finish.kind, error.code) == (
        "A long story",
        "max-tokens",
        ErrorCode.INVALID_REQUEST,
    )
