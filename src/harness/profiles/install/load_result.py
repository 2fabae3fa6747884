"""What a change does to a profile. The load check's child process works it out, and the command prints it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.config.composed_config import ComposedConfig


@dataclass(frozen=True, slots=True)
class Effects:
    """How a change shows in the composed config."""

    #: The lines of `config diff`, with secrets masked.
    rows: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class LoadResult:
    """How a candidate state of a profile loaded."""

    effects: Effects = Effects()
    #: Why the profile does not load at all.
    error: str = ""
    #: Why each row that cannot run cannot, by its id.
    failures: Mapping[str, str] = field(default_factory=dict)


def effects_of(old: "ComposedConfig | None", new: "ComposedConfig") -> Effects:
    """What differs between two states. `old` is None if it could not be composed."""
    from harness.config.difference import changes

    missed = _missed_targets(old) if old else {}
    lost = {place: row for place, row in _missed_targets(new).items() if place not in missed}
    warnings = [f"{place}: the patch of row {row} has lost its target" for place, row in lost.items()]
    known, told = set(old.warnings() if old else ()), tuple(f"{place}: patch skipped" for place in lost)
    warnings += [text for text in new.warnings() if text not in known and not text.startswith(told)]
    return Effects(tuple(map(str, changes(old, new))) if old else (), tuple(warnings))


def _missed_targets(composed: "ComposedConfig") -> dict[str, str]:
    """The id of each patch of the user's that finds no row, by its file and line."""
    patches = (patch for patch, _ in composed.tree.misses if patch.place.layer.is_users)
    return {str(patch.places["id"]): str(patch["id"]) for patch in patches}
