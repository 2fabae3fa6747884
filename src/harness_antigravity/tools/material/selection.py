"""Which files the paths of a call mean: those that git does not ignore, and that hold no credentials.

The folders are walked here, with git's list as the guide, so no link is ever followed and whatever git
hides can be named. Everything waits on the disk, so call it from a thread.
"""

import os
import re
import tempfile
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from harness_antigravity.agy.workspace import IGNORE_RULES
from harness_antigravity.git import Git
from harness_antigravity.tools.folders import nearest_with
from harness_antigravity.tools.material.credential_files import (
    is_credential_file,
    is_credential_folder,
)
from harness_antigravity.tools.material.left_out import LeftOut, Reason

#: With more paths than this, a command line could overflow, so git lists the whole tree.
_MOST_PATHSPECS = 50


class File(NamedTuple):
    """A file to read."""

    #: As the caller and the model see it: relative to the workspace where it lies inside, with slashes.
    name: str
    location: str


class Exclusions:
    """The caller's `exclude`. Each entry is a pattern as in `.gitignore`, and also plain text to look for."""

    def __init__(self, entries: Iterable[str] = (), workspace: Path | None = None) -> None:
        self._parts = [entry for entry in entries if entry.strip()]
        patterns: list[Any] = []
        for entry in self._parts:
            if workspace and os.path.isabs(entry) and Path(entry).is_relative_to(workspace):
                entry = f"/{Path(entry).relative_to(workspace).as_posix()}"
            with suppress(ValueError, re.error):
                patterns += GitIgnoreSpec.from_lines([re.sub(r"^(!?)\./", r"\1/", entry)]).patterns
        self._patterns = GitIgnoreSpec(patterns, backend="simple")

    def match(self, name: str) -> bool:
        """Whether a path is excluded. A folder's ends in a slash."""
        if not self._parts:
            return False
        verdict = self._patterns.check_file(name).include
        return any(part in name for part in self._parts) if verdict is None else verdict

    @property
    def has_exceptions(self) -> bool:
        """Whether an entry such as `!docs/keep.md` could take back a file of an excluded folder."""
        return any(part.startswith("!") for part in self._parts)


@dataclass(frozen=True, slots=True)
class Filters:
    """How a caller narrows a selection."""

    recursive: bool = True
    extensions: tuple[str, ...] = ()
    exclude: Exclusions = field(default_factory=Exclusions)


@dataclass(slots=True)
class SelectedFiles:
    """The files to read, and those that were passed over."""

    files: list[File] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)


def select(workspace: Path, paths: Sequence[Path], filters: Filters) -> SelectedFiles:
    """The files under `paths`. `workspace` has no link in it; `paths` are absolute, and exist."""
    walk = _Walk(workspace, filters)
    by_tree = defaultdict(list)
    for path in paths:
        real = Path(os.path.realpath(path))
        # The workspace may itself be named through a link, as /tmp is on macOS.
        if not real.is_relative_to(workspace) and any(_leads_into(up, workspace) for up in path.parents):
            walk.leave_out(walk.name_of(path), Reason.LEAVES_TREE)
        else:
            by_tree[_top_of(real, workspace)].append(real)
    for top, named in by_tree.items():
        tree = _Tree(top, named, workspace)
        for path in named:
            walk.named(tree, path)
    found = walk.selection
    if len(paths) == 1:
        return found
    # Paths can overlap.
    return SelectedFiles(list(dict.fromkeys(found.files)), list(dict.fromkeys(found.left_out)))


def link_reason(link: str, workspace: Path) -> Reason:
    """Why a symbolic link is left out."""
    return Reason.LINK if _leads_into(link, workspace) else Reason.LEAVES_TREE


def _leads_into(path: str | Path, workspace: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(workspace)


def _top_of(path: Path, workspace: Path) -> Path:
    """The folder from which ignore rules apply to `path`."""
    folder = path if path.is_dir() else path.parent
    return nearest_with([".git"], folder) or (workspace if path.is_relative_to(workspace) else folder)


class _Tree:
    """What git can see of some paths under one top."""

    def __init__(self, top: Path, paths: Sequence[Path], workspace: Path) -> None:
        in_repository = (top / ".git").exists()
        inside = top in workspace.parents and all(path.is_relative_to(workspace) for path in paths)
        if in_repository and inside and Git(workspace).succeeds("check-ignore", "--quiet", "."):
            # The caller works in a folder that the repository around it disowns.
            top, in_repository = workspace, False
        self.top = top
        wanted = [f":(literal){path.relative_to(top).as_posix()}" for path in paths if path != top]
        if len(wanted) != len(paths) or len(wanted) > _MOST_PATHSPECS:
            wanted = []
        with _git_at(top, in_repository) as git:
            names = git.names("ls-files", "-z", "--cached", "--others", *IGNORE_RULES, "--", *wanted)
        self.files = frozenset(names)
        self._seen = set(names)
        for folder in {name.rpartition("/")[0] for name in names}:
            while folder:
                self._seen.add(folder)
                folder = folder.rpartition("/")[0]

    def sees(self, relative: str) -> bool:
        # On macOS git composes accents that the disk keeps apart.
        return relative in self._seen or unicodedata.normalize("NFC", relative) in self._seen


@contextmanager
def _git_at(top: Path, in_repository: bool) -> Iterator[Git]:
    """A `.gitignore` counts outside a repository too, so there git gets an empty one to stand on."""
    if in_repository:
        yield Git(top)
        return
    with tempfile.TemporaryDirectory(prefix="harness-") as empty:
        for folder in ("objects", "refs"):
            Path(empty, folder).mkdir()
        Path(empty, "HEAD").write_bytes(b"ref: refs/heads/main\n")
        yield Git(top, {"GIT_DIR": empty, "GIT_WORK_TREE": str(top)})


class _Walk:
    """One pass over some folders, which sorts their files into selected and left out."""

    def __init__(self, workspace: Path, filters: Filters) -> None:
        self.selection = SelectedFiles()
        self._workspace = workspace
        self._filters = filters

    def name_of(self, path: Path) -> str:
        inside = path.is_relative_to(self._workspace)
        return (path.relative_to(self._workspace) if inside else path).as_posix()

    def leave_out(self, name: str, reason: Reason) -> None:
        self.selection.left_out.append(LeftOut(name, reason))

    def named(self, tree: _Tree, path: Path) -> None:
        name, relative = self.name_of(path), path.relative_to(tree.top).as_posix()
        if is_credential_folder(path.as_posix()):
            self.leave_out(name, Reason.CREDENTIALS)
        elif path != tree.top and not tree.sees(relative):
            self._hidden(name, str(path))
        elif path.is_dir():
            self._folder(tree, str(path), _prefix(name), _prefix(relative))
        elif path.is_file():
            self._file(name, path.name, str(path))
        else:
            self.leave_out(name, Reason.SPECIAL)

    def _folder(self, tree: _Tree, location: str, prefix: str, prefix_in_tree: str) -> None:
        try:
            with os.scandir(location) as listing:
                entries = sorted(listing, key=attrgetter("name"))
        except OSError:
            self.leave_out(prefix, Reason.UNREADABLE)
            return
        if not entries and prefix_in_tree.removesuffix("/") in tree.files:
            # git tracks a folder as one entry only for a submodule.
            self.leave_out(prefix, Reason.SUBMODULE)
        for entry in entries:
            base = entry.name
            if not tree.sees(prefix_in_tree + base):
                if base != ".git":
                    self._hidden(prefix + base, entry.path)
            elif entry.is_file(follow_symlinks=False):
                self._file(prefix + base, base, entry.path)
            elif entry.is_dir(follow_symlinks=False):
                self._subfolder(tree, entry.path, f"{prefix}{base}/", f"{prefix_in_tree}{base}/")
            else:
                is_link = entry.is_symlink()
                self.leave_out(
                    prefix + base, link_reason(entry.path, self._workspace) if is_link else Reason.SPECIAL
                )

    def _subfolder(self, tree: _Tree, location: str, prefix: str, prefix_in_tree: str) -> None:
        if not self._filters.recursive:
            self.leave_out(prefix, Reason.NOT_RECURSIVE)
        elif is_credential_folder(location.replace(os.sep, "/")):
            self.leave_out(prefix, Reason.CREDENTIALS)
        elif self._filters.exclude.match(prefix) and not self._filters.exclude.has_exceptions:
            self.leave_out(prefix, Reason.EXCLUDED)
        elif os.path.exists(os.path.join(location, ".git")):
            top = Path(location)
            self._folder(_Tree(top, [top], self._workspace), location, prefix, "")
        else:
            self._folder(tree, location, prefix, prefix_in_tree)

    def _file(self, name: str, base: str, location: str) -> None:
        if is_credential_file(name):
            self.leave_out(name, Reason.CREDENTIALS)
        elif self._filters.exclude.match(name):
            self.leave_out(name, Reason.EXCLUDED)
        elif self._filters.extensions and not base.endswith(self._filters.extensions):
            self.leave_out(name, Reason.EXTENSION)
        else:
            self.selection.files.append(File(name, location))

    def _hidden(self, name: str, location: str) -> None:
        if not os.path.isdir(location):
            self.leave_out(name, Reason.IGNORED if os.path.isfile(location) else Reason.SPECIAL)
        elif not os.access(location, os.R_OK | os.X_OK):
            self.leave_out(f"{name}/", Reason.UNREADABLE)
        elif os.listdir(location):
            self.leave_out(f"{name}/", Reason.IGNORED)


def _prefix(folder: str) -> str:
    return "" if folder == "." else f"{folder.removesuffix('/')}/"
