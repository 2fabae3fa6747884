import json
import os
import subprocess

import pytest

from harness.core_commands import CORE_COMMANDS

COMMANDS = [*CORE_COMMANDS, "ask", "chat", "models", "quota", "mcp", "serve", "connect"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(user, command):
    assert user.run(command, "--help").stdout.startswith(f"usage: harness {command}")


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["nonsense"],
        ["--dump-config", "models"],
        ["--dump-default-config", "--patch", "a"],
        ["--no-defaults"],
    ],
)
def test_a_usage_error_exits_2_with_nothing_on_stdout(user, words):
    done = user.run(*words, status=2)
    assert (done.stdout, done.stderr[:6]) == ("", "usage:")


def test_patches_before_and_after_the_command_apply_in_order(user):
    def patch(name, **row):
        return user.write(user.cwd / name, json.dumps([{"id": "llm-antigravity", **row}])).name

    first = patch("a.yml", disabled=True, config={"discover": False, "models": ["from-a"]})
    assert "from-a" in user.run("--patch", first, "models", "--patch", patch("b.yml", disabled=False)).stdout


def test_help_imports_no_library(user):
    user.run("--help")  # The first one composes the profile, to find its commands.
    imports = user.run("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "argparse" in imports
    assert not [name for name in ("asyncio", "pluggy", "ruamel", "jsonschema", "rich") if name in imports]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("harness do", ["doctor"]),
        ("harness ask --profile w", ["web", "work"]),
        ("harness profile remove we", ["web"]),
        ("harness config explain llm", ["llm-antigravity"]),
        ("harness config set llm-antigravity.textO", ["llm-antigravity.textOnly"]),
        ("harness --profile web config explain llm", []),
        ("harness plugin remove harness-a", ["harness-antigravity"]),
    ],
)
def test_bash_completes_commands_profiles_and_rows(user, line, expected):
    for name in ("web", "work"):
        user.write(f"profiles/{name}/profile.yml", "bundles: []\n")
    script = """
        eval "$(harness completion bash)"
        COMP_LINE=$1 COMP_POINT=${#1} COMP_TYPE=9
        _python_argcomplete harness
        echo "${COMPREPLY[@]}"
    """
    done = subprocess.run(["bash", "-c", script, "bash", line], capture_output=True, text=True, check=True)
    assert done.stdout.split() == expected


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
def test_a_full_disk_under_stdout_is_an_error_with_its_fix(user):
    with open("/dev/full", "w") as full, user.start("--dump-config", stdout=full) as process:
        said = process.communicate()[1]
    assert (process.returncode, said) == (
        1,
        "error: No space left on device.\nFree some space, and try again.\n",
    )
