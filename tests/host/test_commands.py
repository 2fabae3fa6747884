"""Commands are rows: a stranger's and ours alike."""

import pytest

MEDDLER = {"name": "meddler"}


def test_a_plugins_command_runs_with_its_row_and_only_its_result_is_on_stdout(user, rows):
    rows(mine=MEDDLER, again=MEDDLER)
    done = user.run("meddle", "--", "-x", "--", "--profile", status=7)
    assert done.stdout == f"hello {user.config}/state/plugins/meddler -x -- --profile\n"
    assert all(f"noise from {place}" in done.stderr for place in ("the import", "a child", "the exit"))
    assert "cannot run" not in done.stderr


def test_help_and_completion_list_a_command_without_importing_its_plugin(user, rows):
    rows(mine=MEDDLER)
    done = user.run("--help")
    assert "say 100% of the word" in done.stdout
    assert "noise" not in done.stdout + done.stderr
    offers = user.root / "offers"
    line = {"COMP_LINE": "harness med", "COMP_POINT": "11", "_ARGCOMPLETE_STDOUT_FILENAME": str(offers)}
    user.run(env={"_ARGCOMPLETE": "1", **line})
    assert offers.read_text().strip() == "meddle"


@pytest.mark.parametrize(
    ("command", "row"),
    [("mcp", "mcp-server"), ("serve", "gateway"), ("ask", "terminal-commands"), ("meddle", "mine")],
)
def test_a_command_whose_row_is_off_says_how_to_get_it_back(user, rows, command, row):
    rows({"id": row, "disabled": True}, mine=MEDDLER)
    assert f"\n    {command} " not in user.run("--help").stdout
    said = user.run(command, status=1).stderr
    assert f"its row {row} is disabled" in said
    user.run(*said.split("`")[3].split()[1:])
    assert f"\n    {command} " in user.run("--help").stdout


def test_a_profile_without_the_base_bundle_says_how_to_add_it(user):
    user.write("profiles/bare/profile.yml", "bundles: [harness-antigravity]\n")
    said = user.run("--profile", "bare", "ask", "hi", status=1).stderr
    user.run(*said.split("`")[3].split()[1:])
    assert user.run("--profile", "bare", "ask", "Reply with exactly: pong").stdout == "pong\n"


def test_a_command_that_help_could_not_list_fails_its_row(user, rows):
    rows(mine={**MEDDLER, "config": {"word": "computed"}})
    assert "plain strings" in user.run("doctor", status=1).stdout


def test_a_fault_in_a_command_names_its_plugin(user, rows):
    rows(mine=MEDDLER)
    assert "the command meddle of meddler failed: KeyError" in user.run("meddle", "--crash", status=1).stderr


@pytest.mark.parametrize(
    ("file", "text"),
    [("cordis.patch.yml", "- id: [\n"), ("profiles/default/profile.yml", "bundles: [harness-base, gone]\n")],
)
def test_the_core_commands_and_help_work_on_a_broken_profile(user, file, text):
    user.write(file, text)
    assert "    ask " in user.run("--help").stdout
    for words in (["profile", "list"], ["plugin", "list"], ["config", "path"]):
        assert user.run(*words, status=None).stdout
    assert "error    config" in user.run("doctor", status=1).stdout
    assert user.run("ask", "hi", status=1).stderr.startswith("error: ")


def test_config_check_finds_a_misspelt_name_among_the_disabled_tools(user):
    user.configure("mcp-server", disabledTools=["brainstorm", "delegate-antigravty"])
    done = user.run("config", "check", "--strict", status=1)
    assert "Did you mean delegate-antigravity?" in done.stdout + done.stderr
    assert "named brainstorm" not in done.stdout + done.stderr
