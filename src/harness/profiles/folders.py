"""Where files live on the user's machine."""

import codecs
import os
from contextlib import suppress
from pathlib import Path

from harness.errors import HarnessError
from harness.files import write_atomically

_PRIVATE = ("cache", "data", "state")
_IGNORE_ALL = b"# Written by harness. This folder is for this machine alone, and may hold secrets.\n*\n"
_HEADING = b"# harness keeps keys, conversations and packages here too, so git gets only the config files."
_IGNORE_ALL_BUT_CONFIG = b"""
# For another file of yours, add a line such as `!/machines/` below. Keep the first line.
/*
!/.gitignore
!/cordis.patch.yml
!/patch.schema.json
!/profiles/
/profiles/*/*
!/profiles/*/cordis.patch.yml
!/profiles/*/profile.yml

"""


def config_dir() -> Path:
    """The user's own files: patches and profiles."""
    return _home() or _system_folder("config")


def data_dir(*, for_writing: bool = False) -> Path:
    """Installed packages, and earlier states of the profiles."""
    return _private_folder("data", make=for_writing)


def state_dir() -> Path:
    """Keys, conversations, jobs and logs."""
    return _private_folder("state")


def cache_dir() -> Path:
    """What can be deleted at any time."""
    return _private_folder("cache")


def dsh_home() -> Path:
    """DeepSeek Harness's home, found as dsh finds it."""
    given = os.environ.get("DSH_HOME", "")
    return Path(os.path.abspath(os.path.expanduser(given if given.strip() else "~/.dsh")))


def _home() -> Path | None:
    """`HARNESS_HOME`. Raises `HarnessError` if that is dsh's, whose profiles we could damage."""
    if not (given := os.environ.get("HARNESS_HOME")):
        return None
    home = Path(os.path.abspath(os.path.expanduser(given)))
    if any(home.glob("profiles/*/package.json")) or os.path.realpath(home) == os.path.realpath(dsh_home()):
        raise HarnessError(
            f"HARNESS_HOME is {home}, which is a home of DeepSeek Harness.\n"
            "Unset it, or give harness a folder of its own. To work on dsh's files, set DSH_HOME and run "
            "`harness config check --dsh-profile NAME`."
        )
    return home


def _private_folder(kind: str, *, make: bool = True) -> Path:
    """A folder for this machine alone. Git ignores what it holds, since the config may be a repository."""
    if not (home := _home()):
        folder, config = _system_folder(kind), _system_folder("config")
        if folder.is_relative_to(config) and (make or config.exists()):
            with suppress(OSError):
                _ignore_all_but_config(config)
        return folder
    for name in _PRIVATE:
        marker = home / name / ".gitignore"
        with suppress(OSError):
            if ((make and name == kind) or marker.parent.exists()) and not marker.exists():
                marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                marker.write_bytes(_IGNORE_ALL)
    return home / kind


def _ignore_all_but_config(folder: Path) -> None:
    """For macOS and Windows, which have one folder for config, state and data. The user's rules still win."""
    file = folder / ".gitignore"
    rules = file.read_bytes() if file.exists() else b""
    if _HEADING not in rules:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(file, _HEADING + _IGNORE_ALL_BUT_CONFIG + rules.removeprefix(codecs.BOM_UTF8))


def _system_folder(kind: str) -> Path:
    import platformdirs

    path: Path = getattr(platformdirs.PlatformDirs("harness", appauthor=False), f"user_{kind}_path")
    return path
