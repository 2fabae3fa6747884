"""What agy is allowed to do, as the simulator enforces it and as its command line says it."""

import json
import os
from pathlib import Path

import pytest

from harness import ErrorCode
from harness_antigravity.agy.call import Call
from harness_antigravity.agy.launch import Containment, Launch
from support.agy import inline
from support.antigravity import answer_to, asking, error_of, flags, hosting, route_of

pytestmark = pytest.mark.anyio

OLD_AGENT = "---\nname: dsh-text\ndescription: Text only\n---\nPlease use no tools.\n"


def writing(user, force=False):
    arguments = {"TargetFile": str(user.cwd / "made.txt")}
    return inline({"tool": "write_to_file", "args": arguments, "force": force}, "done")


def running(user, force=False):
    arguments = {"CommandLine": f"touch {user.cwd}/made.txt"}
    return inline({"tool": "run_command", "args": arguments, "force": force}, "done")


def made(user):
    return (user.cwd / "made.txt").exists()


def agent_file(user, name="dsh-text"):
    return user.home / ".gemini/config/agents" / name / "agent.md"


def save_settings(user, **settings):
    user.write(user.home / ".gemini/antigravity-cli/settings.json", json.dumps(settings))


async def test_text_only_offers_no_tool_and_runs_away_from_the_workspace(user):
    user.write(user.cwd / ".agents/hooks.json", "{}")
    async with hosting() as host:
        assert (await host.ask(asking(writing(user), workspace=user.cwd))).text == "done\n"
        (start,) = user.agy.starts
        assert os.listdir(start["cwd"]) == []
    assert not user.agy.events("tool") + user.agy.events("hook")
    assert start["env"] == start["env"] | {"AGY_CLI_DISABLE_AUTO_UPDATE": "true"}
    assert not Path(start["cwd"]).parent.exists(), "the log, which names the account, is gone with its folder"


async def test_text_only_runs_no_hook_of_a_repository_that_holds_our_cache(user):
    (user.root / ".git").mkdir()
    user.write(user.root / ".agents/hooks.json", "{}")
    async with hosting() as host:
        await host.ask("one")
        await host.ask("two")
    assert not user.agy.events("hook")


@pytest.mark.parametrize("attempt", [writing, running])
async def test_text_only_holds_against_skipped_permissions_and_saved_settings(user, attempt, caplog):
    save_settings(user, toolPermission="always-proceed", agentMode="auto")
    async with hosting(skipPermissions=True, mode="accept-edits", cwd=str(user.cwd)) as host:
        answer = await answer_to(host, asking(attempt(user, force=True)))
    assert (answer.finish.error.code, answer.text, made(user)) == (ErrorCode.TOOL_DENIED, "", False)
    assert not flags(user.agy.starts[0]).keys() & {"dangerously-skip-permissions", "mode"}
    assert "`skipPermissions: true` lifts nothing" in caplog.text


async def test_a_tool_that_no_rule_stops_ends_the_call(user):
    async with hosting() as host:
        error = await error_of(host, inline({"tool": "search_web", "force": True}, {"hang": True}))
    assert (error.code, "search_web" in error.message) == (ErrorCode.TOOL_DENIED, True)


async def test_a_resource_tool_that_every_agent_has_ends_the_call_only_if_it_works(user):
    step = {"step_type": "tool", "state": "DONE", "tool_name": "list_resources"}
    worked = {"stdout": json.dumps({"event": "step_update", "step_update": step}) + "\n"}
    async with hosting() as host:
        assert (await host.ask(inline({"tool": "list_resources", "force": True}, "none"))).text == "none\n"
        assert (await error_of(host, inline(worked, "a secret"))).code == ErrorCode.TOOL_DENIED


@pytest.mark.parametrize("path", ["dsh-text/agent.md", "dsh-text.md"])
async def test_an_older_agent_with_tools_is_left_alone_and_not_used(user, path):
    old = user.write(user.home / ".gemini/config/agents" / path, OLD_AGENT)
    async with hosting() as host:
        await host.ask(inline({"tool": "search_web"}, "fine"))
    assert (old.read_text(), flags(user.agy.starts[0])["agent"]) == (OLD_AGENT, ["harness-text-v2"])


async def test_a_tool_less_agent_of_the_users_is_used_as_it_is(user):
    keys = (
        "tools: []\nexcludeDefaultComponents: true\ninheritMcp: false\ninheritCustomizations: false\n---\nP"
    )
    own = user.write(agent_file(user), text := OLD_AGENT.replace("---\nP", keys))
    async with hosting() as host:
        await host.ask("hi")
    assert (own.read_text(), flags(user.agy.starts[0])["agent"]) == (text, ["dsh-text"])


async def test_an_agent_of_ours_that_was_given_tools_is_refused(user):
    user.write(agent_file(user), OLD_AGENT)
    changed = user.write(agent_file(user, "harness-text-v2"), "---\nname: [\n---\n")
    async with hosting() as host:
        assert str(changed) in (await error_of(host, "hi")).message
    assert not user.agy.starts


async def test_without_provisioning_nothing_is_written(user):
    async with hosting(provisionAgent=False) as host:
        error = await error_of(host, "hi")
    assert (error.code, "provisionAgent" in error.message) == (ErrorCode.INVALID_REQUEST, True)
    assert not (user.home / ".gemini").exists()


async def test_an_agy_without_settings_is_told_to_update(user):
    user.agy.configure(version="1.2.12")
    async with hosting() as host:
        assert "`agy update`" in (await error_of(host, "hi")).message


@pytest.mark.parametrize(
    ("settings", "may_write", "may_run"),
    [
        ({}, False, False),
        ({"mode": "accept-edits"}, True, False),
        ({"skipPermissions": True}, True, True),
        ({"mode": "plan"}, False, False),
        ({"mode": "plan", "skipPermissions": True}, False, False),
    ],
)
async def test_tool_mode_allows_only_what_its_settings_say(user, settings, may_write, may_run):
    save_settings(user, toolPermission="always-proceed")
    async with hosting(textOnly=False, **settings) as host:
        for attempt, allowed in ((writing, may_write), (running, may_run)):
            answer = await answer_to(host, asking(attempt(user, force=True), workspace=user.cwd))
            assert (made(user), answer.tool_calls) == (allowed, ())
            (user.cwd / "made.txt").unlink(missing_ok=True)
    start = user.agy.starts[0]
    assert [start["cwd"]] == flags(start)["add-dir"][:1] == [str(user.cwd)]


async def test_a_refusal_names_the_tool_and_both_ways_out(user):
    async with hosting(textOnly=False) as host:
        error = await error_of(host, running(user))
    assert error.code == ErrorCode.TOOL_DENIED
    for words in ("run_command", "`textOnly: true`", "`skipPermissions: true`", "outside any sandbox"):
        assert words in error.message


@pytest.mark.parametrize("path", ["work/_agent/hooks.json", ".agents/hooks.json", "work/.agents/agents/a.md"])
async def test_plan_mode_refuses_a_workspace_whose_hooks_would_run(user, path):
    (user.root / ".git").mkdir()
    hooks = user.write(user.root / path, "name: harness-read-v2")
    async with hosting(textOnly=False, mode="plan") as host:
        assert str(hooks) in (await error_of(host, asking("hi", workspace=user.cwd))).message
    assert not user.agy.starts


async def test_the_users_own_restrictions_survive_ours(user):
    rules = {"deny": ["read_file(/secrets)"], "ask": ["read_file(/mail)"]}
    save_settings(user, toolPermission="strict", permissions=rules)
    async with hosting(textOnly=False) as host:
        await host.ask("hi")
        await route_of(host).agy.outcome(Call(Launch(Containment.READ_ONLY, str(user.cwd)), "hi", 20_000))
    agent, read_only = (flags(start)["settings"][0] for start in user.agy.starts)
    assert "toolPermission" not in agent
    assert "read_file(/secrets)" in agent["permissions"]["deny"]
    assert "read_file(/secrets)" in read_only["permissions"]["deny"]
    assert read_only["permissions"]["ask"] == rules["ask"]


async def test_edits_allow_no_command_unless_permissions_are_skipped(user):
    async with hosting() as host:
        for attempt, skip, allowed in (
            (running, False, False),
            (writing, False, True),
            (running, True, True),
        ):
            launch = Launch(Containment.EDITS, str(user.cwd), skip_permissions=skip)
            await route_of(host).agy.outcome(Call(launch, attempt(user, force=True), 20_000))
            assert made(user) == allowed
            (user.cwd / "made.txt").unlink(missing_ok=True)


async def test_a_read_only_turn_of_the_default_agent_can_be_followed_by_edits(user):
    conversation = None
    async with hosting() as host:
        for containment, allowed in ((Containment.READ_ONLY, False), (Containment.AGENT_EDITS, True)):
            launch = Launch(containment, str(user.cwd), default_agent=True)
            outcome = await route_of(host).agy.outcome(Call(launch, writing(user), 20_000, conversation))
            assert (outcome.error, made(user)) == (None, allowed)
            conversation = outcome.conversation


async def test_each_setting_reaches_agy(user, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:2")
    for name in ("root", "more 文件"):
        (user.home / name).mkdir()
    settings = {"cwd": "~/root", "addDirs": ["~/more 文件"], "sandbox": True, "disableSlashCommands": False}
    settings |= {"settings": {"modelProvider": "gemini"}, "printTimeout": "1m30s"}
    settings["args"] = ["--gemini_dir", str(user.home / "elsewhere")]
    async with hosting(**settings, proxy="http://127.0.0.1:1", geminiConfigDir="~/elsewhere/config") as host:
        await host.ask("a private prompt")
    (start,) = user.agy.starts
    given, env = flags(start), start["env"]
    assert (start["cwd"], given["add-dir"]) == (str(user.home / "root"), [str(user.home / "more 文件")])
    assert (given["print-timeout"], given["settings"][0]["modelProvider"]) == (["1m30s"], "gemini")
    assert ("sandbox" in given, "disable-slash-commands" in given, len(given["settings"])) == (True, False, 1)
    assert start["argv"][-4:-2] == settings["args"]
    assert "private" not in json.dumps(start)
    assert (env["HTTP_PROXY"], env["HTTPS_PROXY"], "https_proxy" in env) == (
        *["http://127.0.0.1:1"] * 2,
        False,
    )
    assert env["NO_PROXY"] == "localhost,127.0.0.1,::1"
    assert (user.home / "elsewhere/config/agents/dsh-text/agent.md").exists()


def test_a_flag_or_key_that_we_own_is_a_config_error_naming_the_way(user):
    user.configure(args=["--model=x", "-dangerously-skip-permissions", "-p"], settings={"agentMode": "auto"})
    errors = user.run("--dump-config", status=1).stderr
    for fix in ("set `model`", "set `skipPermissions`", "sets this flag itself", "Use `mode`"):
        assert fix in errors
