"""Finds the rows that no call may skip although their plugin is not installed.

Any other row without a plugin is only a warning, since profiles share the machine's patch. Nothing is left
to ask what such a plugin offered, so one with middleware or a resolver is noted while it is there.
"""

import os
from contextlib import suppress
from pathlib import Path

from harness.host.context import file_name
from harness.host.offers import ON_EVERY_CALL
from harness.profiles import folders
from harness.profiles.profile import PluginRow, Profile


def remember_plugin(row: PluginRow) -> None:
    """Note that every call must pass this row's plugin. A built-in one cannot go missing."""
    if not row.target.startswith("harness.") and not os.path.exists(note := _note(row)):
        with suppress(OSError):
            note.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            note.parent.mkdir(exist_ok=True)
            note.touch()


def lost_rows(profile: Profile) -> dict[str, str]:
    """A failure, by row id, for each missing plugin that was noted or that misspells one with such hooks."""
    return {
        row.id: f"row {row.id} ({row.name}, from {row.origin}) cannot run: its plugin is not installed."
        for row in profile.missing_rows
        if os.path.exists(_note(row)) or _meant_one(row)
    }


def _meant_one(row: PluginRow) -> bool:
    from harness.profiles.declarations import may_implement

    return bool(row.target) and any(may_implement(row.target, kind.hook) for kind in ON_EVERY_CALL)


def _note(row: PluginRow) -> Path:
    return folders.state_dir() / "middleware" / file_name(row.name)
