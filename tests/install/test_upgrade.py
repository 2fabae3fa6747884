"""What the released version stored, and its tutorial's plugin, still work. That version itself makes them."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from support.agy import inline
from support.bundles import commit, git
from support.jobs import BG, DELEGATE, delegate, ended
from support.mcp_client import Server
from support.user import BIN, REPOSITORY

RELEASE = "0976831"


def run(*argv, **options):
    done = subprocess.run([*map(str, argv)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The released source, with its own installation in `venv`."""
    if subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=REPOSITORY, capture_output=True).returncode:
        pytest.skip(f"needs commit {RELEASE} of the repository")
    folder = tmp_path_factory.mktemp("release")
    git(REPOSITORY, "archive", "--output", folder / "source.tar", RELEASE)
    run("tar", "xf", "source.tar", cwd=folder)
    run(BIN / "uv", "venv", "--python", sys.executable, "venv", cwd=folder)
    run(BIN / "uv", "pip", "install", "--python", "venv", "-c", "requirements.lock", ".", cwd=folder)
    return folder


def test_the_released_tutorial_works_as_it_was_printed(user, release):
    page = (release / "docs/writing-a-plugin.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"^`(shout/\S+)`\n\n```\w+\n(.*?)^```", page, re.M | re.S):
        user.write(user.cwd / name, text)
    steps = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", page, re.M)
    assert len(steps) == 6
    for command, expected in steps:
        # The base bundle has gained rows.
        assert expected.strip().rpartition("rows: 4")[2] in run(*shlex.split(command), env=user.env)

    # A profile that the release installed, and a patch that it wrote.
    commit(user.cwd / "shout")
    old = (release / "venv/bin/harness", "--profile", "old")
    run(*old, "plugin", "add", f"git+{(user.cwd / 'shout').as_uri()}", env=user.env)
    run(*old, "config", "set", "shout.ending", "?!", env=user.env)
    run(*old, "config", "set", "default-model.provider", "shout", env=user.env)
    run(*old, "config", "set", "--machine", "gateway.port", "4242", env=user.env)
    before = json.loads(run(*old, "--dump-config", "--no-defaults", "--format", "json", env=user.env))
    after = json.loads(
        user.run("--profile", "old", "--dump-config", "--no-defaults", "--format", "json").stdout
    )
    assert [row for row in before if row not in after] == []
    assert user.run("--profile", "old", "ask", "hello").stdout == "HELLO?!\n"
    user.run("--profile", "old", "config", "check")
    with Server(user, command=("harness", "--profile", "old", "mcp")) as server:
        assert server.text("shout", text="hello") == "HELLO?!"


def test_released_sessions_jobs_and_delegations_go_on(user, release):
    (user.cwd / "a.txt").write_text("one\n")
    commit(user.cwd)
    gate = user.root / "gate"
    with Server(user, command=(release / "venv/bin/antigravity-mcp",)) as old:
        old.call("ask-antigravity", prompt="The word is plum-42.", sessionId="notes")
        done = old.data(BG, action="start", prompt="Reply with exactly: finished")["task"]["taskId"]
        ended(old, done)
        running = old.data(BG, action="start", prompt=inline({"wait_for": str(gate)}, "at last"))["task"][
            "taskId"
        ]
        delegation = delegate(old, user.cwd, "echo two >> a.txt")["taskId"]
        ended(old, delegation)
    with Server(user) as new:
        recall = inline({"recall": r"plum-\d+"})
        assert "plum-42" in new.text("ask-antigravity", prompt=recall, sessionId="notes")
        assert "finished" in new.text(BG, action="wait", taskId=done)
        assert new.data(BG, action="status", taskId=running)["task"]["state"] == "running"
        gate.touch()
        assert "at last" in new.text(BG, action="wait", taskId=running)
        assert new.data(DELEGATE, action="apply", taskId=delegation)["applied"]
        assert (user.cwd / "a.txt").read_text() == "one\ntwo\n"
