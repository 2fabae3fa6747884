"""Finding the user's agy, and the environment that it runs in."""

import os
import shutil
import sys
from collections.abc import Iterable

from harness import ErrorCode, RouteError
from harness_antigravity.agy.secrets import is_needless_secret
from harness_antigravity.agy.settings import Settings

if sys.platform == "win32":
    _INSTALL = "winget install Google.AntigravityCLI"
    _PLACES = [r"%LOCALAPPDATA%\agy\bin"]
else:
    _INSTALL = "curl -fsSL https://antigravity.google/cli/install.sh | bash"
    _PLACES = ["~/.local/bin", "/usr/local/bin", "/opt/homebrew/bin"]

INSTALL_FIX = (
    f"Install Google's Antigravity CLI with `{_INSTALL}`, then run `agy` once to sign in. "
    "If it is installed elsewhere, give its path in the `command` setting or in $AGY_COMMAND."
)


def find_agy(settings: Settings) -> str:
    """The absolute path of the binary. A named one that is missing never falls back to another."""
    named = settings["command"] or os.environ.get("AGY_COMMAND")
    # An app started from a desktop often has a PATH without the installer's folder.
    places = [*os.get_exec_path(), *(os.path.expanduser(os.path.expandvars(place)) for place in _PLACES)]
    if found := shutil.which(os.path.expanduser(named or "agy"), path=os.pathsep.join(places)):
        return os.path.abspath(found)
    source = "the `command` setting" if settings["command"] else "$AGY_COMMAND"
    problem = f"{source} names {named}, which is not a program here." if named else "agy is not installed."
    raise RouteError(ErrorCode.NOT_INSTALLED, f"{problem}\n{INSTALL_FIX}")


def environment(
    settings: Settings, *, runs_commands: bool = False, hidden: Iterable[str] = ()
) -> dict[str, str]:
    """Our environment without the secrets that agy does not need. `hidden` names other routes' credentials.

    The user's commands may need any secret of the user's, so an agy that can run them loses only ours.
    """
    dropped = {"HARNESS_API_KEY", *hidden} - {"GEMINI_API_KEY"}
    if not runs_commands:
        dropped |= {name for name, value in os.environ.items() if is_needless_secret(name, value)}
    dropped -= set(settings["keepEnv"])
    env = {name: value for name, value in os.environ.items() if name not in dropped}
    # Otherwise a kill could land on agy's updater while it swaps the binary. Only `true` is understood.
    env["AGY_CLI_DISABLE_AUTO_UPDATE"] = "true"
    if proxy := settings["proxy"]:
        for name, value in {
            "HTTP_PROXY": proxy,
            "HTTPS_PROXY": proxy,
            "NO_PROXY": settings["noProxy"],
        }.items():
            # An inherited lower-case twin would win in some of agy's children, and over an empty value.
            env.pop(name.lower(), None)
            env[name] = value
    return env
