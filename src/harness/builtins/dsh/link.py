"""The two files in a dsh profile that stand for one route: the shim, and how it starts harness.

They are copies, so that an upgrade which moves our package, as a new Python does, breaks nothing.
"""

import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from harness import HarnessError, Route, write_atomically
from harness.files import shipped
from harness.profiles import folders
from harness.profiles.profile import Selection

#: Of the JSON file, and of the lines between that copy of the shim and the relay. 2 adds attachments.
VERSION = 2


@dataclass(frozen=True, slots=True)
class StartCommand:
    """How dsh runs this installation of harness on the layers that are selected now."""

    command: tuple[str, ...]
    layers: tuple[str, ...]
    env: dict[str, str]

    @classmethod
    def of(cls, selection: Selection) -> "StartCommand":
        layers = (f"--profile={selection.profile}", *(f"--patch={patch}" for patch in selection.patches))
        env = {"HARNESS_HOME": str(folders.config_dir())} if os.environ.get("HARNESS_HOME") else {}
        # dsh runs in the user's project, where without -P a folder named `harness` would be run as us.
        return cls((sys.executable, "-P", "-m", "harness"), layers, env)


@dataclass(frozen=True, slots=True)
class Link:
    """The two files of one row."""

    folder: Path
    row: str

    @property
    def name(self) -> str:
        """The `name` of the row in dsh. It is relative, so that dsh's home can move."""
        return f"./{self._file('mjs').name}"

    def write(self, route: Route, launch: StartCommand) -> bool:
        """Write both files. Returns whether anything had to change."""
        facts = {
            "version": VERSION,
            "row": self.row,
            "provider": route.name,
            "label": route.label or route.name,
            "command": launch.command,
            "args": [*launch.layers, "connect", "dsh-relay"],
            "env": launch.env,
        }
        contents = {
            self._file("json"): f"{json.dumps(facts, indent=2)}\n".encode(),
            self._file("mjs"): shipped("bundle/dsh/shim.mjs").read_bytes(),
        }
        stale = [file for file, data in contents.items() if not file.exists() or file.read_bytes() != data]
        for file in stale:
            write_atomically(file, contents[file])
        return bool(stale)

    def provider(self) -> str:
        """The route's name when it was connected, if that can still be read."""
        try:
            return str(json.loads(self._file("json").read_bytes())["provider"])
        except (OSError, ValueError, KeyError, TypeError):
            return ""

    def delete(self) -> None:
        for kind in ("mjs", "json"):
            self._file(kind).unlink(missing_ok=True)

    def _file(self, kind: str) -> Path:
        return self.folder / f"harness-{quote(self.row, safe='')}.{kind}"


def read_opening(descriptor: int) -> tuple[int, str, dict[str, Any]]:
    """The shim's version, the row and its `config` in dsh, from the shim's first line."""
    message: Any = None
    # Unbuffered, so that the lines behind it stay in the pipe.
    with open(descriptor, "rb", buffering=0, closefd=False) as pipe, suppress(ValueError):
        message = json.loads(pipe.readline())
    match message:
        case {"version": int(version)} if version > VERSION:
            raise HarnessError("a newer harness made this connection. Run `harness connect dsh` again.")
        case {"version": int(version), "row": str(row), "config": dict(config)}:
            return version, row, config
        case {"row": str(row)}:
            raise HarnessError(f"the `config` of row {row} in dsh must be a mapping of settings.")
    raise HarnessError("only dsh runs this command. Set it up with `harness connect dsh`.")
