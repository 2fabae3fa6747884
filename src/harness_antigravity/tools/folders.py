"""Which folder a call means. A name that leads nowhere is an error, never another folder."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness import HarnessError

_MENTION = re.compile(r"""(?<!\S)@(?:"([^"\n]{1,4096})"|'([^'\n]{1,4096})'|(\S{1,4096}))""")
_PROJECT_FILES = (".git", "package.json", "pyproject.toml", "Cargo.toml", "go.mod", "pom.xml", "build.gradle")


def configured_folder(setting: str) -> Path | None:
    """The folder that `AGY_MCP_CWD` or the settings give to a call that names none."""
    for source, name in (("AGY_MCP_CWD", os.environ.get("AGY_MCP_CWD")), ("the workingDir setting", setting)):
        if name:
            return existing_folder(source, name, Path())
    return None


def started_folder(prompt: str = "") -> Path:
    """The folder that the server was started in, unless that is plainly not the project.

    A client that changes folder before it starts a server leaves a stale `PWD`. So the variables count only
    in the root and home folders, where desktop clients start their servers.
    """
    here = Path.cwd()
    named = [os.environ.get(variable, "") for variable in ("PWD", "INIT_CWD")]
    others = (Path(os.path.realpath(name)) for name in named if os.path.isdir(name))
    if here == here.parent or _is_home(here):
        return next((other for other in others if other != here), None) or mentioned_project(prompt) or here
    if "@" not in prompt or here in others or nearest_with(_PROJECT_FILES, here):
        return here
    return mentioned_project(prompt) or here


def _is_home(folder: Path) -> bool:
    with suppress(OSError):
        return os.path.samefile(folder, os.path.expanduser("~"))
    return False


def existing_path(argument: str, name: str, base: Path) -> Path:
    """`name` as an absolute path, with its links not yet followed."""
    path = os.path.abspath(base / os.path.expanduser(name)) if "\0" not in name else name
    if not os.path.lexists(path):
        hint = " Patterns are not expanded: name files or folders." if "*" in name else ""
        raise HarnessError(f"{argument}: {path!r} does not exist.{hint}")
    return Path(path)


def existing_folder(argument: str, name: str, base: Path) -> Path:
    """`name` as a real folder. A file stands for the folder that holds it."""
    path = Path(os.path.realpath(existing_path(argument, name, base)))
    if path.is_dir():
        return path
    if path.is_file():
        return path.parent
    raise HarnessError(f"{argument}: {name!r} leads to no folder.")


def nearest_with(names: Iterable[str], start: Path) -> Path | None:
    """The closest of `start` and the folders above it that holds one of `names`."""
    for folder in (start, *start.parents):
        if any(os.path.exists(folder / name) for name in names):
            return folder
    return None


def mentioned_project(prompt: str) -> Path | None:
    """The project around the first `@/absolute/path` in a prompt."""
    for mention in _MENTION.finditer(prompt):
        name = mention[mention.lastindex or 0]
        if os.path.isabs(name) and os.path.exists(name):
            folder = existing_folder("prompt", name, Path())
            return nearest_with(_PROJECT_FILES, folder) or folder
    return None
