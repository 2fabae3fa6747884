"""`harness completion SHELL`, and the values that the shell is then offered."""

import argparse
import os
from collections.abc import Callable
from typing import Any

import argcomplete

from harness.errors import HarnessError
from harness.profiles.load import row_settings
from harness.profiles.manifest import profile_names, read_manifest
from harness.profiles.profile import Selection


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'For bash, put this in ~/.bashrc: eval "$(harness completion bash)"'
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "powershell"))


def run(args: argparse.Namespace) -> int:
    print(argcomplete.shellcode(["harness"], use_defaults=False, shell=args.shell))
    return 0


def typed_words() -> list[str]:
    """The whole words before the cursor, without the program's name and an option that lacks its value."""
    line, point = os.environ["COMP_LINE"], int(os.environ["COMP_POINT"])
    words: list[str] = argcomplete.split_line(line, point)[3][1:]
    return words[:-1] if words[-1:] in (["--profile"], ["--patch"]) else words


def complete(parser: argparse.ArgumentParser, patches: list[str]) -> None:
    """Answer the shell, and exit. An argument's metavar says what it is offered."""

    def settings(profile: str | None, prefix: str) -> list[str]:
        rows = row_settings(Selection.of(profile, patches))
        keyed = (f"{row}.{key}" for row, keys in rows.items() for key in (*keys, "disabled"))
        return [*rows, *keyed] if "." in prefix or prefix in rows else [*rows]

    offers: dict[str, Callable[[str | None, str], list[str]]] = {
        "PROFILE": lambda profile, prefix: profile_names(),
        "BUNDLE": lambda profile, prefix: [*read_manifest(Selection.of(profile).profile).bundles],
        "ID": lambda profile, prefix: [*row_settings(Selection.of(profile, patches))],
        "ID.KEY": settings,
        "ID[.KEY]": settings,
    }

    def values(prefix: str, action: argparse.Action, parsed_args: argparse.Namespace, **rest: Any) -> Any:
        if action.metavar in ("FILE", "SPEC"):
            return argcomplete.FilesCompleter()(prefix)
        offer = offers.get(str(action.metavar))
        try:
            return offer(getattr(parsed_args, "profile", None), prefix) if offer else []
        except HarnessError:
            return []

    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=values)  # type: ignore[arg-type]
