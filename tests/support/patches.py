"""Composing patch text in this process, and asking the real DeepSeek Harness for the same."""

import os
import subprocess
import sys
from pathlib import Path

from harness.config.composed_config import ComposedConfig, LayerContent
from harness.config.read import read_value
from harness.config.values import Layer, Scope, plain
from harness.profiles.stack import HarnessHome

DSH = Path(sys.executable).parent / "dsh"


def composed(*layers, plugins=None):
    """Each layer is text or bytes, in a file named `0.yml`, `1.yml` and so on."""
    sources = [
        LayerContent(
            Layer(Scope.PATCH, Path(f"{number}.yml")), text if isinstance(text, bytes) else text.encode()
        )
        for number, text in enumerate(layers)
    ]
    return ComposedConfig(sources, plugins or {}, HarnessHome().dialect("default"))


def rows_of(composition):
    composition.require_valid()
    return plain([composition.value(row, defaults=False, secrets=True) for row in composition.tree.rows])


def read(text):
    return plain(read_value(text, Layer(Scope.PATCH, Path("0.yml"))))


def as_insert(dump):
    """A dump as a patch that inserts its rows."""
    return "- insert:\n" + "".join(f"    {line}\n" for line in dump.removesuffix("\n").split("\n"))


def dsh_command(home, files, profile="empty"):
    """The arguments and the environment of a dump by dsh."""
    empty = home / "profiles" / "empty"
    empty.mkdir(parents=True, exist_ok=True)
    (empty / "package.json").write_text("{}")
    argv = [
        DSH,
        "--profile",
        profile,
        *(word for file in files for word in ("--patch", file)),
        "--dump-config",
    ]
    return argv, os.environ | {"DSH_HOME": str(home), "DSH_TELEMETRY_DISABLED": "1"}


def dsh_dump(home, files, profile="empty"):
    argv, env = dsh_command(home, files, profile)
    return subprocess.run(argv, env=env, capture_output=True, encoding="utf-8", check=False)
