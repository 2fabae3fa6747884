"""A test's handle on the agy simulator: set how it behaves, and read what it received."""

import json
import os
import sys
import time
from pathlib import Path

import psutil

from support.agy_simulator.world import DEFAULTS

_LAUNCHER = """#!/bin/sh
'''exec' "{python}" -IS "$0" "$@"
'''
import sys
sys.path.insert(0, {support!r})
from agy_simulator.cli import main
main({folder!r})
"""


def inline(*steps):
    """Text that makes the simulated model take these steps when it is the last such text in a message."""
    return f"<<sim {json.dumps(steps)} sim>>"


class Agy:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.command = self.folder / "bin" / "agy"
        self.command.parent.mkdir(parents=True)
        (self.folder / "conversations").mkdir()
        launcher = _LAUNCHER.format(
            python=sys.executable, support=str(Path(__file__).parent), folder=str(self.folder)
        )
        self.command.write_text(launcher, encoding="utf-8")
        self.command.chmod(0o755)
        self._behaviour = {}
        self.configure()

    def configure(self, **behaviour):
        """Change keys of `world.DEFAULTS`. Running processes notice at their next turn."""
        assert behaviour.keys() <= DEFAULTS.keys(), behaviour.keys() - DEFAULTS.keys()
        self._behaviour |= behaviour
        draft = self.folder / "behaviour.draft"
        draft.write_text(json.dumps(self._behaviour))
        os.replace(draft, self.folder / "behaviour.json")

    def when(self, pattern, *steps, times=None):
        """Answer a message that matches `pattern` with these steps (see `model.py`). The first rule wins."""
        rule = {"when": pattern, "steps": steps, "times": times}
        self.configure(rules=[*self._behaviour.get("rules", []), rule])

    def events(self, kind):
        journal = self.folder / "journal.ndjson"
        lines = journal.read_bytes().split(b"\n")[:-1] if journal.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    @property
    def starts(self):
        """Every run: `pid`, `argv`, `cwd`, agy's part of `env`, and the names of all `variables`."""
        return self.events("start")

    @property
    def sessions(self):
        """The runs that read turns from stdin."""
        return [start for start in self.starts if any("input-format" in word for word in start["argv"])]

    @property
    def messages(self):
        """Every user message as it arrived, before any cut: `pid`, `conversation`, `text`."""
        return self.events("message")

    def remembered(self, conversation):
        """The messages that the model still has in a conversation, as it received them."""
        history = []
        for entry in map(
            json.loads, (self.folder / "conversations" / conversation).read_bytes().splitlines()
        ):
            history = history[entry["forget"] :] + entry["messages"]
        return history

    def alive(self):
        """The simulator's processes, and their children, that are running now."""
        found = []
        for event in self.starts + self.events("child"):
            try:
                process = psutil.Process(event["pid"])
                # The time tells a reused pid from ours; the kernel's boot time is rounded to a second.
                if process.create_time() < event["time"] + 2 and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
            except psutil.NoSuchProcess:
                pass
        return found

    def survivors(self, within=3):
        """The pids still running after `within` seconds. They are then killed."""
        deadline = time.monotonic() + within
        while (processes := self.alive()) and time.monotonic() < deadline:
            time.sleep(0.02)
        for process in processes:
            process.kill()
        return [process.pid for process in processes]
