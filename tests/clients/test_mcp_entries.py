"""The real clients reach our MCP tools with the entries that the manual gives."""

import re
import subprocess

import pytest

from support.clients import ONLY_LOOPBACK, CodingClient
from support.mcp_client import commit
from support.user import REPOSITORY

pytestmark = pytest.mark.timeout(300)
#: Each client's name for one of our tools.
NAMES = {"claude": "mcp__antigravity__{}", "codex": "mcp__antigravity__{}", "opencode": "antigravity_{}"}


def entry(holding):
    page = (REPOSITORY / "docs/mcp.md").read_text(encoding="utf-8")
    return next(block for block in re.findall(r"^```\w+\n(.*?)^```", page, re.M | re.S) if holding in block)


def add_the_server(client):
    home = client.user.home
    if client.name == "claude":
        subprocess.run([*ONLY_LOOPBACK, "sh", "-c", entry("claude mcp add")], env=client.env, check=True)
    elif client.name == "codex":
        config = home / ".codex/config.toml"
        config.write_text(config.read_text() + entry("[mcp_servers.antigravity]"))
    else:
        client.user.write(home / ".config/opencode/opencode.json", entry('"mcp":'))


@pytest.mark.parametrize("name", NAMES)
def test_it_lists_the_tools_and_completes_a_review(user, name):
    client = CodingClient(user, name)
    add_the_server(client)
    commit(user.cwd, {"calc.py": "total = 1\n"})
    user.write(user.cwd / "calc.py", "total = 1 / 0\n")
    # Codex turns the hyphens of a name into underscores.
    dash = "_" if name == "codex" else "-"
    review = {"call": NAMES[name].format(f"review{dash}changes"), "args": {"uncommitted": True}}
    user.agy.when("divides by zero", "The review found a fault.")
    user.agy.when(r"\+total = 1 / 0", "Line 1 divides by zero.")
    user.agy.when("(?s)TOOL.*Review my work", review, times=1)
    assert "The review found a fault." in client.run("Review my work.")
    heard = "".join(message["text"] for message in user.agy.messages)
    tools = ("ask", "plan", "digest", "batch", "bg", "delegate")
    assert all(NAMES[name].format(f"{tool}{dash}antigravity") in heard for tool in tools)
    assert not client.survivors()
