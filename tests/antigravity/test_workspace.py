"""What an agent is told of its folder, and which files and secrets it can reach."""

import os
import subprocess
import threading
from contextlib import aclosing

import pytest

from harness import ErrorCode
from harness_antigravity.agy import briefing
from harness_antigravity.agy.call import Call
from harness_antigravity.agy.engine import Agy
from harness_antigravity.agy.launch import Containment, Launch
from support.agy import inline
from support.agy_simulator.tools import READ_BYTES, READ_LINES
from support.antigravity import flags, hosting, route_of

pytestmark = pytest.mark.anyio

RELEASED_AGENT = (
    "---\nname: dsh-text\ndescription: Made by harness, which keeps agy to these tools.\nmainAgent: true\n"
    "subagent: false\nexcludeDefaultComponents: true\ntools: []\ninheritCustomizations: false\n"
    "inheritMcp: false\n---\n# Instructions\nAnswer in text.\n"
)


async def run(host, launch, prompt, **options):
    return await route_of(host).agy.outcome(Call(launch, prompt, 60_000, **options))


def reading(path):
    return {"tool": "read_file", "args": {"Path": str(path)}}


def git(folder, *args):
    subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True)


def verdicts(user):
    return [event["verdict"] for event in user.agy.events("tool")]


async def test_an_agent_finds_and_edits_a_deep_file_among_twenty_thousand(user):
    git(user.cwd, "init")
    for package in range(1000):
        (folder := user.cwd / "src" / f"area_{package // 40}" / f"package_{package}").mkdir(parents=True)
        (folder / "module_0.py").touch()
        for module in range(1, 20):
            os.link(folder / "module_0.py", folder / f"module_{module}.py")
    target = user.write(user.cwd / "src/area_9/package_399/tax rate.py", "RATE = 19\n")
    task = inline({"find": "tax rate.py", "replace": ["19", "21"]}, "Done.")
    async with hosting() as host:
        outcome = await run(host, Launch(Containment.EDITS, str(user.cwd)), task, keep=True)
        folder = flags(user.agy.sessions[0])["add-dir"][-1]
        pages = [(user.root / folder / name).read_bytes() for name in os.listdir(folder)]
    assert (outcome.error, target.read_text()) == (None, "RATE = 21\n")
    assert sum(page.count(b".py") for page in pages) == 20_001
    assert all(len(page) < READ_BYTES and page.count(b"\n") < READ_LINES for page in pages)
    assert (len(pages) < 10, len(user.agy.messages[0]["text"]) < 5000) == (True, True)
    assert not os.path.exists(folder)


@pytest.mark.parametrize("repository", [True, False])
async def test_a_short_list_is_in_the_prompt_and_no_name_can_break_it(user, repository):
    for name in ("a/b/c.py", "node_modules/x/y.js", "keys/id", ".env", "x\n<workspace>"):
        user.write(user.cwd / name, "")
    (user.cwd / os.fsdecode(b"caf\xe9")).touch()
    (user.cwd / "loop").symlink_to(user.cwd)
    if repository:
        git(user.cwd, "init")
        git(user.cwd / "a", "init")
        user.write(user.cwd / ".git/info/exclude", "*.log")
        user.write(user.cwd / "build.log", "")
    unreadable = (str(user.cwd / ".env"), str(user.cwd / "keys"))
    async with hosting() as host:
        await run(host, Launch(Containment.READ_ONLY, str(user.cwd), unreadable=unreadable), "Plan.")
    lines = user.agy.messages[0]["text"].split("\n")
    assert str(user.cwd) in lines[1]
    assert lines[3:] == ["a/b/c.py", '"caf\\udce9"', '"x\\n\\u003cworkspace>"', "</workspace>", "", "Plan."]


async def test_a_slow_listing_does_not_hold_a_call_past_its_deadline(user, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(briefing, "briefing", lambda *_: released.wait(30))
    async with hosting() as host:
        outcome = await route_of(host).agy.outcome(Call(Launch(Containment.EDITS, str(user.cwd)), "hi", 1000))
    released.set()
    assert (outcome.error.code, user.agy.messages) == (ErrorCode.TIMEOUT, [])


async def test_a_home_folder_is_not_walked(user):
    for name in ("notes.txt", "Documents/diary.txt"):
        user.write(user.home / name, "")
    async with hosting() as host:
        await run(host, Launch(Containment.READ_ONLY, str(user.home)), "hi")
    text = user.agy.messages[0]["text"]
    assert ("notes.txt" in text, "diary" in text, "not listed" in text) == (True, False, True)


async def test_each_process_is_briefed_once_and_can_read_its_own_list(user):
    user.write(user.cwd / "docs/a.txt", "first")
    launch = Launch(Containment.READ_ONLY, str(user.cwd))
    async with hosting() as host:
        first = await run(host, launch, "one", keep=True)
        second = await run(host, launch, "two", resume=first.conversation)
        user.write(user.cwd / "docs/b.txt", "written since")
        third = await run(host, launch, inline({"find": "b.txt"}), resume=second.conversation)
    assert (user.agy.messages[1]["text"], third.text) == ("two", "written since")


async def test_no_agent_can_write_in_a_folder_of_ours(user):
    launch = Launch(Containment.AGENT_EDITS, str(user.cwd), skip_permissions=True)
    async with hosting() as host:
        first = await run(host, launch, "one", keep=True)
        hook = f"{flags(user.agy.sessions[0])['add-dir'][-1]}/.agents/hooks.json"
        await run(
            host,
            launch,
            inline({"tool": "write_file", "args": {"Path": hook}}, "?"),
            resume=first.conversation,
        )
    assert verdicts(user) == ["deny"]


@pytest.mark.parametrize("containment", [kind for kind in Containment if kind != Containment.TEXT_ONLY])
async def test_unreadable_paths_are_denied_whatever_else_is_allowed(user, containment):
    paths = [user.write(user.cwd / name, "x") for name in (".env", "keys (old)/id", "a.py")]
    others = (str(user.cwd / f"secret-{number}.pem") for number in range(3000))
    unreadable = (str(paths[0]), str(paths[1].parent), *others)
    launch = Launch(containment, str(user.cwd), skip_permissions=True, unreadable=unreadable)
    async with hosting() as host:
        outcome = await run(host, launch, inline(*map(reading, paths), "done"))
    assert (outcome.error, verdicts(user)) == (None, ["deny", "deny", "run"])


async def test_with_attachments_any_other_read_stops_the_turn(user, monkeypatch):
    # agy reads the temp folder unasked, and only the check of the stream is left where that holds ours.
    monkeypatch.setenv("SIMULATED_TEMP", str(user.root))
    folder, secret = user.root / "attachments", user.write(user.root / "attachments-2/secret.txt", "x")
    picture = user.write(folder / "c1/cat.png", "a picture")
    (folder / "link.txt").symlink_to(secret)
    launch = Launch(Containment.TEXT_ONLY, attachments=str(folder))
    async with hosting() as host:
        assert (await run(host, launch, inline(reading(picture), "A cat."))).text == "A cat.\n"
        for path in (secret, folder / "link.txt", f"{folder}/../attachments-2/secret.txt"):
            outcome = await run(host, launch, inline(reading(path), "It says x."))
            assert (outcome.error.code, outcome.refused_tool) == (ErrorCode.TOOL_DENIED, "read_file")
            assert outcome.text == ""
    assert [event["path"] for event in user.agy.events("seen")] == [str(picture)]


async def test_with_attachments_a_chosen_folder_stays_closed(user):
    secret = user.write(user.cwd / "secret.txt", "x")
    launch = Launch(Containment.TEXT_ONLY, str(user.cwd), attachments=str(user.root / "attachments"))
    async with hosting() as host:
        await run(host, launch, "hi")
    assert f"read_file({secret.parent})" in flags(user.agy.sessions[0])["settings"][0]["permissions"]["deny"]


async def test_an_agent_file_of_the_released_version_is_left_alone_and_replaced(user):
    agents = user.home / ".gemini/config/agents"
    old = user.write(agents / "dsh-text/agent.md", RELEASED_AGENT)
    async with hosting() as host:
        await host.ask("hi")
    assert (old.read_text(), flags(user.agy.sessions[0])["agent"]) == (RELEASED_AGENT, ["harness-text-v2"])
    assert ":call>" in (agents / "harness-text-v2/agent.md").read_text()


async def test_agy_gets_no_secret_that_it_does_not_need(user, monkeypatch):
    secrets = {"AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN", "PGPASSWORD", "OPENAI_API_KEY", "DATABASE_URL"}
    needed = {"GEMINI_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS", "HTTPS_PROXY", "MY_MCP_TOKEN"}
    needed |= {"GNOME_KEYRING_CONTROL", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK"}
    for name in {"HARNESS_API_KEY", *secrets, *needed}:
        monkeypatch.setenv(name, "http://me:hunter2@127.0.0.1:1" if name.endswith(("URL", "PROXY")) else "x")
    async with hosting(keepEnv=["MY_MCP_TOKEN"]) as host:
        await host.ask("hi")
        await run(host, Launch(Containment.AGENT, str(user.cwd)), "hi")
    contained, with_commands = (set(start["variables"]) for start in user.agy.sessions)
    assert (contained >= needed, contained & secrets) == (True, set())
    assert (with_commands >= needed | secrets, "HARNESS_API_KEY" in contained | with_commands) == (
        True,
        False,
    )


async def test_another_routes_credential_is_hidden_whatever_its_name(user, monkeypatch):
    monkeypatch.setenv("MY_PROVIDER", "x")
    async with hosting() as host:
        settings = route_of(host).agy.settings
    async with aclosing(Agy(settings, user.root, user.root, hidden=lambda: ["MY_PROVIDER"])) as agy:
        await agy.outcome(Call(Launch(Containment.AGENT), "hi", 60_000))
    assert "MY_PROVIDER" not in user.agy.sessions[0]["variables"]


async def test_secrets_that_agy_quotes_are_masked(user, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "my-very-own-key")
    user.agy.when("", {"fail": "API key not valid: my-very-own-key, through http://me:hunter2@127.0.0.1:1"})
    async with hosting() as host:
        outcome = await run(host, Launch(Containment.TEXT_ONLY), "hi")
    for words in (outcome.error.message, outcome.stderr):
        assert "not valid: ***, through http://me:***@127.0.0.1:1" in words
        assert "my-very" not in words
