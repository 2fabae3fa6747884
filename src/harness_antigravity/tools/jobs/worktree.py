"""A delegation's git worktree, and the patch that carries its work home. Call these from a thread."""

import os
import shutil
import stat
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness import HarnessError, write_atomically
from harness_antigravity.git import LFS_POINTER, SUBMODULE_MODE, Git, GitError, patches_by_file
from harness_antigravity.tools.calls.wording import some

#: Plumbing, which no setting of the user's can turn into something that `git apply` refuses.
_PATCH = ("diff-tree", "-r", "--patch", "--binary", "--full-index", "--no-ext-diff", "--no-textconv")
#: With either of these on, git would refuse some of the work.
_TAKE_ALL = ("-c", "core.safecrlf=false", "-c", "core.sparseCheckout=false")
#: A hook is written for the user's own checkout. In a new one it may fail, or write what passes for work.
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}", "-c", "submodule.recurse=false")


@dataclass(frozen=True, slots=True)
class Harvest:
    """All that differs from the base commit, whether it was committed or not."""

    patch: bytes
    #: Files that git had not been told of. The patch holds them.
    untracked: tuple[str, ...] = ()
    #: What no patch can hold.
    ignored: tuple[str, ...] = ()
    repositories: tuple[str, ...] = ()
    #: Files with permissions that git does not record.
    odd_modes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Worktree:
    """A delegation's worktree. The store keeps these fields as JSON."""

    repository: str
    path: str
    #: Noted at the start, because the agent can rewrite the worktree's `.git` file.
    git_dir: str
    branch: str
    #: The base as the caller named it, and the commit that this meant at the start.
    base: str
    base_commit: str

    @classmethod
    def planned(cls, git: Git, path: Path, branch: str, base: str) -> "Worktree":
        """Check the caller's names, and pin the base. Nothing is made yet."""
        commit = git.commit("baseBranch", base) if base else git.find_commit("HEAD")
        if not commit:
            raise HarnessError(f"{git.folder} has no commit to start from. Make a first commit.")
        is_plain = not branch.startswith("-") and "\0" not in branch
        if not (is_plain and git.succeeds("check-ref-format", f"refs/heads/{branch}")):
            raise HarnessError(f"branchName: {branch!r} is not a name that git allows")
        return cls(str(git.folder), str(path), "", branch, base or commit, commit)

    def create(self) -> "Worktree":
        """Make the branch and check it out."""
        git = Git(Path(self.repository))
        git.run(*_NO_HOOKS, "branch", "--no-track", self.branch, self.base_commit)
        try:
            git.run(*_NO_HOOKS, "worktree", "add", "--quiet", "--", self.path, self.branch)
        except GitError:
            self.remove()
            raise
        return replace(self, git_dir=Git(Path(self.path)).text("rev-parse", "--absolute-git-dir"))

    @property
    def exists(self) -> bool:
        return os.path.isdir(self.path)

    def gaps(self) -> list[str]:
        """What this checkout lacks beside the user's own, as notes."""
        git, notes = self._git(), []
        submodules, files = _entries(git)
        if submodules:
            notes.append(f"Submodules are not checked out in the worktree: {some(submodules)}")
        stored = sorted(git.with_attribute("filter", files, "lfs"))
        if pointers := [name for name in stored if _is_lfs_pointer(Path(self.path, name))]:
            notes.append(f"Git LFS did not fetch these, so agy sees only pointers: {some(pointers)}")
        user = Git(Path(self.repository))
        if (user.folder / user.text("rev-parse", "--git-path", "hooks/post-checkout")).exists():
            notes.append("The repository's post-checkout hook was not run in the worktree.")
        return notes

    def status(self) -> str:
        return self._git().text("-c", "color.status=false", "status", "--short") if self.exists else ""

    def harvest(self, patch_file: Path) -> Harvest:
        """Save the patch, leaving the worktree and its index as they are. After clean-up, read it back."""
        if not self.exists:
            if not patch_file.exists():
                raise HarnessError(
                    f"the worktree {self.path} was deleted before its work was collected. "
                    f"Any commits are still on the branch {self.branch}."
                )
            return Harvest(patch_file.read_bytes())
        with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
            git = self._git(GIT_INDEX_FILE=os.path.join(scratch, "index"))
            # With its time, by which git knows the entries that it cannot trust.
            shutil.copy2(Path(self.git_dir, "index"), scratch)
            _uncover(git)
            new = git.names("ls-files", "-z", "--others", "--exclude-standard")
            nested = [name for name in new if name.endswith("/")]
            git.run(*_TAKE_ALL, "add", "--all", "--", ".", *(f":(exclude,literal){name}" for name in nested))
            patch = _patch(git, self.base_commit, git.text("write-tree"), Path(scratch))
            ignored = git.names(
                "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
            )
            submodules, files = _entries(git)
        # git overlooks whatever is written in a submodule's folder, even one that was never checked out.
        repositories = nested + [name for name in submodules if any(Path(self.path, name).glob("*"))]
        write_atomically(patch_file, patch)
        untracked = tuple(name for name in new if not name.endswith("/"))
        return Harvest(patch, untracked, tuple(ignored), tuple(repositories), self._odd_modes(files))

    def diffstat(self, patch_file: Path) -> str:
        if not patch_file.stat().st_size:
            return ""
        return Git(Path(self.repository)).text("apply", "--stat", "--whitespace=nowarn", str(patch_file))

    def set_aside(self, names: tuple[str, ...], folder: Path) -> None:
        """Move what the patch cannot hold out of the worktree."""
        for name in names:
            # git lists a folder that holds only ignored files as well as those files.
            if os.path.lexists(source := Path(self.path, name)):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                os.rename(source, folder / name)

    def remove(self) -> None:
        """Delete the worktree, and its branch unless that has commits. It finishes a removal cut short."""
        git, doomed = Git(Path(self.repository)), f"{self.path}.deleted"
        # Renamed first: a worktree left half deleted would be collected again, over the good patch.
        if self.exists:
            os.rename(self.path, doomed)
        shutil.rmtree(doomed, ignore_errors=True)
        git.succeeds("worktree", "remove", "--force", "--force", "--", self.path)
        # The user may have switched to it since.
        if not git.text("for-each-ref", "--format=%(worktreepath)", branch := f"refs/heads/{self.branch}"):
            git.succeeds("update-ref", "-d", branch, self.base_commit)

    def _odd_modes(self, files: list[str]) -> tuple[str, ...]:
        """The files whose rights to read and write differ from those of `.git`, which git wrote itself."""

        def rights(name: str) -> int | None:
            with suppress(OSError):
                status = os.lstat(os.path.join(self.path, name))
                return status.st_mode & 0o666 if stat.S_ISREG(status.st_mode) else None
            return None

        usual = rights(".git")
        return tuple(name for name in files if rights(name) not in (None, usual)) if usual else ()

    def _git(self, **env: str) -> Git:
        if not os.path.isdir(self.git_dir):
            raise HarnessError(
                f"{self.repository} has moved, or no longer knows this worktree. "
                f"Move it back, or copy the work from {self.path}"
            )
        return Git(Path(self.path), {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": self.path, **env})


def _entries(git: Git) -> tuple[list[str], list[str]]:
    """The index's submodules, and its files."""
    lines = [line.partition("\t") for line in git.names("ls-files", "-z", "--stage")]
    submodules = [name for facts, _, name in lines if facts.startswith(SUBMODULE_MODE)]
    return submodules, [name for facts, _, name in lines if not facts.startswith(SUBMODULE_MODE)]


def _is_lfs_pointer(path: Path) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(len(LFS_POINTER)) == LFS_POINTER
    return False


def _uncover(git: Git) -> None:
    """Clear the marks by which an index hides edits. A sparse checkout's absent files keep theirs."""
    marked = [(line[0], line[2:]) for line in git.names(*_TAKE_ALL, "ls-files", "-z", "-v") if line[0] != "H"]
    assumed = [name for tag, name in marked if tag in "hs"]
    skipped = [name for tag, name in marked if tag in "Ss" and os.path.lexists(git.folder / name)]
    for option, names in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)):
        if names:
            git.run(*_TAKE_ALL, "update-index", option, "-z", "--stdin", stdin=os.fsencode("\0".join(names)))


def _patch(git: Git, base: str, tree: str, scratch: Path) -> bytes:
    """The patch between two trees. JSON can carry only UTF-8, so other encodings go as binary."""
    patch = git.run(*_PATCH, base, tree)
    if is_utf8(patch):
        return patch
    (attributes := scratch / "attributes").write_bytes(b"* -diff\n")
    encoded = git.run("-c", f"core.attributesFile={attributes}", *_PATCH, base, tree)
    pairs = zip(patches_by_file(patch), patches_by_file(encoded), strict=True)
    return b"".join(text if is_utf8(text) else binary for text, binary in pairs)


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
