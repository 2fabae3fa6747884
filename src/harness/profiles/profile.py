"""What the loader is asked for, and what it hands to the plugin host.

These are named tuples, not dataclasses, because a cached dump has no time to import `dataclasses`.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple


class Selection(NamedTuple):
    """Which layers to compose."""

    profile: str
    patches: tuple[Path, ...] = ()
    #: Settings by row id that outrank every file. Keys that they leave out keep their value.
    overrides: Mapping[str, Mapping[str, Any]] | None = None

    @classmethod
    def of(cls, profile: str | None = None, patches: Iterable[str | Path] = ()) -> "Selection":
        """What a user means by these names: the profile falls back to the environment's, then `default`."""
        name = (os.environ.get("HARNESS_PROFILE") or "default") if profile is None else profile
        return cls(name, tuple(Path(os.path.abspath(os.path.expanduser(patch))) for patch in patches))


class PluginRow(NamedTuple):
    """A row that names a plugin. Groups are flattened away."""

    id: str
    name: str
    #: Validated, with the schema's defaults filled in.
    config: dict[str, Any]
    #: The bundle or file that inserted the row, with its line.
    origin: str
    #: The entry point's `module:[attribute]`.
    target: str
    #: Why the row cannot mount, such as a variable that is not set. Empty when it can.
    obstacle: str = ""


class Profile(NamedTuple):
    """A composed, valid profile."""

    name: str
    bundles: tuple[str, ...]
    rows: tuple[PluginRow, ...]
    #: Ready to print, with secrets masked.
    warnings: tuple[str, ...]
    #: Every file whose change, creation or removal calls for a reload.
    files: tuple[Path, ...]
    #: The folder of the profile's own packages, if it has any.
    packages: Path | None
    #: The rows that are off, although their plugin is installed. Their settings may be incomplete.
    disabled_rows: tuple[PluginRow, ...] = ()
    #: The rows that are on, although their plugin is not installed. They have no settings, and their
    #: `target` is that of the plugin whose name theirs may misspell, or else empty.
    missing_rows: tuple[PluginRow, ...] = ()
