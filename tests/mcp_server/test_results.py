"""A result fits its client, and its text and its structured part each tell the caller all that matters."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.agy import inline
from support.jobs import BASE, BG, DELEGATE, delegate, ended
from support.mcp_client import Server, commit, git, one_protocol, text_of, write
from support.reading import DIGEST, REVIEW, whole

LIMIT = 10_000


def fits(result):
    structured = json.dumps(result.structured_content, ensure_ascii=False)
    assert max(len(structured.encode()), len(text_of(result).encode())) <= LIMIT
    return result.structured_content


@one_protocol
def test_long_lists_are_cut_with_counts_and_a_file_that_holds_them(server, project):
    write(project, {f"目录/{number}.{kind}": "x" for number in range(1000) for kind in ("py", "md")})
    git(write(project, {"z.py": "y" * 2000, ".env": "A=1"}), "init", "--quiet")
    options = {"question": "?", "paths": ["."], "workingDir": project, "maxBytesPerFile": 1024}
    result = server.call(DIGEST, extensions=["*.py"], **options)
    data = fits(result)
    assert data["fullLengths"] == {"ingested": 1001, "leftOut": 1002}
    assert {key: len(whole(data)[key]) for key in data["fullLengths"]} == data["fullLengths"]
    assert sorted(data["leftOutCounts"].values()) == [1, 1, 1000]
    assert [entry["path"] for entry in data["leftOut"][:2]] == ["z.py", ".env"]
    assert all(words in text_of(result) for words in ("z.py", ".env", "(1000)", data["fullResultPath"]))
    assert Path(data["fullResultPath"]).stat().st_mode & 0o077 == 0

    assert fits(server.call(REVIEW, workingDir=project))["fullLengths"] == {"files": 2001}
    assert fits(server.begin(DIGEST, extensions=[".rs"], **options).result())["error"]


@one_protocol
def test_a_large_patch_or_log_is_named_and_a_long_answer_is_whole(server, project):
    commit(project, BASE)
    work = "seq 30000 > big.txt; for n in $(seq 600); do touch new-file-$n; done"
    task = ended(server, delegate(server, project, work)["taskId"])["taskId"]
    fits(server.call(DELEGATE, action="status", taskId=task))
    result = server.call(DELEGATE, action="collect", taskId=task)
    data = fits(result)
    assert "diff" not in data
    assert "+30000\n" in Path(data["patchPath"]).read_text()
    assert all(note in text_of(result) for note in data["notes"])
    assert any("too many to show" in note for note in data["notes"])

    answer = "".join(f'第 "{number}" 行\n' for number in range(3000)).strip()
    task = server.data(BG, action="start", prompt=inline(answer), workingDir=project)["task"]["taskId"]
    result = server.call(BG, action="wait", taskId=task)
    assert result.structured_content["answer"] == answer
    assert answer in text_of(result)
    assert answer in Path(result.structured_content["answerPath"]).read_text(encoding="utf-8")
    data = fits(server.call(BG, action="tail", taskId=task, lines=5000))
    assert answer.endswith(data["log"])
    assert data["logPath"] in data["notes"][0]


@one_protocol
def test_a_long_label_does_not_empty_the_list_of_jobs(server, project):
    task = server.data(BG, action="start", prompt="x", label="L" * 30_000, workingDir=project)["task"]
    assert server.data(BG, action="list")["tasks"][0]["taskId"] == task["taskId"]
    ended(server, task["taskId"])


@one_protocol
def test_jobs_are_listed_within_the_limit_whatever_a_later_release_stored(server, project):
    commit(project, BASE)
    task = ended(server, delegate(server, project, "true")["taskId"])["taskId"]
    with closing(sqlite3.connect(server.user.config / "state/antigravity/state.db")) as database:
        [[text]] = database.execute("SELECT record FROM jobs WHERE id = ?", [task])
        record = json.loads(text) | {"priority": 1, "state": "paused", "started_at": 1}
        record["worktree"]["sparse"] = True
        with database:
            rows = [(f"later{n}", json.dumps(record | {"id": f"later{n}"})) for n in range(200)]
            database.executemany("INSERT INTO jobs VALUES (?, 'paused', ?)", rows)
        try:
            assert whole(fits(server.call(BG, action="list")))["tasks"][-1]["state"] == "unknown"
            assert fits(server.call(DELEGATE, action="list"))["delegations"][0]["taskId"] == task
        finally:
            with database:
                database.execute("DELETE FROM jobs WHERE state = 'paused'")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("ask-antigravity", {}), ("brainstorm", {}), (BG, {"action": "start"})],
    ids=["agent", "text", "job"],
)
def test_on_a_personal_plan_the_first_result_states_googles_rule(user, tool, arguments):
    del user.env["AGY_ADC_AUTH"]
    with Server(user) as server:
        first = server.call(tool, prompt="x", **arguments)
        assert "not permit" in text_of(first)
        assert any("not permit" in note for note in first.structured_content["notes"])
        assert server.text("ask-antigravity", prompt="x") == "OK"


def test_a_follow_up_in_an_expired_session_says_so_in_both_parts(user):
    with Server(user, env={"AGY_MAX_SESSIONS": "1"}) as server:
        for name in ("old", "new"):
            assert server.text("ask-antigravity", prompt="x", sessionId=name) == "OK"
        result = server.call("ask-antigravity", prompt="x", sessionId="old")
        assert "no memory" in text_of(result)
        assert "no memory" in result.structured_content["notes"][0]


def test_health_does_not_wait_for_agy_to_start_again_until_something_has_changed(user):
    with Server(user) as server:
        first = server.data("health")
        assert "notes" not in server.data("health", verbose=True)
        server.error("ask-antigravity", prompt=inline({"fail": "credits"}))
        assert "notes" not in server.data("health")
        user.agy.configure(startup=600)
        second = server.data("health")
        assert [each["group"] for each in second["quota"]] == [each["group"] for each in first["quota"]] != []
        assert "s ago" in second["notes"][0]
        user.agy.configure(startup=0, account="signed-out")
        assert server.data("health")["status"] == "degraded"
