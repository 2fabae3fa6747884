"""The real coding clients, each in a throwaway home, with telemetry off and no network but loopback."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from typing import Any

import pytest

from support.dsh import Dsh
from support.user import BIN, REPOSITORY

FOLDER = REPOSITORY / "tests/clients/node_modules/.bin"
#: The PATH of whoever runs the tests, which has Node and `ip`.
_PATH = os.environ["PATH"]
ONLY_LOOPBACK = [str(REPOSITORY / "scripts/only-loopback")]
_QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_AUTOUPDATER": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
    # opencode tries to install a package of its own at each start.
    "npm_config_offline": "true",
}
_CODEX_CONFIG = "check_for_update_on_startup = false\n[analytics]\nenabled = false\n"


def _call(tool, **arguments):
    return {"call": tool, "args": arguments}


@dataclass
class Habits:
    """How one client runs a task without a terminal, and the simulated model's calls of its tools."""

    headless: list
    read: Any
    edit: Any
    shell: Any
    view: Any


def _codex_edit(path, old, new):
    patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
    return _call("exec_command", cmd=f"apply_patch <<'EOF'\n{patch}\nEOF")


CLIENTS = {
    "claude": Habits(
        ["--allowedTools=Read,Edit,Bash,mcp__antigravity", "--print"],
        lambda path: _call("Read", file_path=path),
        lambda path, old, new: _call("Edit", file_path=path, old_string=old, new_string=new),
        lambda command: _call("Bash", command=command),
        lambda path: _call("Read", file_path=path),
    ),
    "codex": Habits(
        ["exec", "--skip-git-repo-check", "--sandbox=workspace-write"],
        lambda path: _call("exec_command", cmd=f"cat {path}"),
        _codex_edit,
        lambda command: _call("exec_command", cmd=command),
        lambda path: _call("view_image", path=path),
    ),
    "opencode": Habits(
        ["run"],
        lambda path: _call("read", filePath=path),
        lambda path, old, new: _call("edit", filePath=path, oldString=old, newString=new),
        lambda command: _call("bash", command=command, description="Run it"),
        lambda path: _call("read", filePath=path),
    ),
    "pi": Habits(
        ["--print"],
        lambda path: _call("read", path=path),
        lambda path, old, new: _call("edit", path=path, edits=[{"oldText": old, "newText": new}]),
        lambda command: _call("bash", command=command),
        lambda path: _call("read", path=path),
    ),
}


class CodingClient:
    def __init__(self, user, name):
        if not (FOLDER / name).exists() or not shutil.which("node", path=_PATH):
            pytest.skip(f"needs Node and {name}: npm install --prefix tests/clients")
        self.user, self.name, self.habits = user, name, CLIENTS[name]
        inherited = ("ANTHROPIC", "CLAUDE", "CODEX", "OPENCODE")
        self.env = {key: text for key, text in user.env.items() if not key.startswith(inherited)} | _QUIET
        self.env["PATH"] = os.pathsep.join([str(FOLDER), user.env["PATH"], _PATH])
        user.write(user.home / ".codex/config.toml", _CODEX_CONFIG)

    def command(self, *args, model="gemini-3.8-flash-high"):
        return [
            *ONLY_LOOPBACK,
            str(BIN / "harness"),
            "launch",
            self.name,
            "--accept-terms",
            "-m",
            model,
            "--",
            *args,
        ]

    def run(self, task, *args, status=0, **options):
        """Run one task through `harness launch`, and give all that it printed."""
        done = subprocess.run(
            self.command(*self.habits.headless, *args, task, **options),
            env=self.env,
            cwd=self.user.cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=90,
        )
        heard = json.dumps([message["text"][-400:] for message in self.user.agy.messages], indent=1)
        assert status in (None, done.returncode), (
            f"exit {done.returncode}\n{done.stdout}\n{done.stderr}\n{heard}"
        )
        return done.stdout + done.stderr

    def survivors(self):
        return Dsh(self.user).survivors()
