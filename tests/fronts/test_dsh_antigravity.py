"""The real dsh, through the shim, on the Antigravity route and a simulated agy."""

import hashlib
from pathlib import Path

import pytest

from support.agy import inline
from support.dsh import NO_TITLE, Dsh, png, reading_task
from support.user import eventually

pytestmark = pytest.mark.real_dsh

MODEL = "antigravity-local/gemini-3.8-flash-high"


@pytest.fixture
def dsh(user):
    return Dsh(user)


def test_the_printed_patch_makes_us_dshs_default_and_nothing_outlives_dsh(user, dsh):
    user.agy.configure(hold_stdout=True)
    printed = dsh.connect().stdout
    user.write(dsh.patch, dsh.patch.read_text() + printed[printed.index("- id: agent-default-model") :])
    done = dsh.run("Reply with exactly: pong")
    assert done.stdout.strip() == "pong"
    assert not dsh.alive()


def test_googles_rule_is_shown_on_connecting_and_after_the_first_step_but_never_to_the_model(user, dsh):
    assert "not permit" in dsh.connect().stderr
    done = dsh.run(reading_task(user, steps=2, lines=1), model=MODEL, patches=[NO_TITLE])
    assert done.stdout.strip() == "Done."
    assert done.stderr.count("dsh: reasoning:\nNotice from harness: On a personal plan") == 1
    assert len({message["conversation"] for message in user.agy.messages}) == 1
    assert "personal plan" not in str(user.agy.messages)


def test_an_image_that_dshs_tool_reads_reaches_the_model_and_its_copy_goes(user, dsh):
    (user.cwd / "图.png").write_bytes(png())
    user.agy.when("attachment path", "A red dot.")
    user.agy.when("Look at it", {"call": "read_image", "args": {"file_path": "图.png"}})
    dsh.connect()
    assert dsh.run("Look at it.", model=MODEL, patches=[NO_TITLE]).stdout.strip() == "A red dot."
    [seen] = user.agy.events("seen")
    assert seen["sha256"] == hashlib.sha256(png()).hexdigest()
    assert not Path(seen["path"]).exists()


def test_dsh_runs_its_own_read_tool_within_one_agy_conversation(user, dsh):
    user.write(user.cwd / "笔记.txt", "The password is plum-42.\n")
    user.agy.when(r"password is ([\w-]+)", {"expand": r"It is \1."})
    user.agy.when("Look it up", {"call": "read", "args": {"file_path": "笔记.txt"}})
    dsh.connect()
    assert dsh.run("Look it up.", model=MODEL, patches=[NO_TITLE]).stdout.strip() == "It is plum-42."
    task, result = user.agy.messages
    assert (task["conversation"], task["pid"]) == (result["conversation"], result["pid"])
    assert len(result["text"]) < len(task["text"]) / 10


def test_one_of_our_mcp_tools_is_called_with_the_routes_key_and_no_other(user, dsh):
    user.agy.when("reviewed by agy", "The tool answered.")
    user.agy.when("Delegate", {"call": "mcp__harness__ask-antigravity", "args": {"prompt": "A subtask."}})
    user.agy.when("A subtask", "reviewed by agy")
    user.env |= {"GEMINI_API_KEY": "made-up", "GEMINI_OTHER_KEY": "hidden"}
    dsh.connect("--tools")
    assert "made-up" not in dsh.patch.read_text()
    assert dsh.run("Delegate this.", model=MODEL, patches=[NO_TITLE]).stdout.strip() == "The tool answered."
    [pid] = (
        message["pid"] for message in user.agy.messages if message["text"].rstrip().endswith("A subtask.")
    )
    env = next(start["env"] for start in user.agy.starts if start["pid"] == pid)
    assert (env.get("GEMINI_API_KEY"), env.get("GEMINI_OTHER_KEY")) == ("made-up", None)
    assert not dsh.survivors()


def test_a_quota_error_is_not_retried_but_an_outage_is(user, dsh):
    dsh.connect()
    user.agy.when("Try", {"fail": "outage"}, times=1)
    assert dsh.run("Try this.", model=MODEL, patches=[NO_TITLE]).stdout.strip() == "OK"
    before = len(user.agy.messages)
    failed = dsh.run(inline({"fail": "quota"}), model=MODEL, patches=[NO_TITLE], status=1)
    assert "Individual quota reached" in failed.stderr
    assert len(user.agy.messages) == before + 1


def test_a_session_past_agys_limit_is_compacted_in_time(user, dsh):
    """Each result is too small for dsh to prune, so only a summary can make room."""
    user.agy.when("(?i)consolidated summary", "A summary.")
    task = reading_task(user, steps=250, lines=160)
    dsh.connect()
    assert dsh.run(task, model=MODEL, patches=[NO_TITLE]).stdout.strip() == "Done."
    assert any("A summary." in message["text"] for message in user.agy.messages)


def test_an_override_for_the_javascript_plugin_still_works(user, dsh):
    user.configure(sandbox=True)
    user.write(dsh.patch, "- id: llm-antigravity\n  config:\n    textOnly: false\n")
    dsh.connect()
    dsh.run("hi", model=MODEL, patches=[NO_TITLE])
    session = user.agy.sessions[0]
    assert session["cwd"] == str(user.cwd)
    assert "--sandbox" in session["argv"]


def test_a_killed_dsh_takes_a_busy_agy_with_it(user, dsh):
    dsh.connect()
    with dsh.start(inline({"hang": True}), model=MODEL) as process:
        eventually(lambda: user.agy.messages, 60)
        process.kill()
    assert not dsh.survivors(10)
