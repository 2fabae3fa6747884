"""Runs git. Every function here waits, so call it from a thread."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from harness import HarnessError

LARGEST_OUTPUT = 512 * 1024 * 1024
SHALLOW_FIX = "This clone is shallow: `git fetch --unshallow` gets the rest of its history."
#: The mode that git gives to a submodule.
SUBMODULE_MODE = "160000"
#: How the file starts that git keeps in place of one in Git LFS.
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
#: These would point git away from the folder that the caller named, as when a git hook started the client.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_DIFF_OPTS")
_OPTIONS = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false")


class GitError(HarnessError):
    """git ran, and refused."""


@dataclass(frozen=True, slots=True)
class Git:
    """Runs git in one folder."""

    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_repository(cls, folder: Path) -> "Git":
        """git at the top of the working tree that holds `folder`."""
        try:
            return cls(Path(cls(folder).text("rev-parse", "--show-toplevel")))
        except GitError as error:
            raise GitError(f"{error}\nSet workingDir to a folder in a git repository.") from None

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        """What a command prints. Raises `GitError` when it fails."""
        inherited = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as complaints:
            given.write(stdin)
            given.seek(0)
            try:
                process = subprocess.Popen(
                    ["git", *_OPTIONS, *args],
                    cwd=self.folder,
                    env={**inherited, "GIT_TERMINAL_PROMPT": "0", **self.env},
                    stdin=given,
                    stdout=subprocess.PIPE,
                    stderr=complaints,
                    # A client that kills the server's group must not stop git halfway through a change.
                    start_new_session=True,
                )
            except FileNotFoundError:
                if not self.folder.is_dir():
                    raise HarnessError(f"the folder {self.folder} no longer exists") from None
                raise HarnessError("this tool needs git, which is not on PATH. Install git.") from None
            with process:
                assert process.stdout
                output: bytes = process.stdout.read(LARGEST_OUTPUT + 1)
                if len(output) > LARGEST_OUTPUT:
                    process.kill()
                    raise HarnessError(f"git gave over {LARGEST_OUTPUT >> 20} MB in {self.folder}: too much")
            if process.returncode:
                complaints.seek(0)
                said = complaints.read(8000).decode("utf-8", "replace").strip()
                raise GitError(f"git failed in {self.folder}: {said}")
        return output

    def text(self, *args: str) -> str:
        """What a command prints, without its last line break."""
        return os.fsdecode(self.run(*args)).removesuffix("\n")

    def names(self, *args: str) -> list[str]:
        """The paths that a command prints with `-z`."""
        return os.fsdecode(self.run(*args)).split("\0")[:-1]

    def succeeds(self, *args: str, stdin: bytes = b"") -> bool:
        try:
            self.run(*args, stdin=stdin)
        except GitError:
            return False
        return True

    def find_commit(self, revision: str) -> str | None:
        """The id of the commit that a revision names, if it names one."""
        if revision.startswith("-") or "\0" in revision:
            return None
        try:
            found = self.text("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
        except GitError:
            return None
        # `^main` passes as well, but names what to leave out.
        return found if found.isalnum() else None

    def commit(self, argument: str, revision: str) -> str:
        """The id of the commit that a caller named. Only the id goes into later commands."""
        if found := self.find_commit(revision):
            return found
        # As `git switch` does, take a name that only a remote has.
        is_branch = revision != "HEAD" and not re.search(r"[~^:@]", revision)
        names = [f"{each}/{revision}" for each in self.text("remote").splitlines() if is_branch]
        remote = {name: self.find_commit(f"refs/remotes/{name}") for name in names}
        commits = {commit for commit in remote.values() if commit}
        if len(commits) == 1:
            return commits.pop()
        if commits:
            choices = " or ".join(name for name, commit in remote.items() if commit)
            raise HarnessError(f"{argument}: the remotes differ on {revision!r}. Write {choices}.")
        hint = f". {SHALLOW_FIX}" if self.is_shallow() else ""
        raise HarnessError(f"{argument}: {revision!r} is no branch, tag or commit of {self.folder}{hint}")

    def is_shallow(self) -> bool:
        """Whether this clone lacks the older part of its history."""
        return self.text("rev-parse", "--is-shallow-repository") == "true"

    def blobs(self, ids: Sequence[str]) -> dict[str, bytes]:
        """The contents of some objects by id. One that is missing is left out."""
        output = self.run("cat-file", "--batch", stdin="".join(f"{each}\n" for each in ids).encode())
        found, start = {}, 0
        while start < len(output):
            end = output.index(b"\n", start)
            name, _, *size = output[start:end].decode().split()
            start = end + 1
            if size:
                found[name] = output[start : start + int(size[0])]
                start += int(size[0]) + 1
        return found

    def sizes(self, ids: Sequence[str]) -> dict[str, int]:
        """The sizes of some objects by id. One that is missing is left out."""
        output = self.run("cat-file", "--batch-check", stdin="".join(f"{each}\n" for each in ids).encode())
        lines = (line.split() for line in output.decode().splitlines())
        return {name: int(size[0]) for name, _, *size in lines if size}

    def with_attribute(self, attribute: str, names: Sequence[str], *values: str) -> set[str]:
        """Those of some paths to which `.gitattributes` gives an attribute one of these values."""
        output = self.run("check-attr", "-z", "--stdin", attribute, stdin=os.fsencode("\0".join(names)))
        fields = os.fsdecode(output).split("\0")
        return {name for name, value in zip(fields[::3], fields[2::3], strict=False) if value in values}


def patches_by_file(patch: bytes) -> list[bytes]:
    """A patch split by file. A file that became a link, or the reverse, has two under one first line."""
    starts: dict[bytes, int] = {}
    for header in re.finditer(rb"\n(diff --git .*)", b"\n" + patch):
        starts.setdefault(header[1], header.start())
    return [patch[start:end] for start, end in pairwise([*starts.values(), len(patch)])]
