"""The record of what a model was not sent, and why. No I/O."""

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    """Why a file, or some of it, was not sent. Those that a caller would least expect come first."""

    CUT = "only its start was sent: raise maxBytesPerFile"
    OVER_TOTAL = "past maxTotalBytes"
    TOO_LARGE = "too large"
    UNREADABLE = "cannot be read"
    ESCAPED = "not saved as UTF-8, so its other characters were sent as byte codes"
    ONLY_NAMED = "too long to quote whole, so agy was told to open it"
    SUBMODULE = "a submodule whose files or commits are not here: run `git submodule update --init`"
    LFS = "kept in Git LFS, so git has only a pointer to its content"
    REPOSITORY = "a repository of its own"
    CREDENTIALS = "may hold credentials"
    GENERATED = "generated: name it in paths to have it reviewed"
    WIDE = "saved as UTF-16, so git shows no diff"
    BINARY = "binary"
    LEAVES_TREE = "a link that leaves the tree"
    LINK = "a link, which is not followed"
    SPECIAL = "not a regular file"
    IGNORED = "ignored by git, or a folder of dependencies"
    EXCLUDED = "matches exclude"
    NOT_IN_PATHS = "is not under paths"
    EXTENSION = "has none of the extensions"
    NOT_RECURSIVE = "a subfolder, and recursive is false"


class LeftOut(NamedTuple):
    """A file or folder that was not sent whole."""

    path: str
    reason: Reason


class Replaced(NamedTuple):
    """A secret whose value was not sent. It never holds the value."""

    path: str
    line: int
    kind: str


def by_reason(left_out: Sequence[LeftOut]) -> dict[Reason, list[str]]:
    """The paths under each reason, in the reasons' order."""
    paths = defaultdict(list)
    for path, reason in dict.fromkeys(left_out):
        paths[reason].append(path)
    return {reason: paths[reason] for reason in Reason if reason in paths}
