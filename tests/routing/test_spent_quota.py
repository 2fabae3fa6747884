import json
import subprocess
import time

import pytest

from support.agy import inline
from support.gateway import Gateway
from support.openai_server import OpenAIServer
from support.user import REPOSITORY, eventually

pytestmark = pytest.mark.anyio

HOUR_MS = 3_600_000
MODELS = {"a": {"quota_group": "Gemini"}, "b": {"quota_group": "Gemini"}, "c": {"quota_group": "Claude"}}


@pytest.fixture
async def spent(puppets, call):
    """Route one has said that the quota of model a is spent for an hour. It would now answer again."""
    puppets.set("one", models=MODELS, account="me", steps=[["fail", "QUOTA", HOUR_MS]])
    await call("one/a")
    puppets.set("one", steps=["ok"])


async def test_calls_of_the_same_group_fail_at_once_in_any_process(user, puppets, call, spent):
    error = (await call("one/b")).finish.error
    assert error.code == "QUOTA"
    assert 0 < error.retry_after_ms <= HOUR_MS
    assert "the quota of Gemini on one is spent until" in user.run("ask", "-m", "a", "hi", status=1).stderr
    assert puppets.asked == ["one"]
    assert [(await call(model)).text for model in ("one/c", "one/other", "two/a")] == ["ok", "ok", "two:a"]


@pytest.mark.parametrize("hours", [1, -1, -24 * 400])
async def test_the_reset_ends_it_and_so_does_a_clock_that_is_set_back(call, spent, monkeypatch, hours):
    then = time.time() + hours * 3600
    monkeypatch.setattr(time, "time", lambda: then)
    assert (await call("one/a")).text == "ok"


async def test_a_change_of_sign_in_ends_it(puppets, call, spent):
    puppets.set("one", account="another")
    assert (await call("one/a")).text == "ok"


async def test_quota_ends_it_only_by_showing_room_in_every_window(user, puppets, call, spent):
    puppets.set("one", quota=[["Gemini", "weekly", 0.5], ["Gemini", "5h", 0], ["Claude", "5h", 1]])
    assert "held back" in user.run("quota").stderr
    assert (await call("one/a")).finish.error
    puppets.set("one", quota=[["Gemini", "weekly", 0.5], ["Gemini", "5h", 0.1], ["Claude", "5h", 0]])
    assert "held back" not in user.run("quota").stderr
    assert (await call("one/a")).text == "ok"


async def test_forget_ends_it_for_a_route_that_reports_no_quota(user, call, spent):
    assert "held back" in user.run("quota").stderr
    user.run("quota", "--forget")
    assert (await call("one/a")).text == "ok"


async def test_the_setting_turns_it_off(puppets, call, spent):
    puppets.mount("one", spent_quota={"remember": False})
    assert (await call("one/a")).text == "ok"


async def test_a_damaged_memory_holds_nothing_back(user, call, spent):
    (file,) = (user.config / "state/plugins/harness-spent-quota").iterdir()
    file.write_text('{"format": 1, "until')
    assert (await call("one/a")).text == "ok"


@pytest.mark.parametrize("failure", [["QUOTA"], ["RATE_LIMIT", HOUR_MS]])
async def test_only_a_quota_with_a_reset_is_remembered(puppets, call, failure):
    puppets.set("one", steps=[["fail", *failure]])
    await call()
    await call()
    assert puppets.asked == ["one", "one"]


async def test_googles_false_429_is_not_remembered(user, call):
    assert (
        await call(prompt=inline({"fail": "Resource has been exhausted (e.g. check quota)."}))
    ).finish.error
    assert (await call()).text == "OK\n"


async def test_agys_groups_are_those_that_quota_reports(user, call):
    await call("gemini-3.8-flash-high", inline({"fail": "quota"}))
    assert (await call("gemini-3.1-pro-low")).finish.error.code == "QUOTA"
    assert (await call("claude-sonnet-4-6")).text == "OK\n"
    user.run("quota")
    assert (await call("gemini-3.1-pro-low")).text == "OK\n"


@pytest.mark.parametrize("command", [["chat"], ["serve", "--port", "0"]])
def test_the_member_that_will_answer_is_started_ahead_and_the_spent_one_is_not(user, command):
    spent, spare = "gemini-3.8-flash-high", "claude-sonnet-4-6"
    settings = {"aliases": {"models": {"smart": [spent, spare]}}, "default-model": {"model": "smart"}}
    user.write("cordis.patch.yml", json.dumps([{"id": row, "config": it} for row, it in settings.items()]))
    user.run("ask", "-m", spent, inline({"fail": "quota"}), status=1)
    before = len(user.agy.sessions)
    with user.start(*command, stdin=subprocess.PIPE) as process:
        try:
            eventually(lambda: user.agy.sessions[before:])
        finally:
            process.terminate()
    assert all(spare in " ".join(start["argv"]) for start in user.agy.sessions[before:])


def test_a_tool_loop_outlives_the_quota_and_later_calls_start_no_agy(user):
    user.run("plugin", "add", REPOSITORY / "bundle/llm-openai")
    tools = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
    user.agy.when("first file", {"fail": "quota"})
    user.agy.when("", {"call": "read", "args": {"path": "a"}})
    with OpenAIServer() as server:
        smart = [
            "antigravity-local/gemini-3.8-flash-high",
            "antigravity-local/gemini-3.1-pro-low",
            "openai/tiny",
        ]
        settings = {"llm-openai": {"baseURL": server.url}, "aliases": {"models": {"smart": smart}}}
        user.write(
            "cordis.patch.yml", json.dumps([{"id": row, "config": it} for row, it in settings.items()])
        )
        server.call(("read", {"path": "b"}))
        server.say("Both files are read.")
        messages = [{"role": "user", "content": "Read a and b."}]
        results, models = iter(["the first file", "the second file"]), []
        with Gateway(user) as gateway:
            while True:
                reply = gateway.create(messages, model="smart", tools=tools)
                models.append(reply.model.rpartition("/")[2])
                if not (message := reply.choices[0].message).tool_calls:
                    break
                result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": next(results)}
                messages += [message.model_dump(exclude_none=True), result]
            starts = len(user.agy.starts)
            assert gateway.create("again", model="smart").choices[0].message.content == "echo: again"
            assert user.run("ask", "-m", "smart", "more").stdout == "echo: more\n"
        assert len(user.agy.starts) == starts
        assert (message.content, models) == (
            "Both files are read.",
            ["gemini-3.8-flash-high", "tiny", "tiny"],
        )
        sent = [each["content"] for each in server.requests[1]["messages"] if each["role"] == "tool"]
        assert (sent, len(user.agy.messages)) == (["the first file", "the second file"], 2)
