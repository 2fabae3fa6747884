"""What a request may ask of the route beyond an answer, and how it becomes a launch."""

import pytest

from harness import ErrorCode
from support.agy import inline
from support.antigravity import asking, error_of, flags, hosting, until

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
