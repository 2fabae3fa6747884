"""Questions, plans, ideas and batches."""

import json

import pytest

from support.agy import inline
from support.mcp_client import Server, commit, edit, shell, text_of
from support.user import eventually

ASK = "ask-antigravity"
PLAN = {
    "summary": "Add it",
    "steps": [
        {"id": "1", "title": "Edit", "rationale": "Needed", "files": ["a.py"], "estimatedComplexity": "low"}
    ],
    "filesToTouch": ["a.py"],
    "filesToRead": [],
    "risks": [{"description": "None", "mitigation": "Test"}],
    "openQuestions": [],
    "outOfScope": [],
}


def flag(launch, name):
    """A flag's value in either spelling, True for a bare switch, or None."""
    argv = launch["argv"]
    for place, word in enumerate(argv):
        if word.startswith(f"{name}="):
            return word.partition("=")[2]
        if word == name:
            return (
                True if argv[place + 1 :][:1] == [] or argv[place + 1].startswith("--") else argv[place + 1]
            )
    return None


def test_an_ask_runs_the_default_agent_in_its_folder_and_reports_its_conversation(server, agy, project):
    result = server.call(ASK, prompt="Reply with exactly: 你好", workingDir=project)
    assert text_of(result) == result.structured_content["answer"] == "你好"
    assert result.structured_content["conversationId"] == agy.messages[-1]["conversation"]
    assert result.structured_content["usage"]["outputTokens"] > 0
    assert agy.heard().endswith("\nReply with exactly: 你好")
    assert agy.launch()["cwd"] == str(project)
    assert not any(
        flag(agy.launch(), name) for name in ("--agent", "--model", "--dangerously-skip-permissions")
    )


def test_arguments_reach_agy(server, agy, project, tmp_path):
    server.call(
        ASK,
        prompt="x",
        cd="no such folder",
        workingDir=project,
        model="gemini 3.1 PRO (low)",
        sandbox=True,
        addDirs=[".."],
    )
    assert flag(agy.launch(), "--model") == "gemini-3.1-pro-low"
    assert flag(agy.launch(), "--sandbox")
    assert any(word.endswith(str(tmp_path.resolve())) for word in agy.launch()["argv"])
    server.call(ASK, prompt="x", cd=project, model="gemini-3.8-flash", effort="low")
    assert flag(agy.launch(), "--effort") == "low"


@pytest.mark.parametrize("steps", [["1", "10"], ["    indented\n", "  code"], ["长" * 3000]])
def test_answers_are_whole(server, steps):
    assert server.text(ASK, prompt=inline(*steps)) == "".join(steps)


def test_half_an_emoji_from_agy_does_not_end_the_server(server):
    update = {"step_index": 1, "state": "DONE", "step_type": "agent_response", "text_delta": "half \ud83d"}
    raw = json.dumps({"event": "step_update", "step_update": update}) + "\n"
    assert server.text(ASK, prompt=inline({"stdout": raw}, ".")).startswith("half ")
    assert server.text("ping") == "Pong!"


@pytest.mark.parametrize("filler", ["汉" * 44_000, "a\0b", "--help /model x", "word " * 90_000], ids=len)
def test_any_prompt_arrives_whole(server, agy, filler):
    answer = server.text(ASK, prompt=f"{filler[:20]} M1 {filler} M2 {inline({'recall': 'M[0-9]'})}")
    assert answer == "M1 M2"
    assert agy.heard().count(filler[0]) >= filler.count(filler[0])


def test_a_huge_prompt_or_an_agy_that_dies_early_is_an_error_and_the_server_lives(server, agy, project):
    assert "CONTEXT_WINDOW_EXCEEDED" in server.error(ASK, prompt="word " * 2_000_000)
    agy.configure(account="signed-out")
    assert "AUTH" in server.error(ASK, prompt="word " * 80_000, workingDir=project)
    assert server.text("ping") == "Pong!"


def test_a_failure_is_an_error_with_its_code_and_the_partial_text(server):
    result = server.begin(ASK, prompt=inline("so far", {"fail": "quota"})).result()
    assert result.is_error
    assert "QUOTA" in text_of(result)
    assert "so far" in text_of(result)
    assert result.structured_content["error"]["code"] == "QUOTA"


@pytest.mark.parametrize(
    "arguments",
    [{"workingDir": "projcet"}, {"cd": "projcet"}, {"addDirs": ["projcet"]}, {"workingDir": "projcet\0"}],
)
def test_a_mistyped_folder_is_an_error_that_names_it(server, agy, arguments):
    assert "projcet" in server.error(ASK, prompt="x", **arguments)
    assert not agy.received()


@pytest.mark.parametrize("argument", ["model", "conversationId"])
@pytest.mark.parametrize("value", ["--dangerously-skip-permissions", "a\0b"])
def test_a_value_never_becomes_a_flag(server, project, argument, value):
    text = server.error(ASK, prompt=inline(shell("touch ran"), "ok"), workingDir=project, **{argument: value})
    assert "ValueError" not in text
    assert not (project / "ran").exists()


def test_nothing_is_written_or_run_without_leave_and_the_refusal_names_the_way_out(server, project):
    writing, running = inline(edit("a", "x"), "done"), inline(shell("touch b"), "done")
    assert "accept-edits" in server.error(ASK, prompt=writing, workingDir=project)
    refusal = server.error(ASK, prompt=running, workingDir=project, mode="accept-edits")
    assert "TOOL_DENIED" in refusal
    assert "command" in refusal.lower()
    assert "skipPermissions" in refusal
    assert "textOnly" not in refusal
    server.begin(ASK, prompt=writing, workingDir=project, mode="plan").result()
    assert not list(project.iterdir())

    server.call(ASK, prompt=writing, workingDir=project, mode="accept-edits")
    server.call(ASK, prompt=running, workingDir=project, skipPermissions=True)
    assert {file.name for file in project.iterdir()} == {"a", "b"}


def test_no_call_may_edit_the_whole_disk(server, agy):
    assert "workingDir" in server.error(ASK, prompt="x", mode="accept-edits", workingDir="/")
    assert "workingDir" in server.error("bg-antigravity", action="start", prompt="x", workingDir="/")
    assert not agy.received()


def test_the_routes_own_permissions_and_model_never_apply(user):
    user.configure(textOnly=False, skipPermissions=True, mode="accept-edits", model="claude-sonnet-4-6")
    with Server(user) as server:
        assert "TOOL_DENIED" in server.error(ASK, prompt=inline(edit("a", "x"), "done"))
    assert not flag(user.agy.sessions[0], "--model")
    assert not list(user.cwd.iterdir())


def test_a_schema_gives_validated_json(server):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    result = server.call(ASK, prompt=inline({"structured": {"n": 4}}), jsonSchema=schema)
    assert json.loads(text_of(result)) == result.structured_content["output"] == {"n": 4}
    assert "integer" in server.error(ASK, prompt=inline({"structured": {"n": "four"}}), jsonSchema=schema)
    assert "JSON Schema" in server.error(ASK, prompt="x", jsonSchema={"type": "nothing"})


def test_a_dry_run_shows_the_command_and_full_mode_adds_stderr(server, agy):
    argv = json.loads(server.text(ASK, prompt="private", model="claude-sonnet-4-6", dryRun=True))
    assert argv[0] == "agy"
    assert flag({"argv": argv}, "--model") == "claude-sonnet-4-6"
    assert not agy.received()
    noisy = inline({"stderr": "a warning\n"}, {"sleep": 0.05}, "answer")
    assert server.text(ASK, prompt=noisy) == "answer"
    assert "a warning" in server.text(ASK, prompt=noisy, responseMode="full").partition("answer")[2]


def processes_of(agy):
    """The agy that got the last message, and its children."""
    pids = {agy.messages[-1]["pid"]}
    return lambda: [it for it in agy.alive() if it.pid in pids | {c["pid"] for c in agy.events("child")}]


@pytest.mark.parametrize("stubborn", [False, True])
def test_cancelling_ends_agy_and_its_commands(server, agy, project, stubborn):
    agy.configure(ignore_signals=stubborn)
    prompt = inline(shell("touch started; sleep 60"))
    call = server.begin(ASK, prompt=prompt, workingDir=project, skipPermissions=True)
    eventually((project / "started").exists)
    running = processes_of(agy)
    assert len(running()) == 2
    call.cancel()
    eventually(lambda: not running(), timeout=3)


def test_a_timeout_holds_although_a_child_keeps_stdout_open(user):
    user.agy.configure(hold_stdout=True)
    user.configure(spareProcesses=0)
    with Server(user) as server:
        text = server.error(ASK, prompt=inline("begun", {"hang": True}), timeout=1000)
        assert "TIMEOUT" in text
        assert "begun" in text
        assert not user.agy.survivors(within=3)


def test_a_plan_is_validated(server, agy, project):
    commit(project, {"a.py": "M1", "notes/b.md": "unread", ".env": "KEY=hunter2"})
    agy.when("goal one", {"structured": PLAN})
    agy.when("goal two", {"structured": PLAN | {"steps": "soon"}})
    arguments = {"workingDir": project, "contextFiles": ["a.py", ".env"], "acceptance": ["tests pass"]}
    result = server.call("plan-antigravity", goal="goal one", constraints="no new files", **arguments)
    assert result.structured_content["plan"] == PLAN
    assert text_of(result).endswith("may hold credentials (1):\n- .env")
    assert all(words in agy.heard() for words in ("M1", "notes/b.md", "tests pass", "no new files"))
    assert "hunter2" not in agy.heard()
    assert [entry["path"] for entry in result.structured_content["leftOut"]] == [".env"]

    assert json.loads(server.text("plan-antigravity", goal="goal one", workingDir=project)) == PLAN

    failed = server.begin("plan-antigravity", goal="goal two", **arguments).result()
    assert failed.is_error
    assert failed.structured_content["plan"] is None
    assert "soon" in failed.structured_content["raw"]
    assert "gone.py" in server.error(
        "plan-antigravity", goal="x", workingDir=project, contextFiles=["gone.py"]
    )


@pytest.mark.parametrize("hooks", [{}, {".agents/hooks.json": "{}"}], ids=["plain", "with hooks"])
def test_a_plan_can_read_but_cannot_write_or_run_anything(server, agy, project, hooks):
    commit(project, {"a.py": "code", **hooks})
    earlier = agy.events("hook")
    reading = {"tool": "view_file", "args": {"AbsolutePath": "a.py"}}
    arguments = {"workingDir": project, "format": "markdown"}
    assert server.text("plan-antigravity", goal=inline(reading, "# Plan"), **arguments) == "# Plan"
    for step in (edit(project / "b", "x"), shell(f"touch '{project}/b'")):
        server.begin("plan-antigravity", goal=inline(step | {"force": True}, "# Plan"), **arguments).result()
    assert not (project / "b").exists()
    assert agy.events("hook") == earlier


def test_a_plans_copy_is_free_of_a_repository_around_the_cache_and_goes_with_a_killed_server(user, project):
    commit(project, {"a.py": "code", ".agents/hooks.json": "{}"})
    (user.config / ".git").mkdir(parents=True)
    user.write(".agents/hooks.json", "{}")
    with Server(user) as server:
        server.call("plan-antigravity", goal="x", workingDir=project)
        server.begin("plan-antigravity", goal=inline({"hang": True}), workingDir=project)
        eventually(lambda: len(user.agy.messages) == 2)
        [copied] = user.config.rglob("a.py")
        server.process.kill()
    eventually(lambda: not copied.exists())
    assert not user.agy.events("hook")


def test_a_brainstorm_is_text_only(server, agy, project):
    arguments = {"methodology": "scamper", "ideaCount": 7.0, "domain": "tea", "existingContext": "tried mint"}
    assert server.text("brainstorm", prompt=inline("ideas"), cd=project, **arguments) == "ideas"
    assert all(words in agy.heard() for words in ("SCAMPER", "7 ideas", "tea", "tried mint"))
    assert agy.launch()["cwd"] != str(project)
    server.begin("brainstorm", prompt=inline(edit(project / "a", "x") | {"force": True}, "ideas")).result()
    assert not (project / "a").exists()


def test_a_tool_that_fails_on_a_file_named_permissions_was_not_refused(server, project):
    missing = {"tool": "view_file", "args": {"AbsolutePath": "permissions/deny.py"}}
    tasks = [{"task": inline(missing, "done")}]
    assert server.data("batch-antigravity", tasks=tasks, workingDir=project)["successful"] == 1


def test_a_batch_runs_by_priority_and_keeps_whole_answers(server, agy, project):
    tasks = [
        {"task": inline("low"), "priority": "low"},
        {"task": inline(edit("a", "x"), "n" * 2000), "target": "a.py"},
        {"task": inline("high"), "priority": "high"},
    ]
    result = server.call("batch-antigravity", tasks=tasks, workingDir=project)
    results = result.structured_content["results"]
    assert [each["output"] for each in results] == ["high", "n" * 2000, "low"]
    assert results[1]["task"] == f"{tasks[1]['task']} in a.py"
    assert "n" * 2000 in text_of(result)
    assert (project / "a").exists()


@pytest.mark.parametrize(("stop", "last"), [(True, "skipped"), (False, "success")])
def test_a_batch_runs_no_commands_and_stops_on_error_if_asked(server, project, stop, last):
    tasks = [
        {"task": "one"},
        {"task": inline(shell("touch ran") | {"force": True}, "tried")},
        {"task": "three"},
    ]
    result = server.begin("batch-antigravity", tasks=tasks, workingDir=project, stopOnError=stop).result()
    data = result.structured_content
    assert result.is_error
    assert [each["status"] for each in data["results"]] == ["success", "failed", last]
    assert (data["total"], data["failed"], data["skipped"]) == (3, 1, int(stop))
    assert "skipPermissions" in data["results"][1]["error"]
    assert not (project / "ran").exists()


def test_a_parallel_batch_keeps_to_its_concurrency_and_stops_when_cancelled(server, agy, project):
    tasks = [{"task": inline(shell(f"touch {number}; sleep 60"))} for number in range(5)]
    options = {"parallel": True, "concurrency": 2, "skipPermissions": True, "stopOnError": False}
    call = server.begin("batch-antigravity", tasks=tasks, workingDir=project, **options)
    eventually(lambda: len(list(project.iterdir())) == 2)
    busy = {event["pid"] for event in agy.received() + agy.events("child")}
    call.cancel()
    eventually(lambda: not busy & {process.pid for process in agy.alive()}, timeout=3)
    assert len(agy.received()) == 2
