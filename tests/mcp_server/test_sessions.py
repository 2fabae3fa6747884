"""Sessions, and the store that several servers share."""

import sqlite3
import stat
from contextlib import closing

from support.agy import inline
from support.mcp_client import Server, edit, one_protocol, text_of, write
from support.user import eventually

ASK = "ask-antigravity"
RECALL = inline({"recall": r"M\d+"})


def names(server, **arguments):
    return [session["sessionId"] for session in server.data("list-sessions", **arguments)["sessions"]]


def test_a_session_keeps_its_process_and_its_model(server, agy, project):
    session = {"sessionId": "s", "workingDir": project}
    first = server.data(ASK, prompt="M1", model="claude-sonnet-4-6", **session)
    second = server.data(ASK, prompt=f"M2 {RECALL}", **session)
    assert second["answer"] == "M1 M2"
    assert second["conversationId"] == first["conversationId"]
    assert len({message["pid"] for message in agy.received()}) == 1
    assert server.text(ASK, prompt=RECALL, model="gemini-3.1-pro-low", **session) == "M1 M2"
    assert "gemini-3.1-pro-low" in str(agy.launch()["argv"])


def test_a_session_belongs_to_its_workspace(server, project, tmp_path):
    server.call(ASK, prompt="M1", sessionId="s", workingDir=project)
    assert server.text(ASK, prompt=f"M2 {RECALL}", sessionId="s", workingDir=tmp_path) == "M2"
    assert server.data("list-sessions", action="delete", sessionId="s", workingDir=tmp_path)["success"]
    assert not server.data("list-sessions", action="delete", sessionId="s", workingDir=tmp_path)["success"]
    assert names(server, workingDir=project) == ["s"]
    assert server.data("list-sessions", action="clear", workingDir=project)["success"]
    assert names(server, workingDir=project) == []


@one_protocol
def test_a_follow_up_that_forgets_its_folder_is_told_so(server, agy, project):
    server.call(ASK, prompt="M1", sessionId="away", workingDir=project)
    assert str(project) in server.error(ASK, prompt="M2", sessionId="away")
    assert "M2" not in agy.heard()
    server.call(ASK, prompt="M3", sessionId="away", workingDir=server.user.cwd)
    assert server.text(ASK, prompt=RECALL, sessionId="away") == "M3"


def test_a_reset_starts_afresh_but_a_dry_run_changes_nothing(server, project):
    session = {"sessionId": "s", "workingDir": project}
    conversation = server.data(ASK, prompt="M1", **session)["conversationId"]
    assert conversation in server.text(ASK, prompt="x", dryRun=True, **session)
    assert conversation not in server.text(ASK, prompt="x", dryRun=True, resetSession=True, **session)
    assert server.text(ASK, prompt=RECALL, **session) == "M1"
    assert server.text(ASK, prompt=f"M2 {RECALL}", resetSession=True, **session) == "M2"
    assert server.text(ASK, prompt=RECALL, **session) == "M2"


def test_a_conversation_goes_on_by_its_id_or_as_the_latest(server, agy, project):
    conversation = server.data(ASK, prompt="M1", workingDir=project)["conversationId"]
    assert server.text(ASK, prompt=f"M2 {RECALL}", workingDir=project, conversationId=conversation) == "M1 M2"
    assert server.text(ASK, prompt=f"M3 {RECALL}", workingDir=project, continueLatest=True) == "M1 M2 M3"
    assert server.text(ASK, prompt=RECALL, workingDir=project, conversationId=conversation) == "M1 M2 M3"
    assert "continueLatest" in server.error(ASK, prompt="x", conversationId=conversation, continueLatest=True)


def test_a_lost_conversation_is_reported_before_the_prompt_is_sent(server, agy, project):
    session = {"sessionId": "s", "workingDir": project}
    conversation = server.data(ASK, prompt="M1", **session)["conversationId"]
    for file in (agy.folder / "conversations").glob(f"{conversation}*"):
        file.unlink()
    text = server.error(ASK, prompt="M2", model="claude-sonnet-4-6", **session)
    assert conversation in text
    assert "resetSession" in text
    assert "M2" not in agy.heard()


def test_a_failed_turn_does_not_cost_the_session(server, project):
    session = {"sessionId": "s", "workingDir": project}
    server.error(ASK, prompt=f"M1 {inline({'fail': 'outage'})}", **session)
    assert server.text(ASK, prompt=RECALL, **session) == "M1"


def test_two_servers_take_turns_in_one_session_and_lose_none(user):
    with Server(user, "legacy") as one, Server(user) as other:
        calls = [
            server.begin(
                ASK, prompt=f"M{number} {inline({'sleep': 0.03}, {'recall': 'M[0-9]'})}", sessionId="s"
            )
            for number, server in enumerate([one, other] * 3)
        ]
        answers = sorted((text_of(call.result()).split() for call in calls), key=len)
        assert answers == [answers[-1][:length] for length in range(1, 7)]
        # Each now finds its warm process behind the other's last turn.
        for number, server in enumerate([one, other, one], 7):
            assert len(server.text(ASK, prompt=f"M{number} {RECALL}", sessionId="s").split()) == number


def test_limits_and_the_default_folder_come_from_the_environment(user, project):
    env = {"AGY_MAX_SESSIONS": "2", "AGY_MCP_CWD": str(project)}
    with Server(user, env=env) as server:
        for name in "abac":
            server.call(ASK, prompt="x", sessionId=name)
        listing = server.data("list-sessions")
        assert [session["sessionId"] for session in listing["sessions"]] == ["c", "a"]
        assert listing["stats"] == {"total": 2, "withResume": 2, "maxSessions": 2, "ttlHours": 24}
        assert user.agy.sessions[0]["cwd"] == str(project)
    with Server(user, env=env | {"AGY_SESSION_TTL_MS": "300", "AGY_MAX_SESSIONS": "9"}) as server:
        server.call(ASK, prompt="M1", sessionId="brief")
        eventually(lambda: names(server) == ["c", "a"])
        answer, *notes = server.text(ASK, prompt=f"M2 {RECALL}", sessionId="brief").splitlines()
        assert (answer, "expired" in " ".join(notes)) == ("M2", True)


def test_without_a_folder_in_the_environment_a_mentioned_path_names_the_project(user, project):
    (project / "src").mkdir()
    (project / "go.mod").touch()
    with Server(user, env={"PWD": "", "AGY_MAX_SESSIONS": "many"}) as server:
        assert "AGY_MAX_SESSIONS" in server.error("list-sessions")
        server.call("batch-antigravity", tasks=[{"task": f'look at @"{project}/src"'}])
    assert user.agy.sessions[0]["cwd"] == str(project)


def test_the_store_is_private_and_a_newer_or_damaged_one_is_left_alone(user):
    store = user.config / "state" / "antigravity" / "state.db"
    user.write("state", "a file where the folder should be")
    with Server(user) as server:
        assert "HARNESS_HOME" in server.error(ASK, prompt="x", sessionId="s")
        assert server.text(ASK, prompt="needs no store") == "OK"
        (user.config / "state").unlink()

        user.write(store, "not a database" * 100)
        assert "damaged" in server.error(ASK, prompt="x", sessionId="s")
        assert store.read_text() == "not a database" * 100
        store.unlink()

        server.call(ASK, prompt="x", sessionId="s")
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in store.parent.rglob("*")} == {0}
        for file in store.parent.glob("state.db*"):
            file.unlink()
        # The job's supervisor makes a new store, which the server must read in place of the one it has open.
        task = server.data("bg-antigravity", action="start", prompt="x")["task"]["taskId"]
        server.call("bg-antigravity", action="wait", taskId=task)

        with closing(sqlite3.connect(store)) as database:
            database.execute("PRAGMA user_version = 99")
        assert "Update harness" in server.error("list-sessions")


def test_a_call_that_cannot_get_its_session_times_out_and_a_cancelled_one_lets_go(server, agy, project):
    session = {"sessionId": "s", "workingDir": project}
    holder = server.begin(ASK, prompt=f"M1 {inline({'hang': True})}", **session)
    eventually(agy.received)
    assert "TIMEOUT" in server.error(ASK, prompt="M2", timeout=100, **session)
    holder.cancel()
    assert server.text(ASK, prompt=f"M3 {RECALL}", **session) == "M1 M3"


def test_a_session_that_planned_can_go_on_to_edit(server, project):
    session = {"sessionId": "s", "workingDir": project}
    server.call(ASK, prompt="M1", mode="plan", **session)
    carry_out = inline(edit("a", "x"), {"recall": "M1$"})
    assert server.text(ASK, prompt=carry_out, mode="accept-edits", **session) == "M1"
    assert (project / "a").exists()


@one_protocol
def test_a_turn_in_a_copy_without_hooks_is_the_latest_of_its_folder(server, project):
    write(project, {".agents/hooks.json": "{}"})
    server.call(ASK, prompt="M1", workingDir=project)
    server.call(ASK, prompt="M2", workingDir=project, mode="plan")
    assert server.text(ASK, prompt=RECALL, workingDir=project, continueLatest=True) == "M2"


@one_protocol
def test_an_id_that_agy_does_not_know_never_becomes_the_latest_conversation(server, project):
    server.call(ASK, prompt="M1", workingDir=project)
    assert "no longer has" in server.error(ASK, prompt="x", conversationId="mistyped", workingDir=project)
    assert server.text(ASK, prompt=RECALL, continueLatest=True, workingDir=project) == "M1"
