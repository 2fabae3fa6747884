"""The manual's examples run, and its links lead somewhere. `.ci/run` runs the commands for a clone."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from support.bundles import copy_of_repository
from support.openai_server import OpenAIServer
from support.user import BIN, REPOSITORY

PAGES = [page for pages in ("*.md", "docs/*.md", "bundle/*/*.md") for page in sorted(REPOSITORY.glob(pages))]


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY / page).read_text("utf-8"), re.M | re.S)
    assert found
    return found


def shell(user, command):
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", command],
        env=user.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_stranger_with_no_clone_follows_the_readme(user):
    """Installing, an answer, an override, a second route, a fallback, `launch` and `logs`."""
    tools = user.home / ".local/bin"
    client = user.write(tools / "claude", '#!/bin/sh\necho "claude on $ANTHROPIC_MODEL"\n')
    client.chmod(0o755)
    (tools / "uv").symlink_to(BIN / "uv")
    del user.env["HARNESS_HOME"]
    user.env |= {
        "PATH": os.pathsep.join([str(user.agy.command.parent), str(tools), os.defpath]),
        "REPO": copy_of_repository(user.root / "origin").as_uri(),
        "GEMINI_API_KEY": "made-up",
        "UV_PYTHON": sys.executable,
    }
    for transcript in blocks("README.md", "console"):
        commands = re.findall(r"^\$ (.*)", transcript, re.M)
        assert "".join(f"$ {command}\n{shell(user, command)}" for command in commands) == transcript

    user.agy.when("sky", {"fail": "quota"})
    with OpenAIServer() as server:
        steps = blocks("README.md", "sh")[-1].replace("http://127.0.0.1:11434/v1", server.url)
        printed = shell(user, steps)
    assert "echo: Why is the sky blue?\nclaude on smart\n" in printed
    assert "openai/tiny" in printed.partition("claude on smart")[2]
    shell(
        user, "uv tool upgrade harness-antigravity && harness plugin update && harness config check --strict"
    )


def test_every_command_in_the_readme_table_starts(user):
    commands = re.findall(r"\| `harness (.*)` \|", (REPOSITORY / "README.md").read_text("utf-8"))
    assert len(commands) > 5
    for command in commands:
        if command == "serve":
            with user.start("serve", "--port", "0") as server:
                assert server.stdout.readline().startswith("Serving antigravity-local")
                server.terminate()
        else:
            user.run(*shlex.split(command))


def test_the_terminal_examples_run(user):
    (user.cwd / "person.json").write_text('{"type": "object"}')
    shell(user, "git init -q; touch notes.md plan.md\n" + "".join(blocks("docs/terminal.md", "sh")))
    assert len(user.agy.messages) == 5


def test_the_python_example_stays_in_one_process(user):
    (program,) = blocks("docs/terminal.md", "python")
    assert shell(user, shlex.join([sys.executable, "-c", program])) == "one stop\ntwo\n"
    assert len(user.agy.sessions) == 1


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
