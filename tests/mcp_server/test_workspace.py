"""Where a call works, with which rights, and what its agent is told of that folder."""

import json
import os
import shlex

from support.agy import inline
from support.jobs import BG, DELEGATE, ended
from support.mcp_client import Server, commit, edit, git, one_protocol, shell, write
from support.user import eventually

ASK = "ask-antigravity"


def folder_of(server, prompt="x"):
    argv = json.loads(server.text(ASK, prompt=prompt, dryRun=True))
    return next(word for word in argv if word.startswith("--add-dir=")).partition("=")[2]


def test_the_folder_that_the_server_starts_in_outranks_stale_variables_and_mentions(user, project):
    commit(project, {"a": "x"})
    commit(user.cwd, {"b": "x"})
    stale = {"PWD": str(project), "INIT_CWD": str(project)}
    with Server(user, env=stale) as server:
        server.call(
            ASK, prompt=f'As in @"{project}/a" {inline(edit("new", "x"), "done")}', mode="accept-edits"
        )
    assert ((user.cwd / "new").exists(), (project / "new").exists()) == (True, False)
    user.cwd = "/"
    with Server(user, env=stale | {"PWD": "/"}) as server:
        assert folder_of(server) == str(project)


def test_only_the_user_can_grant_full_rights_with_the_command_that_the_refusal_gives(user):
    task = inline(shell("touch ran"), "done")
    commit(user.cwd, {"a": "x"})
    with Server(user) as server:
        refusals = [
            server.error(ASK, prompt=task, skipPermissions=True),
            server.error("batch-antigravity", tasks=[{"task": task}], skipPermissions=True),
            server.error(BG, action="start", prompt=task, skipPermissions=True),
            server.error(DELEGATE, task=task, skipPermissions=True),
            server.error(DELEGATE, task=task, autoTest="make"),
        ]
        assert not user.agy.messages
        [command] = {refusal.partition("to run: harness ")[2] for refusal in refusals}
        user.run(*shlex.split(command))
        eventually(lambda: not server.begin(ASK, prompt=task, skipPermissions=True).result().is_error)
    assert (user.cwd / "ran").exists()


@one_protocol
def test_a_misspelt_argument_does_nothing_and_a_blank_one_is_absent(server, agy, project):
    task = inline(edit("a", "x"), "done")
    refusal = server.error(ASK, prompt=task, mode="accept-edits", working_dir=project, dry_run=True)
    assert all(name in refusal for name in ("workingDir", "dryRun"))
    assert not agy.received()
    data = server.data(ASK, prompt="x", mode="", model=None, jsonSchema={}, addDirs=[], workingDir=" ")
    assert (data["answer"], "output" in data) == ("OK", False)


@one_protocol
def test_an_ask_without_a_session_leaves_no_process_in_its_conversation(server, agy, project):
    conversation = server.data(ASK, prompt="M1", workingDir=project)["conversationId"]
    eventually(lambda: agy.messages[-1]["pid"] not in {process.pid for process in agy.alive()})
    recall = inline({"recall": r"\bM\d\b"})
    assert server.text(ASK, prompt=recall, workingDir=project, conversationId=conversation) == "M1"


@one_protocol
def test_an_agent_that_knows_only_its_prompt_edits_a_file_three_folders_deep_among_20000(server, project):
    target = "area37/part11/unit3/wanted.py"
    empty = write(project, {target: "step = 0\n", "empty": ""}) / "empty"
    for number in range(400):
        (folder := project / f"area{number % 40}/part{number // 40 + 2}/unit3").mkdir(
            parents=True, exist_ok=True
        )
        for file in range(50):
            os.link(empty, f"{folder}/file{file}.py")
    commit(project, {})

    def task(number):
        return inline({"find": "wanted.py", "replace": [f"= {number}", f"= {number + 1}"]}, "done")

    started = server.data(DELEGATE, task=task(0), workingDir=project)
    assert ended(server, started["taskId"])["state"] == "completed"
    server.call(DELEGATE, action="apply", taskId=started["taskId"], cleanup=True)
    server.call("batch-antigravity", tasks=[{"task": task(1)}], workingDir=project)
    ended(server, server.data(BG, action="start", prompt=task(2), workingDir=project)["task"]["taskId"])
    server.call(ASK, prompt=task(3), workingDir=project, mode="accept-edits")
    assert (project / target).read_text() == "step = 4\n"
    assert git(project, "status", "--short") == f"M {target}"
