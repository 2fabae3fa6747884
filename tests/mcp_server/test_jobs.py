"""A job from its start to its end: its true state, whatever happens to the server."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing

import psutil
import pytest

from support.agy import inline
from support.jobs import BASE, BG, DELEGATE, delegate, ended
from support.mcp_client import PROTOCOLS, Server, commit, edit, git, one_protocol, shell, text_of
from support.user import eventually

STORE = "state/antigravity/state.db"


def start(server, *steps, **arguments):
    result = server.call(BG, action="start", prompt=inline(*steps), **arguments)
    task = result.structured_content["task"]["taskId"]
    assert f"\ntaskId: {task}\n" in text_of(result)
    return task


def test_a_job_edits_its_workspace_and_reports_its_end(server, agy, project):
    task = start(
        server, "Writing.\n", edit("a.txt", "x"), "line 1\nline 2\n", workingDir=project, label="mine"
    )
    result = server.call(BG, action="wait", taskId=task)
    job = result.structured_content["task"]
    assert (job["state"], job["exitCode"], job["label"], job["workingDir"]) == (
        "completed",
        0,
        "mine",
        str(project),
    )
    assert job["conversationId"] == agy.messages[-1]["conversation"]
    assert result.structured_content["answer"] == "Writing.\nline 1\nline 2"
    assert (project / "a.txt").read_text() == "x"
    assert (
        server.data(BG, action="status", taskId=task)["task"]
        == server.data(BG, action="list")["tasks"][0]
        == job
    )

    log = server.data(BG, action="tail", taskId=task)["log"]
    assert "[write_file]" in log
    assert "step_update" not in log
    assert server.data(BG, action="tail", taskId=task, lines=1)["log"] == "line 2"
    assert server.data(BG, action="stop", taskId=task) == {"stopped": False, "task": job}
    server.call(BG, action="remove", taskId=task)
    assert task in server.error(BG, action="status", taskId=task)
    assert not list(server.user.config.rglob(f"{task}*"))


@pytest.mark.parametrize(
    ("steps", "arguments", "code"),
    [
        ([shell("touch ran") | {"force": True}], {}, "TOOL_DENIED"),
        ([{"hang": True}], {"timeout": 300}, "TIMEOUT"),
    ],
)
def test_a_job_that_is_refused_or_out_of_time_has_failed(server, project, steps, arguments, code):
    task = start(server, *steps, workingDir=project, **arguments)
    assert code in server.error(BG, action="wait", taskId=task)
    job = ended(server, task)
    assert (job["state"], job["error"]["code"]) == ("failed", code)
    assert job["exitCode"] != 0
    assert not list(project.iterdir())


@one_protocol
def test_a_job_whose_closing_words_agy_retried_has_completed(server, project):
    task = start(
        server, edit("a", "x"), "I wro", {"retried": "broken-stream"}, "I wrote a.", workingDir=project
    )
    assert server.data(BG, action="wait", taskId=task)["answer"] == "I wrote a."


@pytest.mark.parametrize(("signal", "stubborn"), [("SIGINT", False), ("SIGTERM", True), ("SIGKILL", False)])
@one_protocol
def test_stop_ends_the_whole_tree(server, agy, project, signal, stubborn):
    agy.configure(ignore_signals=stubborn)
    task = start(server, shell("touch started; sleep 60"), workingDir=project, skipPermissions=True)
    eventually((project / "started").exists)
    job = server.data(BG, action="wait", taskId=task, timeout=1)["task"]
    assert job["state"] == "running"
    assert "stop" in server.error(BG, action="remove", taskId=task)
    tree = {job["pid"], agy.messages[-1]["pid"], agy.events("child")[-1]["pid"]}
    stopped = server.data(BG, action="stop", taskId=task, signal=signal)
    assert (stopped["stopped"], stopped["task"]["state"]) == (True, "killed")
    assert not tree & {process.pid for process in agy.alive()}
    [log_file] = [word.partition("=")[2] for word in agy.launch()["argv"] if word.startswith("--log-file=")]
    eventually(lambda: not os.path.exists(log_file))


def test_a_dead_supervisor_is_unknown_and_its_reused_pid_is_never_signalled(server, agy, project):
    task = start(server, {"hang": True}, workingDir=project)
    eventually(agy.received)
    psutil.Process(server.data(BG, action="status", taskId=task)["task"]["pid"]).kill()
    assert ended(server, task)["state"] == "unknown"
    eventually(lambda: agy.messages[-1]["pid"] not in {process.pid for process in agy.alive()})

    store = server.user.config / STORE
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander,
        closing(sqlite3.connect(store)) as database,
    ):
        [[record]] = database.execute("SELECT record FROM jobs WHERE id = ?", [task])
        with database:
            changed = json.dumps(json.loads(record) | {"pid": bystander.pid})
            database.execute("UPDATE jobs SET record = ? WHERE id = ?", [changed, task])
        assert not server.data(BG, action="stop", taskId=task, signal="SIGKILL")["stopped"]
        assert bystander.poll() is None


def test_a_task_id_is_never_a_path_and_missing_arguments_are_named(server):
    kept = server.user.write("state/keep.log", "mine")
    assert "no job" in server.error(BG, action="remove", taskId="../../keep")
    assert kept.exists()
    assert "taskId" in server.error(BG, action="tail")
    assert "prompt" in server.error(BG, action="start")
    assert "task" in server.error(DELEGATE)


def test_a_start_that_cannot_work_fails_and_leaves_nothing(user, project):
    commit(project, BASE)
    user.configure("tools-antigravity", maxJobs=1)
    with Server(user) as server:
        task = start(server, {"hang": True})
        assert "maxJobs" in server.error(DELEGATE, task="x", workingDir=project)
        server.call(BG, action="stop", taskId=task)
        user.agy.command.unlink()
        assert "NOT_INSTALLED" in server.error(BG, action="start", prompt="x")
        assert "NOT_INSTALLED" in server.error(DELEGATE, task="x", workingDir=project)
        assert len(server.data(BG, action="list")["tasks"]) == 1
        assert server.data("health")["status"] == "unhealthy"
    assert git(project, "branch", "--format=%(refname:short)") == "main"
    assert len(git(project, "worktree", "list").splitlines()) == 1


def test_kill_9_during_the_checkout_leaves_a_job_and_no_stray_worktree(user, project):
    commit(project, BASE | {".gitattributes": "run.sh filter=slow\n"})
    gate = f"touch '{user.root}/begun'; until [ -e '{user.root}/gate' ]; do sleep 0.05; done; cat"
    git(project, "config", "filter.slow.smudge", gate)
    with Server(user) as server:
        server.begin(DELEGATE, task=inline(edit("new", "work"), "done"), workingDir=project)
        eventually((user.root / "begun").exists)
        os.killpg(server.process.pid, 9)
    (user.root / "gate").touch()
    with Server(user) as server:
        [found] = eventually(lambda: server.data(DELEGATE, action="list")["delegations"])
        assert ended(server, found["taskId"])["state"] == "completed"
        assert "+work" in server.data(DELEGATE, action="collect", taskId=found["taskId"])["diff"]


@pytest.mark.parametrize("mode", PROTOCOLS)
def test_after_kill_9_a_job_a_delegation_and_a_session_are_found_in_their_true_state(user, project, mode):
    commit(project, BASE)
    user.configure("tools-antigravity", allowSkipPermissions=True)
    gate = f"until [ -e '{user.root}/gate' ]; do sleep 0.05; done"
    with Server(user, mode) as server:
        failing = start(server, shell(gate), {"fail": "quota"}, skipPermissions=True)
        delegated = delegate(server, project, f"{gate}; echo late > late.txt")["taskId"]
        server.call("ask-antigravity", prompt="M1", sessionId="s", model="claude-sonnet-4-6")
        server.begin("ask-antigravity", prompt=f"M2 {inline({'hang': True})}", sessionId="s")
        eventually(lambda: len(user.agy.messages) == 4)
        # As a client does that ends its server's whole process tree.
        assert not any("supervisor" in " ".join(child.cmdline()) for child in server.process.children(True))
        os.killpg(server.process.pid, 9)

    with Server(user, mode) as server:
        assert [job["state"] for job in server.data(BG, action="list")["tasks"]] == ["running", "running"]
        (user.root / "gate").touch()
        job = ended(server, failing)
        assert (job["state"], job["error"]["code"], job["exitCode"]) == ("failed", "QUOTA", 3)
        assert ended(server, delegated)["state"] == "completed"
        assert "+late" in server.data(DELEGATE, action="collect", taskId=delegated)["diff"]
        assert server.text("ask-antigravity", prompt=inline({"recall": r"M\d"}), sessionId="s").startswith(
            "M1"
        )
        resumed = next(it for it in user.agy.starts if it["pid"] == user.agy.messages[-1]["pid"])
        assert "claude-sonnet-4-6" in str(resumed["argv"])


@pytest.mark.parametrize(("tool", "words", "dies"), [(BG, "prompt", True), (DELEGATE, "task", False)])
def test_a_start_that_is_cancelled_never_runs_even_if_the_server_dies_next(user, project, tool, words, dies):
    commit(project, BASE)
    with Server(user) as server, Server(user) as other:
        ended(server, start(server, "The store is made.", workingDir=project))
        store = user.config / STORE
        # The supervisor waits for this lock to record its job, so the start cannot end before the cancel.
        with closing(sqlite3.connect(store, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE")
            call = server.begin(tool, action="start", workingDir=project, **{words: inline({"hang": True})})
            eventually(lambda: len(list(store.parent.glob("jobs/*.log"))) == 2)
            call.cancel()
            eventually(lambda: "cancelled" in server.text("metrics"))
            if dies:
                server.process.kill()
        eventually(
            lambda: (
                [job["state"] for job in other.data(BG, action="list")["tasks"]] == ["killed", "completed"]
            )
        )
        assert len(user.agy.messages) == 1
