"""A home that is full or read-only: a small file system that only the command under test can see."""

import shutil
import subprocess

import pytest

from support.mcp_client import Server, commit, git

UNSHARE = shutil.which("unshare")
_MOUNT = 'mount -t tmpfs -o size=1m none "$HOME"'
_SPOILERS = {
    "No space left": 'cat /dev/zero >"$HOME/fill" 2>/dev/null',
    "Read-only file system": 'mount -o remount,bind,ro "$HOME"',
}


@pytest.fixture(params=_SPOILERS)
def spoilt(request, user):
    """The words before a command that give it such a home, and the system's words for the fault."""
    shell = (UNSHARE, "--map-root-user", "--mount", "sh", "-c")
    if not UNSHARE or subprocess.run([*shell, _MOUNT], env=user.env, capture_output=True).returncode:
        pytest.skip("needs Linux, with user namespaces open to this user")
    user.env["HARNESS_HOME"] = str(user.home / "harness")
    return (*shell, f'{_MOUNT}; {_SPOILERS[request.param]}; exec "$@"', "sh"), request.param


def test_the_route_names_the_file_the_fault_and_the_fix(user, spoilt):
    prefix, fault = spoilt
    done = subprocess.run(
        [*prefix, "harness", "ask", "hi"], env=user.env, input="", capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, user.agy.messages) == (1, "", [])
    assert all(words in done.stderr for words in (str(user.home), fault, "Free some space"))
    assert "Traceback" not in done.stderr


def test_each_tool_blames_the_home_and_leaves_the_project_as_it_was(user, project, spoilt):
    commit(project, {"a.py": "code", ".agents/hooks.json": "{}"})
    calls = {
        "ask-antigravity": {"prompt": "x", "sessionId": "s"},
        "plan-antigravity": {"goal": "x"},
        "digest-antigravity": {"question": "x", "paths": ["."]},
        "bg-antigravity": {"action": "start", "prompt": "x"},
        "delegate-antigravity": {"task": "x"},
    }
    with Server(user, command=(*spoilt[0], "antigravity-mcp")) as server:
        for tool, arguments in calls.items():
            error = server.error(tool, workingDir=project, **arguments)
            assert (str(user.home) in error, "space" in error) == (True, True), error
    assert not user.agy.messages
    assert git(project, "branch", "--format=%(refname:short)") == "main"
    assert (git(project, "status", "--short"), len(git(project, "worktree", "list").splitlines())) == ("", 1)


def test_where_only_the_state_folder_is_spoilt_a_one_off_question_is_answered(user, spoilt):
    (*shell, script, name), _ = spoilt
    state = user.home / "harness" / "state"
    state.mkdir(parents=True)
    prefix = (*shell, script.replace("$HOME", str(state)), name)
    with Server(user, command=(*prefix, "antigravity-mcp")) as server:
        assert server.text("ask-antigravity", prompt="Reply with exactly: pong").startswith("pong")
        assert str(state) in server.error("ask-antigravity", prompt="x", sessionId="s")
    asked = subprocess.run([*prefix, "harness", "ask", "hi"], env=user.env, input=b"", capture_output=True)
    assert (asked.returncode, asked.stdout) == (0, b"OK\n")
