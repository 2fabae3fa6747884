"""The real Claude Code, Codex, opencode and pi, through `harness launch`, on a simulated agy."""

import re

import pytest

from support.clients import CLIENTS, CodingClient

pytestmark = pytest.mark.timeout(300)
#: A request for a title quotes the task too, but offers no tools.
TASK_WITH_TOOLS = r"(?s)TOOL.*Mend calc"


@pytest.fixture(params=CLIENTS)
def client(request, user):
    return CodingClient(user, request.param)


def teach_the_task(client, *before_the_edit):
    """Write a project with a bug, teach the simulated model to mend it, and give the task."""
    user, habits = client.user, client.habits
    source = str(user.write(user.cwd / "calc.py", "# step-read\ndef add(a, b):\n    return a - b\n"))
    user.write(user.cwd / "check.sh", "grep -q 'a + b' calc.py && echo step-$((6 * 7))\n")
    user.agy.when("step-42", "All mended.")
    for step in before_the_edit:
        user.agy.when("step-read", step, times=1)
    user.agy.when("step-read", habits.edit(source, "    return a - b", "    return a + b"), times=1)
    user.agy.when(TASK_WITH_TOOLS, habits.read(source), times=1)
    user.agy.when("(?i)success|updated", habits.shell("sh check.sh"))
    return "Mend calc.py."


def test_it_reads_edits_and_runs_a_command_in_one_conversation(user, client):
    assert "All mended." in client.run(teach_the_task(client))
    assert "a + b" in (user.cwd / "calc.py").read_text()
    [first] = (each for each in user.agy.messages if re.search(TASK_WITH_TOOLS, each["text"]))
    steps = [each for each in user.agy.messages if each["conversation"] == first["conversation"]]
    assert [each["pid"] for each in steps] == [first["pid"]] * 4
    assert not client.survivors()
