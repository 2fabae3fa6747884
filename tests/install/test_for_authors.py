"""The tutorial, and the contract suite itself."""

import re
import runpy
import shlex
import subprocess

import pytest

from harness import (
    BlockEnd,
    BlockStart,
    BlockWriter,
    ErrorCode,
    Finish,
    Message,
    Request,
    RouteError,
    Text,
    TextDelta,
    ToolCall,
    Usage,
)
from harness.testing import checked_answer
from support.mcp_client import Server
from support.user import REPOSITORY

TEXT = [BlockStart(0, "text"), TextDelta(0, "hi"), BlockEnd(0, Text("hi"))]
STOP = Finish("stop")


def calls(*ids):
    blocks = BlockWriter()
    return [chunk for call_id in ids for chunk in blocks.tool_call(ToolCall(call_id, "tool", "{}"))]


def test_the_tutorial_works_as_written(user):
    page = (REPOSITORY / "docs/writing-a-plugin.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"^`(shout/\S+)`\n\n```\w+\n(.*?)^```", page, re.M | re.S):
        user.write(user.cwd / name, text)
    steps = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", page, re.M)
    assert len(steps) == 7
    for command, expected in steps:
        done = subprocess.run(shlex.split(command), env=user.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert expected.strip() in done.stdout
    with Server(user, command=("harness", "--profile", "dev", "mcp")) as server:
        assert server.text("shout", text="hello") == "HELLO?"


def test_the_api_reference_is_current():
    script = runpy.run_path(str(REPOSITORY / "scripts/api_reference.py"))
    current = script["PAGE"].read_text(encoding="utf-8") == script["page"]()
    assert current, "docs/api.md is out of date. Run: .venv/bin/python scripts/api_reference.py"


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("chunks", "complaint"),
    [
        (TEXT, "exactly one Finish"),
        ([*TEXT, STOP, Usage()], "nothing may follow"),
        ([*TEXT[:2], STOP], "never ended"),
        ([*TEXT[1:], STOP], "no open block"),
        ([*TEXT, *TEXT, STOP], "numbered from 0"),
        ([*TEXT[:2], BlockEnd(0, Text("ho")), STOP], "equal its deltas"),
        ([BlockStart(0, "tool-call"), *TEXT[1:], STOP], "another kind"),
        ([*TEXT, Finish("error")], "only a failed Finish"),
        ([*TEXT, Finish("stop", RouteError(ErrorCode.AUTH, "no"))], "only a failed Finish"),
        ([*calls("a"), STOP], "when, and only when"),
        ([*calls("a", "a"), Finish("tool-calls")], "an id of its own"),
        ([*TEXT, Usage(1, 1, 2), STOP], "include reasoning"),
        (["hi", STOP], "is no chunk"),
    ],
)
async def test_the_contract_rejects_a_malformed_stream(chunks, complaint):
    class Fixed:
        async def stream(self, request):
            for chunk in chunks:
                yield chunk

    with pytest.raises(AssertionError, match=complaint):
        await checked_answer(Fixed(), Request((Message.user("hello"),)))
