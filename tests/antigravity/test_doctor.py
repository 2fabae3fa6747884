"""The route's part of `harness doctor`, free and live."""

import asyncio
import random
import socket

import pytest

from harness_antigravity.agy.terms import KEY_COMMAND
from support.antigravity import answer_to, hosting, route_of

pytestmark = pytest.mark.anyio

LIVE = ["answer", "text-only", "continuation", "tool call", "schema", "split prompt", "image", "read", "edit"]


async def findings(live=False, **settings):
    async with hosting(**settings) as host:
        return {
            found.name: found async for row, found in host.findings(live=live) if row == "llm-antigravity"
        }


def errors(found):
    return [name for name, finding in found.items() if finding.status == "error"]


def behave_like_a_model(agy):
    agy.when("Repeat every code", {"recall": r"code-\w+"})
    agy.when("Look up the code", {"call": "look_up_code", "args": {"door": "front"}})
    agy.when(r":result.*\n(.*)", {"expand": r"It is \1."})
    agy.when("sum of 19 and 23", {"structured": {"sum": 42}})
    agy.when("Find the file note.txt", {"find": "note.txt"})
    agy.when("change the word draft", {"find": "note.txt", "replace": ["draft", "final"]}, "Done.")
    agy.when("four stripes", "Red, green, blue and yellow.")


async def test_a_healthy_install_is_ready_without_a_model_call_or_a_write(user):
    found = await findings()
    assert (errors(found), user.agy.sessions, list(user.home.iterdir())) == ([], [], [])
    assert found["route"].detail == (
        "dsh-llm-antigravity: route antigravity-local ready "
        f"(transport=cli, command={user.agy.command}, agent=dsh-text, discover=true)"
    )
    assert "~/.gemini/config/agents/dsh-text/agent.md" in found["agent"].detail


@pytest.mark.parametrize(
    ("account", "name", "status", "words"),
    [
        ("consumer", "sign-in", "warning", "can suspend the account"),
        ("api-key", "sign-in", "ok", "API key"),
        ("cloud", "sign-in", "ok", "Cloud"),
        ("signed-out", "sign-in", "error", "Run `agy` in a terminal"),
        ("offline", "network", "error", "`proxy`"),
    ],
)
async def test_the_sign_in_and_its_kind_are_told_without_a_browser(user, account, name, status, words):
    user.agy.configure(account=account)
    finding = (await findings())[name]
    assert (finding.status, words in finding.detail + finding.fix) == (status, True)
    assert not user.agy.events("browser")


@pytest.mark.parametrize("account", ["signed-out", "consumer"])
def test_one_command_sets_up_an_api_key(user, account):
    user.agy.configure(account=account)
    user.run(*KEY_COMMAND.split()[1:])
    assert "GEMINI_API_KEY" in user.run("doctor", status=1).stdout
    key = {"GEMINI_API_KEY": "a-key-for-a-test"}
    report, models = user.run("doctor", env=key).stdout, user.run("models", env=key).stdout
    assert ("signed in with a Gemini API key" in report, "not permit" in report) == (True, False)
    assert ("gemini-3.8-flash-low" in models, "claude" in models) == (True, False)
    answer = user.run("ask", "hi", env=key)
    assert (answer.stdout, "not permit" in answer.stderr) == ("OK\n", False)
    assert not (user.home / ".gemini/antigravity-cli").exists()


async def test_equal_queries_that_overlap_are_one_run_that_outlives_a_caller(user):
    async with hosting() as host:
        queries = route_of(host).agy.queries
        leaving, *staying = (asyncio.create_task(queries.version()) for _ in range(3))
        await asyncio.sleep(0)
        leaving.cancel()
        assert (await asyncio.gather(*staying), len(user.agy.starts)) == (["1.5.19"] * 2, 1)


async def test_each_fault_comes_with_its_fix(user):
    user.agy.configure(version="1.2.12")
    found = await findings(provisionAgent=False, proxy="ftp://x", cwd="~/typo", skipPermissions=True)
    assert errors(found) == ["agy", "folders", "agent", "proxy"]
    assert (all(finding.fix for finding in found.values()), "route" in found) == (True, False)
    assert "antigravity.google" in (await findings(command="no-such-agy"))["agy"].fix


async def test_an_agent_file_that_agy_does_not_read_is_pointed_out(user, monkeypatch):
    monkeypatch.setenv("GEMINI_CONFIG_DIR", str(user.home / "another-tools-folder"))
    for settings, status in (({}, "warning"), ({"geminiConfigDir": "~/.gemini/config"}, "ok")):
        async with hosting(**settings) as host:
            failed = (await answer_to(host, "hi")).finish.error
        assert (bool(failed), (await findings(**settings))["agent"].status) == (status != "ok", status)


async def test_the_proxy_is_tried_and_its_password_is_not_shown(user):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{proxy.getsockname()[1]}"
        down = (await findings(proxy=url))["proxy"]
        proxy.listen()
        up = (await findings(proxy=url))["proxy"]
    assert (down.status, up.status, "hunter2" in down.detail + up.detail) == ("error", "ok", False)


@pytest.mark.parametrize(
    "proxy", ["${HTTPS_PROXY}", "$https_proxy", "%HTTPS_PROXY%", "http://me:hunter2@a b"]
)
def test_a_proxy_that_is_no_address_fails_the_config_check(user, proxy):
    user.configure(proxy=proxy)
    checked = user.run("config", "check", status=1)
    report = checked.stdout + checked.stderr
    assert ("http://HOST:PORT" in report, "hunter2" in report) == (True, False)


async def test_a_configured_model_that_agy_does_not_list_is_pointed_out(user):
    finding = (await findings(model="gemini-3.8-flash", models=["gemini-0"]))["catalog"]
    assert (finding.status, finding.detail) == ("warning", "agy does not list gemini-0")


async def test_an_api_key_has_no_quota_to_report(user):
    user.agy.configure(account="api-key")
    async with hosting() as host:
        assert await route_of(host).quota() is None


async def test_the_live_checks_pass_with_a_sound_agy_and_keep_to_scratch_folders(user, monkeypatch):
    monkeypatch.setattr(random, "sample", lambda colours, count: colours[:count])
    behave_like_a_model(user.agy)
    found = await findings(live=True, textOnly=False, skipPermissions=True)
    assert [(name, finding.status) for name, finding in found.items()] == [(name, "ok") for name in LIVE]
    assert len(user.agy.events("seen")) == 1
    assert all(event["path"].startswith(str(user.config)) for event in user.agy.events("tool"))
    assert not any("code-" in finding.detail for finding in found.values())
    assert not any("--dangerously-skip-permissions" in start["argv"] for start in user.agy.starts)


async def test_each_live_check_can_fail(user):
    user.agy.when("Quote the file", {"tool": "search_web", "force": True}, "done")
    assert errors(await findings(live=True)) == LIVE[1:]


async def test_the_live_checks_stop_when_no_answer_comes(user):
    user.agy.when("", {"fail": "quota"})
    assert (list(await findings(live=True)), len(user.agy.messages)) == (["answer"], 1)
