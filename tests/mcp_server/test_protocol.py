"""What a client sees of the server itself, on both protocols."""

import json
import re
import shutil
import sys

import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import PromptReference

from harness import checked_arguments
from support.agy import inline
from support.mcp_client import PROTOCOLS, Server, text_of, write
from support.user import eventually, shared_data

#: The npm server's tools in its order, with their arguments.
KNOWN_TO_CLIENTS = {
    "ask-antigravity": "prompt model skipPermissions sandbox cd workingDir addDirs sessionId conversationId "
    "resetSession continueLatest timeout responseMode dryRun",
    "batch-antigravity": "tasks model skipPermissions parallel concurrency stopOnError timeout workingDir",
    "review-changes": "prompt uncommitted base commit title model workingDir timeout",
    "plan-antigravity": "goal contextFiles constraints acceptance format model workingDir timeout",
    "brainstorm": "prompt model cd methodology domain constraints existingContext ideaCount includeAnalysis",
    "bg-antigravity": "action prompt label model skipPermissions sandbox workingDir cd addDirs timeout "
    "taskId lines signal",
    "digest-antigravity": "question paths workingDir recursive extensions exclude maxBytesPerFile "
    "maxTotalBytes shape model timeout",
    "delegate-antigravity": "action task acceptanceCriteria baseBranch branchName workingDir autoTest model "
    "timeout taskId cleanup",
    "list-sessions": "action sessionId",
    "health": "sessionId verbose",
    "list-models": "",
    "ping": "prompt",
    "Help": "",
    "version": "",
    "metrics": "",
}


def tools_of(server):
    return {tool.name: tool for tool in server.request("list_tools", cache_mode="refresh").tools}


def test_every_tool_and_argument_of_the_npm_server_is_offered(server):
    tools = tools_of(server)
    assert server.client.server_info.name == "antigravity-mcp"
    assert list(tools) == list(KNOWN_TO_CLIENTS)
    for name, arguments in KNOWN_TO_CLIENTS.items():
        properties = tools[name].input_schema["properties"]
        assert properties.keys() >= set(arguments.split())
        assert properties.get("skipPermissions", {"default": False})["default"] is False


def test_input_schemas_keep_to_what_every_models_api_takes(server):
    def check(schema):
        assert schema["type"] in ("string", "number", "integer", "boolean", "array", "object")
        assert schema.keys().isdisjoint({"maxItems", "$ref", "anyOf", "oneOf", "allOf", "const"})
        if schema["type"] == "array":
            check(schema["items"])
        elif schema["type"] == "object":
            assert schema["properties"]
            for part in schema["properties"].values():
                check(part)

    for tool in tools_of(server).values():
        for argument in tool.input_schema["properties"].values():
            check(argument)


def assert_accepts_all_of(ours, theirs, where):
    for rule, value in theirs.items():
        if rule == "properties":
            for name in value:
                assert_accepts_all_of(ours[rule][name], value[name], f"{where}.{name}")
        elif rule == "items":
            assert_accepts_all_of(ours[rule], value, where)
        elif rule == "enum":
            assert set(ours[rule]) >= set(value), where
        elif rule != "additionalProperties" and not (rule == "default" and where.endswith("skipPermissions")):
            assert ours[rule] == value, f"{where}: {rule}"


def test_schemas_and_hints_cover_those_recorded_from_the_npm_server(server):
    tools = tools_of(server)
    for theirs in json.loads((shared_data("spec") / "mcp-tools.json").read_bytes())["tools"]:
        ours = tools[theirs["name"]].model_dump(by_alias=True, exclude_none=True)
        assert_accepts_all_of(ours["inputSchema"], theirs["inputSchema"], theirs["name"])
        assert_accepts_all_of(ours.get("outputSchema"), theirs.get("outputSchema", {}), theirs["name"])
        assert ours["annotations"] == theirs["annotations"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({}, '"prompt" is a required property'),
        ({"prompt": None}, 'prompt: null is not of type "string"'),
        ({"prompt": "x", "timeout": "5"}, 'timeout: "5" is not of type "number"'),
        ({"prompt": "x", "mode": "x" * 100_000}, "is not one of"),
        (
            {"prompt": "x", "working_dir": "/", "dry_run": True},
            "`workingDir`?), `dry_run` (did you mean `dryRun`?)",
        ),
    ],
)
def test_bad_arguments_are_a_short_error_that_names_them(server, arguments, complaint):
    text = server.error("ask-antigravity", **arguments)
    assert text.startswith("Error executing ask-antigravity: ")
    assert complaint in text
    assert len(text) < 600


def test_an_unknown_argument_is_refused_at_any_depth_before_anything_runs(server, agy):
    assert "`colour`. Nothing was done. It takes: prompt." in server.error("ping", colour="red")
    refusal = server.error("batch-antigravity", tasks=[{"task": "x"}, {"task": "y", "priorty": "low"}])
    assert "(did you mean `priority`?) in tasks[1]" in refusal
    assert not agy.received()


def test_a_blank_optional_argument_is_absent(server):
    blanks = {"mode": "", "model": None, "jsonSchema": {}, "addDirs": [], "sessionId": " ", "timeout": None}
    plain = server.text("ask-antigravity", prompt="x", dryRun=True)
    assert server.text("ask-antigravity", prompt="x", dryRun=True, **blanks) == plain
    assert server.data("batch-antigravity", tasks=[{"task": "x", "priority": ""}])["successful"] == 1


@pytest.mark.parametrize(
    ("argument", "given", "read"),
    [
        ({"default": 5}, None, 5),
        ({"default": 5}, 0, 0),
        ({"default": True}, False, False),
        ({"type": ["integer", "null"], "default": 5}, None, None),
        ({"minLength": 0, "default": ","}, " ", " "),
        ({"enum": ["", "a"], "default": "a"}, "", ""),
        (
            {"properties": {"a": {}}, "additionalProperties": True},
            {"b": {"c": ""}, "d": None},
            {"b": {"c": ""}, "d": None},
        ),
        ({"type": "object"}, {"b": None}, {"b": None}),
    ],
)
def test_a_value_that_means_something_reaches_any_plugins_tool(argument, given, read):
    assert checked_arguments({"properties": {"x": argument}}, {"x": given}) == {"x": read}


def test_text_comes_back_whole_and_an_unknown_tool_or_prompt_is_a_protocol_error(server):
    with pytest.raises(MCPError, match="Unknown prompt") as raised:
        server.request("complete", PromptReference(type="ref/prompt", name="no"), {"name": "a", "value": ""})
    assert raised.value.code == -32602
    assert server.text("ping", prompt="  回声\n") == "  回声\n"
    with pytest.raises(MCPError, match=r"Unknown tool: help.*Help"):
        server.request("call_tool", "help", {})


def test_prompts_ask_for_a_call_with_typed_values(server):
    prompts = server.request("list_prompts").prompts
    assert len(prompts) == 10
    assert all(prompt.name in KNOWN_TO_CLIENTS for prompt in prompts)
    given = {"prompt": "12", "ideaCount": "3", "includeAnalysis": "false", "domain": ""}
    [message] = server.request("get_prompt", "brainstorm", given).messages
    request, _, arguments = message.content.text.partition("\n")
    assert "brainstorm" in request
    assert json.loads(arguments) == {"prompt": "12", "ideaCount": 3, "includeAnalysis": False}
    with pytest.raises(MCPError, match="needs prompt"):
        server.request("get_prompt", "brainstorm", {})


@pytest.mark.parametrize(
    ("prompt", "argument", "typed", "values"),
    [
        ("ask-antigravity", "model", "gemini 3.1", ["Gemini 3.1 Pro (High)", "Gemini 3.1 Pro (Low)"]),
        ("ask-antigravity", "model", "claude-", ["claude-sonnet-4-6"]),
        ("brainstorm", "methodology", "D", ["divergent", "design-thinking"]),
        ("list-sessions", "action", "", ["list", "delete", "clear"]),
        ("ping", "prompt", "", []),
    ],
)
def test_completions_come_from_the_catalog_and_the_schemas(server, prompt, argument, typed, values):
    reference = PromptReference(type="ref/prompt", name=prompt)
    found = server.request("complete", reference, {"name": argument, "value": typed}).completion
    assert (found.values, found.total, found.has_more) == (values, len(values), False)


def test_progress_follows_the_stream(server, agy, project):
    progress = []
    prompt = inline("first words", {"sleep": 0.3}, {"tool": "search_web"}, {"sleep": 0.3}, " last")
    assert not server.begin("ask-antigravity", progress, prompt=prompt, workingDir=project).result().is_error
    assert [count for count, _ in progress] == list(range(len(progress)))
    assert any("first words" in message for _, message in progress)
    assert any("search_web" in message for _, message in progress)


def test_a_call_that_ends_at_once_sends_no_progress(server):
    progress = []
    assert server.begin("ping", progress, prompt=5).result().is_error
    assert not progress


def test_models_help_and_versions_come_from_agy(server):
    models = server.data("list-models")
    assert ("claude-sonnet-4-6", "Claude Sonnet 4.6 (Thinking)") in zip(
        models["modelIds"], models["models"], strict=True
    )
    assert "--conversation" in server.text("Help")
    version = server.data("version")
    assert (version["agyCli"], version["nodeJs"]) == ("1.5.19", "n/a")
    assert version["python"] == sys.version.split()[0]


def test_health_shows_checks_quota_and_the_session(server, agy):
    server.call("ask-antigravity", prompt="hello", sessionId="checked")
    health = server.data("health", sessionId="checked")
    assert health["status"] == "healthy", health["issues"]
    assert health["agyCli"]["installed"] is health["agyCli"]["authenticated"] is True
    assert "Gemini 3.1 Pro (Low)" in health["agyCli"]["models"]
    assert health["session"]["found"] is health["session"]["hasConversationId"] is True
    assert health["checks"]
    assert all(0 <= quota["remaining"] <= 1 for quota in health["quota"]) and health["quota"]  # noqa: PT018

    agy.configure(account="signed-out")
    health = server.data("health", sessionId="absent")
    assert health["status"] != "healthy"
    assert health["agyCli"]["authenticated"] is False
    assert len(health["issues"]) > 1
    assert "absent" in health["issues"][-1]


def test_metrics_count_calls_errors_tokens_and_warm_hits(server, agy, project):
    def metrics():
        return {
            name: float(value) for name, value in re.findall(r"(?m)^(a\S+) (\S+)$", server.text("metrics"))
        }

    before = metrics()
    results = [
        server.data("ask-antigravity", prompt="hi", sessionId="m", workingDir=project) for _ in range(2)
    ]
    server.error("ask-antigravity", prompt=inline({"fail": "quota"}), sessionId="m", workingDir=project)
    grown = {name: value - before.get(name, 0) for name, value in metrics().items()}
    assert grown["agy_invocations_total"] == 3
    assert grown["agy_warm_hits_total"] == 2
    assert grown['agy_errors_total{code="QUOTA"}'] == 1
    assert grown['agy_tokens_total{kind="output"}'] == sum(it["usage"]["outputTokens"] for it in results) > 0
    assert grown['agy_tool_calls_total{tool="ask-antigravity",outcome="error"}'] == 1
    assert grown['agy_tool_duration_seconds_bucket{tool="ask-antigravity",le="+Inf"}'] == 3


def test_starting_spawns_nothing_and_writes_nothing_but_a_cache(user):
    with Server(user, command=("harness", "mcp")) as server:
        assert len(tools_of(server)) == 15
        assert (
            server.data("list-sessions")["sessions"]
            == server.data("bg-antigravity", action="list")["tasks"]
            == []
        )
        server.call("ask-antigravity", prompt="x", sessionId="s", resetSession=True, dryRun=True)
        assert not server.process.children()
    assert not user.agy.starts
    written = [*user.home.iterdir(), *user.cwd.iterdir(), *user.config.glob("*")]
    assert {path.name for path in written} <= {"cache", "state"}


@pytest.mark.parametrize("mode", PROTOCOLS)
def test_a_patch_edit_applies_with_no_failed_request(user, mode):
    patch = [
        {"id": "llm-antigravity", "config": {"proxy": "http://127.0.0.1:9"}},
        {"id": "tools-antigravity", "config": {"allowSkipPermissions": False}},
        {"id": "mcp-server", "config": {"disabledTools": ["brainstorm"], "heartbeatMs": 100}},
    ]
    user.configure("tools-antigravity", allowSkipPermissions=True)
    gate = user.root / "gate"
    waiting = {"tool": "run_command", "args": {"CommandLine": f"until [ -e '{gate}' ]; do sleep 0.05; done"}}
    with Server(user, mode) as server:
        if mode == "auto":
            listening = server.portal.wrap_async_context_manager(
                server.client.listen(tools_list_changed=True)
            )
            changes = listening.__enter__()
        slow = server.begin("ask-antigravity", prompt=inline(waiting, "slow answer"), skipPermissions=True)
        server.call("ask-antigravity", prompt="remember M1", sessionId="s")
        eventually(lambda: user.agy.events("child"))
        user.write("cordis.patch.yml", json.dumps(patch))

        def still_offered():
            assert server.text("ask-antigravity", prompt=inline({"recall": r"M\d"}), sessionId="s") == "M1"
            return "brainstorm" in tools_of(server)

        eventually(lambda: not still_offered())
        still_offered()
        last = next(start for start in user.agy.starts if start["pid"] == user.agy.messages[-1]["pid"])
        assert last["env"]["HTTPS_PROXY"] == "http://127.0.0.1:9"
        assert "allowSkipPermissions" in server.error("ask-antigravity", prompt="x", skipPermissions=True)
        gate.touch()
        assert text_of(slow.result()) == "slow answer"

        beats = []
        server.begin("ask-antigravity", beats, prompt=inline({"sleep": 0.6}, "done")).result()
        assert len(beats) >= 3
        if mode == "auto":
            assert type(server.portal.call(anext, changes)).__name__ == "ToolsListChanged"
            listening.__exit__(None, None, None)
        else:
            assert "notifications/tools/list_changed" in server.notifications


PLUGIN = """
import sys
from harness import Tool, ToolResult, hookimpl

print("noise on import")

async def divide(arguments, progress):
    print("noise in a call")
    if arguments["top"] < 0:
        return "no ToolResult" if arguments["top"] == -1 else sys.exit(3)
    return ToolResult(repr(arguments["top"] // arguments["bottom"]))

@hookimpl
def register_tools(context):
    numbers = {"top": {"type": "integer"}, "bottom": {"$ref": "#/$defs/two"}}
    schema = {"type": "object", "properties": numbers, "$defs": {"two": {"type": "integer", "default": 2}}}
    return [Tool("divide", "Divide.", schema, divide)]
"""


def test_any_plugins_tools_are_served_although_it_prints_or_raises(user):
    files = {
        "sums/__init__.py": PLUGIN,
        "sums/schema/sums.json": '{"type": "object"}',
        "sums-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: sums\nVersion: 1\n",
        "sums-1.dist-info/entry_points.txt": "[harness.plugins]\nsums = sums\n",
    }
    user.write("cordis.patch.yml", "- insert: [{id: sums, name: sums}]")
    env = {"PYTHONPATH": str(write(user.root / "site", files)), "PYTHONUNBUFFERED": "1"}
    with Server(user, env=env) as server:
        assert server.text("divide", top=9.0) == "4"
        assert server.error("divide", top=1, bottom=0).startswith("Error executing divide: ZeroDivisionError")
        assert "must return a ToolResult" in server.error("divide", top=-1)
        assert "SystemExit" in server.error("divide", top=-2)
        assert "noise on import\n" in server.stderr
        assert "noise in a call\n" in server.stderr
        assert not server.notifications


def test_the_server_answers_while_git_is_slow(user):
    started, gate = user.root / "started", user.root / "gate"
    wait = f"touch '{started}'; until [ -e '{gate}' ]; do sleep 0.02; done"
    script = f'#!/bin/sh\n{wait}\nexec {shutil.which("git")} "$@"\n'
    user.write(user.agy.command.with_name("git"), script).chmod(0o755)
    write(user.cwd, {"a.txt": "a"})
    with Server(user) as server:
        digest = server.begin("digest-antigravity", question="?", paths=["."])
        eventually(started.exists)
        assert server.text("ping") == "Pong!"
        gate.touch()
        assert not digest.result().is_error
