"""The tools' calls go through the host: any route, aliases, the memory of a spent quota, and the call log."""

import json

from support.agy import inline
from support.jobs import BG, ended
from support.mcp_client import Server, commit, edit, write
from support.reading import DIGEST, REVIEW, digest
from support.scripted_route import Scripted
from support.user import eventually

ASK = "ask-antigravity"
TOOLS_ON = {"id": "tools-antigravity", "disabled": False}
AGY_ON = {"id": "llm-antigravity", "disabled": False}


def test_review_digest_and_brainstorm_need_no_agy_and_size_their_parts_by_the_window(user):
    route = Scripted(user)
    route.configure(TOOLS_ON)
    commit(user.cwd, {"start": "x"})
    write(user.cwd, {f"{number}.txt": f"M{number}\n" + "word\n" * 8000 for number in range(5)})
    with Server(user) as server:
        small = digest(server, user.cwd, model="small")
        prompts = [json.dumps(request["messages"]) for request in route.requests]
        assert small["modelCalls"] == len(prompts) == small["parts"] + 1 > 2
        assert small["modelCalls"] == digest(server, user.cwd, model="small", dryRun=True)["modelCalls"]
        assert max(len(prompt.replace("\\n", "n")) for prompt in prompts) < 32_000 * 3
        assert all(f"M{number}" in "".join(prompts) for number in range(5))

        large = server.data(REVIEW, model="scripted/org/large", timeout=5000)
        assert (large["modelCalls"], large["model"]) == (1, "scripted/org/large")
        wanted = {"text_only": True, "one_off": True, "timeout_ms": 5000, "caller": f"mcp:{REVIEW}"}
        assert route.requests[-1].items() >= wanted.items()
        assert "assumed" in server.data(REVIEW, model="scripted/unlisted", dryRun=True)["notes"][0]
        server.call("brainstorm", prompt="x")
        assert "not a running Antigravity route" in server.error(ASK, prompt="x")
    assert not user.agy.starts


def test_a_spent_quota_is_remembered_an_alias_moves_on_and_each_call_is_logged_once(user):
    route = Scripted(user)
    gemini, claude = "antigravity-local/gemini-3.8-flash-high", "antigravity-local/claude-sonnet-4-6"
    models = {"smart": [gemini, "scripted/small"], "agents": [gemini, "scripted/small", claude]}
    remember = {"id": "spent-quota", "config": {"remember": True}}
    tools = TOOLS_ON | {"config": {"textModel": "smart"}}
    route.configure(tools, AGY_ON, remember, {"id": "aliases", "config": {"models": models}})
    commit(user.cwd, {"a.py": "a"})
    with Server(user) as server:
        for _ in range(2):
            server.call(ASK, prompt="x", sessionId="s", model=gemini)
        task = server.data(BG, action="start", prompt=inline({"fail": "quota"}), model=gemini)["task"]
        assert ended(server, task["taskId"])["error"]["code"] == "QUOTA"
        assert "QUOTA" in server.error("plan-antigravity", goal="x", model=gemini)
        assert len(user.agy.messages) == 3
        assert "scripted/small" in server.text(DIGEST, question="?", paths=["."])
        assert server.data(ASK, prompt="x", model="agents")["model"] == "claude-sonnet-4-6"
        assert "needs agy's own agent" in server.error(ASK, prompt="x", model="scripted/small")
    records = json.loads(user.run("logs", "--json").stdout)
    callers = [ASK, ASK, BG, "plan-antigravity", DIGEST, ASK]
    assert [record["caller"] for record in records] == [f"mcp:{tool}" for tool in callers]
    assert [record["start"] for record in records[:3]] == ["cold", "continued", "cold"]
    assert [record["outcome"] for record in records] == ["stop", "stop", "QUOTA", "QUOTA", "stop", "stop"]
    assert records[1]["outputTokens"] > 0


def test_a_task_that_has_begun_to_edit_is_not_repeated_on_the_next_model(user):
    members = ["antigravity-local/gemini-3.8-flash-high", "antigravity-local/claude-sonnet-4-6"]
    user.configure("aliases", models={"sm*": members})
    with Server(user) as server:
        task = inline(edit("a", "x"), {"fail": "quota"})
        assert "QUOTA" in server.error("batch-antigravity", tasks=[{"task": task}], model="smart")
    assert len(user.agy.messages) == 1


def test_a_batch_goes_on_when_an_edit_replaces_its_route(user):
    gate = user.root / "gate"
    with Server(user) as server:
        tasks = [{"task": inline({"wait_for": str(gate)}, "one")}, {"task": inline("two")}]
        batch = server.begin("batch-antigravity", tasks=tasks)
        eventually(lambda: user.agy.messages)
        user.configure(provider="renamed")
        eventually(
            lambda: not server.begin(ASK, prompt="x", model="renamed/claude-sonnet-4-6").result().is_error
        )
        gate.touch()
        assert [each.get("output") for each in batch.result().structured_content["results"]] == ["one", "two"]


def test_config_check_fails_when_the_tools_name_no_agy_route_but_not_without_agy(user):
    user.configure("tools-antigravity", route="nosuch")
    result = user.run("config", "check", status=1)
    assert "config set tools-antigravity.route llm-antigravity" in result.stdout + result.stderr
    Scripted(user).configure(TOOLS_ON)
    user.run("config", "check")
