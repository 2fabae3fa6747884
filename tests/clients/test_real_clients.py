"""The real Claude Code, Codex, opencode and pi, through `harness launch`, on a simulated agy."""

import hashlib
import json
import re
import struct
import zlib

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


def test_it_shows_the_model_an_image(user, client):
    image = user.cwd / "dot.png"
    image.write_bytes(png())
    user.agy.when(":attachment path=", "A dot.")
    user.agy.when(TASK_WITH_TOOLS, client.habits.view(str(image)), times=1)
    assert "A dot." in client.run("Mend calc.py by the picture.")
    assert hashlib.sha256(png()).hexdigest() in {seen["sha256"] for seen in user.agy.events("seen")}


def test_the_task_ends_on_the_next_model_when_the_quota_runs_out_in_its_middle(user, client):
    members = ["antigravity-local/gemini-3.8-flash-high", "antigravity-local/claude-sonnet-4-6"]
    user.configure("aliases", models={"smart": members})
    assert "All mended." in client.run(teach_the_task(client, {"fail": "quota"}), model="smart")
    assert "a + b" in (user.cwd / "calc.py").read_text()
    models = {start["pid"]: " ".join(start["argv"]) for start in user.agy.sessions}
    failed = next(at for at, each in enumerate(user.agy.messages) if "step-read" in each["text"])
    assert "gemini" in models[user.agy.messages[failed]["pid"]]
    assert all("claude" in models[each["pid"]] for each in user.agy.messages[failed + 1 :])


def test_a_spent_quota_stops_it_with_one_request(user, client):
    user.agy.when(TASK_WITH_TOOLS, {"fail": "quota"})
    assert re.search("(?i)quota|usage limit", client.run("Mend calc.py.", status=None))
    calls = json.loads(user.run("logs", "--json").stdout)
    # A title may have been asked for after the quota was known to be spent.
    assert 1 <= len([call for call in calls if call["outcome"] == "QUOTA"]) <= 2


@pytest.mark.parametrize("name", ["claude", "opencode"])
def test_an_overflow_makes_it_compact_and_go_on(user, name):
    """Codex and pi compact only before the user's next message, which a single task does not have."""
    client = CodingClient(user, name)
    user.agy.when("summary-of-it", "Went on.")
    user.agy.when("step-42", {"fail": "The input exceeds the maximum number of tokens allowed."}, times=1)
    user.agy.when("(?s)step-read.*(?i:summar)", "summary-of-it")
    # `opencode run` exits 1 after any error, even one that it has recovered from.
    assert "Went on." in client.run(teach_the_task(client), status=None)


def test_the_users_own_codex_options_do_not_displace_the_gateway(user):
    client = CodingClient(user, "codex")
    user.agy.when("Say it", "Said here.")
    assert "Said here." in client.run("Say it.", "-c", 'model_reasoning_effort="xhigh"')


def png():
    def part(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", 8, 8, 8, 0, 0, 0, 0)
    pixels = zlib.compress(bytes([0, *range(0, 256, 32)]) * 8)
    return b"\x89PNG\r\n\x1a\n" + part(b"IHDR", header) + part(b"IDAT", pixels) + part(b"IEND", b"")
