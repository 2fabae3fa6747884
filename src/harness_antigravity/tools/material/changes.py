"""Chooses the changes that a review covers, submodules included. Call it from a thread."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness import HarnessError
from harness_antigravity.agy.workspace import IGNORE_RULES
from harness_antigravity.git import LARGEST_OUTPUT, SHALLOW_FIX, Git, GitError
from harness_antigravity.tools.folders import existing_path
from harness_antigravity.tools.material.credential_files import is_credential_path
from harness_antigravity.tools.material.diffs import ChangedFile, DiffReader, compare
from harness_antigravity.tools.material.documents import Material, as_document
from harness_antigravity.tools.material.left_out import LeftOut, Reason
from harness_antigravity.tools.material.secrets import SecretScanner
from harness_antigravity.tools.material.selection import Exclusions, File, link_reason

#: An untracked file past this size is data, and would make every review in its repository too dear.
_LARGEST_NEW_FILE = 8 * 1024 * 1024
_LOCK_FILES = frozenset(
    """
    package-lock.json npm-shrinkwrap.json pnpm-lock.yaml packages.lock.json go.sum go.work.sum
    Package.resolved gradle.lockfile .terraform.lock.hcl pylock.toml
    """.split()  # noqa: SIM905
)
_GENERATED_ENDS = (".lock", ".lockb", ".min.js", ".min.css", ".js.map", ".css.map")


@dataclass(frozen=True, slots=True)
class ReviewScope:
    """What a review was asked to cover: one commit, else what HEAD adds to `base`, else uncommitted work."""

    commit: str = ""
    base: str = ""
    #: With `base`: add the uncommitted work.
    uncommitted: bool = False
    paths: Sequence[str] = ()
    exclude: Sequence[str] = ()


class Changes(NamedTuple):
    """What a review is sent."""

    #: What was compared, in words.
    title: str
    material: Material


def gather_changes(folder: Path, scope: ReviewScope, scanner: SecretScanner) -> Changes:
    """One document for each changed file, named from the top of the repository that holds `folder`."""
    git = Git.of_repository(folder)
    title, revisions = _revisions(git, scope)
    gatherer = _Gatherer(git.folder, folder, scope, scanner)
    gatherer.add(git, revisions)
    # A deleted file is no mistake.
    for name in gatherer.unmatched_paths():
        existing_path("paths", name, folder)
    return Changes(title, gatherer.material)


def _revisions(git: Git, scope: ReviewScope) -> tuple[str, list[str]]:
    """A title, and the commits to compare. With only one, the other side is the working tree."""
    if scope.commit:
        end = git.commit("commit", scope.commit)
        start = git.find_commit(f"{end}^")
        if not start and b"\nparent " in git.run("cat-file", "commit", end).partition(b"\n\n")[0]:
            raise HarnessError(
                f"commit: the parent of {scope.commit} is missing, so its change is unknown. {SHALLOW_FIX}"
            )
        return f"commit {scope.commit}", [start or _empty_tree(git), end]
    if not scope.base:
        return "uncommitted changes", [git.find_commit("HEAD") or _empty_tree(git)]
    base = git.commit("base", scope.base)
    try:
        start = git.text("merge-base", base, "HEAD")
    except GitError:
        fix = SHALLOW_FIX if git.is_shallow() else "Name a branch that HEAD grew from."
        raise HarnessError(f"base: {scope.base} and HEAD have no commit in common here. {fix}") from None
    if scope.uncommitted:
        return f"{scope.base}...HEAD and uncommitted changes", [start]
    return f"{scope.base}...HEAD", [start, "HEAD"]


def _empty_tree(git: Git) -> str:
    """The id of the empty tree, which depends on the repository's hash function."""
    return git.text("hash-object", "-t", "tree", "--stdin")


class _Gatherer:
    """Fills one review's material from a repository and its submodules."""

    def __init__(self, top: Path, folder: Path, scope: ReviewScope, scanner: SecretScanner) -> None:
        self.material = Material()
        self._top = top
        self._scanner = scanner
        self._exclude = Exclusions(scope.exclude, folder)
        #: The caller's folder and paths as names from the top. Each ends in a slash, and the top is empty.
        self._folder = self._prefix_of(folder)
        self._paths = {name: self._prefix_of(folder / os.path.expanduser(name)) for name in scope.paths}

    def add(self, git: Git, revisions: Sequence[str], prefix: str = "") -> None:
        """Add one repository's changes. `prefix` is its place in the top one."""
        ignored = git.names("ls-files", "-z", "--others", "--ignored", "--directory", *IGNORE_RULES)
        changes = compare(git, revisions)
        new = git.names("ls-files", "-z", "--others", *IGNORE_RULES) if len(revisions) == 1 else []
        names = [*(change.path for change in changes), *new]
        generated = git.with_attribute("linguist-generated", names, "set", "true") if names else set()
        wanted, hidden = [], {name.removesuffix("/") for name in ignored}
        for change in changes:
            if reason := self._why_not(git, prefix, change, generated, hidden):
                self._leave_out(prefix + change.path, reason)
            else:
                wanted.append(change)
        files = [change for change in wanted if not change.is_submodule]
        DiffReader(git, revisions, prefix, self._scanner).read(files, self.material)
        new_files = self._new_files(git, prefix, new, generated)
        self.material.read(new_files, self._scanner, _LARGEST_NEW_FILE, LARGEST_OUTPUT)
        for change in wanted:
            if change.is_submodule:
                self._add_submodule(git, prefix, change, to_working_tree=len(revisions) == 1)
        for name in ignored if len(revisions) == 1 else ():
            if self._is_in_paths(prefix + name):
                self._leave_out(prefix + name, Reason.IGNORED)

    def unmatched_paths(self) -> list[str]:
        """Those of the caller's paths under which nothing has changed."""
        paths = (
            *(each.name for each in self.material.documents),
            *(each.path for each in self.material.left_out),
        )
        names = [f"{path}/" for path in paths]
        return [given for given, path in self._paths.items() if not any(n.startswith(path) for n in names)]

    def _why_not(
        self, git: Git, prefix: str, change: ChangedFile, generated: set[str], ignored: set[str]
    ) -> Reason | None:
        name = prefix + change.path
        if change.is_submodule and any(path.startswith(f"{name}/") for path in self._paths.values()):
            return None
        if reason := self._why_not_by_name(name, is_generated=change.path in generated):
            return reason
        if is_credential_path(prefix + change.old_path):
            return Reason.CREDENTIALS
        # A file that was committed by mistake and is now ignored shows in a diff, with all its text.
        parts = change.path.split("/")
        is_ignored = any("/".join(parts[: end + 1]) in ignored for end in range(len(parts)))
        return Reason.IGNORED if is_ignored and os.path.lexists(git.folder / change.path) else None

    def _why_not_by_name(self, name: str, *, is_generated: bool) -> Reason | None:
        if not self._is_in_paths(name):
            return Reason.NOT_IN_PATHS
        if self._exclude.match(name) or self._exclude.match(name.removeprefix(self._folder)):
            return Reason.EXCLUDED
        if is_credential_path(name):
            return Reason.CREDENTIALS
        is_generated = (
            is_generated or name.endswith(_GENERATED_ENDS) or name.rpartition("/")[2] in _LOCK_FILES
        )
        return Reason.GENERATED if is_generated and f"{name}/" not in self._paths.values() else None

    def _new_files(self, git: Git, prefix: str, names: list[str], generated: set[str]) -> Iterator[File]:
        for name in names:
            location = os.path.join(git.folder, name)
            if reason := self._why_not_by_name(prefix + name, is_generated=name in generated):
                self._leave_out(prefix + name, reason)
            elif name.endswith("/"):
                self._leave_out(prefix + name, Reason.REPOSITORY)
            elif os.path.islink(location):
                self._leave_out(prefix + name, link_reason(location, self._top))
            elif os.path.getsize(location) > _LARGEST_NEW_FILE:
                self._leave_out(prefix + name, Reason.TOO_LARGE)
            else:
                yield File(prefix + name, location)

    def _add_submodule(self, outer: Git, prefix: str, change: ChangedFile, *, to_working_tree: bool) -> None:
        """Add the move of its commit, and then what changed inside it."""
        git, name = Git(outer.folder / change.path), prefix + change.path
        if not (change.old_id and b"+Subproject commit " + change.old_id.encode() in change.patch):
            # A file that a submodule has replaced comes first in the patch, unscanned.
            start = 0 if change.old_id else change.patch.rfind(b"\ndiff --git ") + 1
            self.material.add(as_document(name, change.patch[start:]))
        if change.is_deleted:
            return
        commits = [change.old_id, *([] if to_working_tree else [change.new_id])]
        if not (git.folder / ".git").exists() or not all(map(git.find_commit, filter(None, commits))):
            self._leave_out(f"{name}/", Reason.SUBMODULE)
        elif not change.old_id:
            self._leave_out(f"{name}/", Reason.REPOSITORY)
        else:
            self.add(git, commits, f"{name}/")

    def _is_in_paths(self, name: str) -> bool:
        return not self._paths or f"{name}/".startswith(tuple(self._paths.values()))

    def _prefix_of(self, path: Path) -> str:
        if "\0" in str(path):
            raise HarnessError(f"paths: {str(path)!r} does not exist.")
        path = Path(os.path.abspath(path))
        # The repository may be named through a link, but a link that has itself changed stays as it is.
        path = path if path.is_relative_to(self._top) else Path(os.path.realpath(path))
        if not path.is_relative_to(self._top):
            raise HarnessError(f"paths: {path} is not in the repository {self._top}.")
        return "".join(f"{part}/" for part in path.relative_to(self._top).parts)

    def _leave_out(self, name: str, reason: Reason) -> None:
        self.material.left_out.append(LeftOut(name, reason))
