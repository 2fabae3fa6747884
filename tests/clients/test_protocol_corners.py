"""The parts of each protocol that the real clients use only with some models, or when things go wrong."""

import json

import pytest

from support.clients import CLIENTS, CodingClient

pytestmark = pytest.mark.timeout(300)
TASK_WITH_TOOLS = r"(?s)TOOL.*Mend calc"
PATCH = "*** Begin Patch\n*** Add File: new.txt\n+é\n*** End Patch"
FALSE_429 = "RESOURCE_EXHAUSTED (code 429): Resource has been exhausted (e.g. check quota)."


def call(tool, **arguments):
    return {"call": tool, "args": arguments}


def as_known_model(user, name):
    """A client picks its tools by the model's name. `launch` keeps the name of an alias with a fallback."""
    user.configure("aliases", models={name: ["gemini-3.8-flash-high", "gemini-3.8-flash-low"]})
    return name


def test_codex_searches_for_a_tool_and_patches_through_a_custom_one(user):
    user.agy.when("Success", "Patched.")
    user.agy.when(r"now available: \w+__\w+", call("apply_patch", input=PATCH), times=1)
    user.agy.when(TASK_WITH_TOOLS, call("tool_search", query="spawn agent"), times=1)
    assert "Patched." in CodingClient(user, "codex").run(
        "Mend calc.py.", model=as_known_model(user, "gpt-5.5")
    )
    assert (user.cwd / "new.txt").read_text(encoding="utf-8") == "é\n"


def test_codex_runs_code_through_the_tools_of_an_input_item(user):
    user.agy.when("sum-42", "Counted.")
    user.agy.when(TASK_WITH_TOOLS, call("exec", input="text(`sum-${6 * 7}`)"), times=1)
    assert "Counted." in CodingClient(user, "codex").run(
        "Mend calc.py.", model=as_known_model(user, "gpt-6.3-astra")
    )


def test_claude_code_works_under_a_name_of_anthropics(user):
    user.agy.when("sum-42", "Counted.")
    user.agy.when(TASK_WITH_TOOLS, call("Bash", command="echo sum-$((6 * 7))"), times=1)
    assert "Counted." in CodingClient(user, "claude").run(
        "Mend calc.py.", model=as_known_model(user, "claude-opus-5-5")
    )


@pytest.mark.parametrize("name", CLIENTS)
@pytest.mark.parametrize(
    "steps",
    [[{"fail": FALSE_429}], ["Some text.", {"sleep": 0.5}, {"fail": "credits"}]],
    ids=["false-429", "late-quota"],
)
def test_a_failure_that_would_only_recur_stops_it(user, name, steps):
    user.agy.when(TASK_WITH_TOOLS, *steps)
    CodingClient(user, name).run("Mend calc.py.", status=None)
    failed = [each for each in json.loads(user.run("logs", "--json").stdout) if each["outcome"] != "stop"]
    assert len(failed) == 1, failed
