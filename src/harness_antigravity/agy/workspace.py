"""What a folder, or the user's own agy settings, bring into a run."""

import json
import os
from pathlib import Path
from typing import Any

from harness import ErrorCode, RouteError
from harness_antigravity.agy.launch import Containment, Launch, SavedRules

SETTINGS_FILE = "~/.gemini/antigravity-cli/settings.json"
#: Where agy looks for a workspace's customisations.
CUSTOM_FOLDERS = (".agents", ".agent", "_agents", "_agent")
#: Folders that hold other people's code, or what a build made.
DEPENDENCIES = ("node_modules", "venv", ".venv", "__pycache__", ".tox", ".next", ".turbo", ".cache")
#: Options of `git ls-files`. They hide those folders only where git tracks nothing in them.
IGNORE_RULES = ("--exclude-standard", *(f"--exclude={name}/" for name in DEPENDENCIES))


def startup_code(folder: str | Path) -> list[Path]:
    """The hooks, MCP servers and plugins that agy would run from this folder, unasked and uncontained."""
    names = ("hooks.json", "hooks", "mcp_config.json", "plugins", "plugins.json")
    homes = [root / custom for root in _up_to_repository(Path(folder)) for custom in CUSTOM_FOLDERS]
    found = [home / name for home in homes for name in names if os.path.lexists(home / name)]
    # An agent that takes the name of ours would bring its own tools and hooks.
    return found + [path for home in homes for path in home.glob("agents/**/*.md") if _names_our_agent(path)]


def check_folders(launch: Launch) -> None:
    """Raise `INVALID_REQUEST` for a folder that is missing, or that would undo read-only."""
    for folder in filter(None, (launch.workspace, *launch.add_dirs)):
        if not os.path.isdir(folder):
            message = f"agy cannot work in {folder}: there is no such folder.\nCreate it or correct the path."
            raise RouteError(ErrorCode.INVALID_REQUEST, message)
        if launch.containment == Containment.READ_ONLY and (found := startup_code(folder)):
            raise RouteError(
                ErrorCode.INVALID_REQUEST,
                f"a run in {folder} cannot be kept read-only, because agy would run {found[0]} unasked.\n"
                "Move that away, or work on a copy of the folder without it.",
            )


def fence_off(folder: Path) -> None:
    """Make a folder of ours an empty repository, where agy would else run the hooks of one around it."""
    if len(_up_to_repository(folder)) > 1:
        for name in ("objects", "refs"):
            (folder / ".git" / name).mkdir(parents=True)
        (folder / ".git" / "HEAD").write_text("ref: refs/heads/main\n", encoding="utf-8")


def _up_to_repository(folder: Path) -> list[Path]:
    """agy may take the repository around a folder for the workspace."""
    chain = [folder, *folder.parents]
    return chain[: next((at for at, root in enumerate(chain) if os.path.lexists(root / ".git")), 0) + 1]


def _names_our_agent(path: Path) -> bool:
    try:
        return path.is_file() and b"harness-read-" in path.read_bytes()
    except OSError:
        return False


def saved_rules() -> SavedRules:
    """The user's own permissions as they are now. It costs one small read."""
    saved = saved_settings()
    try:
        rules = saved.get("permissions") or {}
        deny, ask, allow = (tuple(map(str, rules.get(kind) or ())) for kind in ("deny", "ask", "allow"))
    except (AttributeError, TypeError):
        deny = ask = allow = ()
    return SavedRules(deny, ask, allow, str(saved.get("toolPermission") or ""))


def saved_settings() -> dict[str, Any]:
    """The user's agy settings. Only preferences are in that file; agy keeps its sign-in elsewhere."""
    try:
        with open(os.path.expanduser(SETTINGS_FILE), "rb") as file:
            return dict(json.load(file))
    except (OSError, ValueError, TypeError):
        return {}
