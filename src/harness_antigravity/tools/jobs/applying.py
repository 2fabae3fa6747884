"""Puts a patch in the user's tree, wholly or not at all. Call it from a thread.

git checks every hunk first. But it then deletes all the old files before it writes any new one, and where a
write fails, on a full disk or with an untracked file in the way, it leaves them deleted. So they are copied.
"""

import filecmp
import os
import re
import shlex
import shutil
import stat
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness import HarnessError
from harness_antigravity.git import Git, GitError, patches_by_file

_APPLY = ("apply", "--whitespace=nowarn", "--no-ignore-whitespace")
_SUBMODULE = re.compile(rb"^(?:index \S+|(?:new|deleted) file mode) 160000$", re.MULTILINE)
#: The first lines of the patch of a file that is added or deleted.
_HEADER = re.compile(
    rb".*\n(?P<fate>new|deleted) file mode (?P<mode>\d+)\nindex (?P<old>\w+)\.\.(?P<new>\w+)"
)


def unfinished_apply(patch_file: Path) -> str:
    """What to tell the user where a killed apply has left its copy, or else nothing."""
    if not (folder := patch_file.with_suffix(".before")).exists():
        return ""
    return (
        "An apply of this work has not ended. If it was cut short, it may have changed all of its files, or "
        f"only some, or left them deleted. Your versions from before it are in {folder}\n"
        "Check the tree, copy back what you need, then delete that folder."
    )


class PatchParts(NamedTuple):
    """A patch, split by what `git apply` can do with it."""

    files: bytes
    #: Each submodule that the patch moves, with its new commit, or "" where it is removed.
    submodules: dict[str, str]


def split_patch(git: Git, patch: bytes) -> PatchParts:
    """Take the submodules out of a patch. git passes over them without a word."""
    files, submodules = [], {}
    for each in patches_by_file(patch):
        if not _SUBMODULE.search(each):
            files.append(each)
            continue
        commit = re.search(rb"^\+Subproject commit (\w+)", each, re.MULTILINE)
        submodules[_names(git, each)[0]] = commit[1].decode() if commit else ""
    return PatchParts(b"".join(files), submodules)


def apply_patch(repository: Path, patch: bytes, patch_file: Path) -> None:
    """Apply a patch without submodules. Its marks and the copy of the user's files go beside `patch_file`."""
    if unfinished := unfinished_apply(patch_file):
        raise HarnessError(f"nothing changed this time. {unfinished}")
    repository = repository.resolve()
    git, applied = Git(repository), patch_file.with_suffix(".applied")

    def refuse_if_there() -> None:
        if git.succeeds(*_APPLY, "--check", "--reverse", stdin=patch):
            raise HarnessError(f"{repository} already holds this work. Nothing changed.") from None

    # Where lines repeat, a patch fits both ways, before and after. Only the mark then tells which it is.
    if applied.exists():
        refuse_if_there()
    try:
        names = _names(git, patch, "--check")
    except GitError as error:
        refuse_if_there()
        raise HarnessError(
            f"the patch does not fit, so nothing changed. {error}\n"
            f"Commit your changes to those files, then run: git apply --3way {shlex.quote(str(patch_file))}"
        ) from None
    backup = _Backup(repository, names, patch_file.with_suffix(".before"))
    try:
        git.run(*_APPLY, stdin=patch)
        # A file that it cannot delete draws only a warning.
        if stuck := backup.untouched():
            raise GitError(f"git could not change {repository / stuck[0]}")
        backup.keep_permissions(_origins(git, patch))
    except (GitError, OSError) as error:
        backup.restore(error)
        raise HarnessError(
            f"the patch could not be written, so nothing changed. {error}\n"
            "Move what is in the way, free some space or make the folder writable, then apply again."
        ) from None
    with suppress(OSError):
        applied.touch(mode=0o600)
    backup.discard()


def _names(git: Git, patch: bytes, *options: str) -> list[str]:
    """The paths that a patch touches, in its order."""
    lines = os.fsdecode(git.run(*_APPLY, *options, "--numstat", "-z", stdin=patch)).split("\0")[:-1]
    return list(dict.fromkeys(line.split("\t", 2)[2] for line in lines))


def _origins(git: Git, patch: bytes) -> dict[str, tuple[str, bool]]:
    """For each file that a patch edits or moves: its name before, and whether its execute bit changes."""
    origins, added = {}, {}
    # By the id and by each line of a deleted file: its name and mode.
    deleted: dict[bytes, tuple[str, bytes]] = {}
    for name, each in zip(_names(git, patch), patches_by_file(patch), strict=True):
        header = _HEADER.match(each)
        if not header:
            origins[name] = name, b"\nold mode " in each[: each.find(b"\n") + 20]
        elif header["fate"] == b"deleted":
            deleted |= dict.fromkeys([header["old"], *_lines(each)], (name, header["mode"]))
        else:
            added[name] = header, each
    # As git does, take a new file for a moved one when most of its lines were in that.
    for name, (header, each) in added.items() if deleted else ():
        marks = [header["new"]] if header["new"] in deleted else _lines(each)
        for (old_name, old_mode), shared in Counter(filter(None, map(deleted.get, marks))).most_common(1):
            if 2 * shared > len(marks):
                origins[name] = old_name, old_mode != header["mode"]
    return origins


def _lines(patch: bytes) -> list[bytes]:
    """The lines with any words in them, of a file that a patch adds or deletes."""
    return re.findall(rb"(?m)^[-+](?=.*\w)(.*\n)", patch.partition(b"\n@@")[2])


class _Backup:
    """A copy of the files that a patch will touch, from which they can be put back."""

    def __init__(self, repository: Path, names: list[str], folder: Path) -> None:
        self._repository = repository
        self._folder = folder
        self._stamps = {name: self._stamp(name) for name in names}
        self._statuses = {name: (repository / name).lstat() for name in filter(self._stamps.get, names)}
        paths = {repository / path for name in names for path in (Path(name), *Path(name).parents)}
        self._old_folders = set(filter(_is_real_folder, paths))
        self._new_folders = paths - self._old_folders
        # Only a whole copy gets the name that the user may be sent to.
        draft = folder.with_suffix(".copying")
        shutil.rmtree(draft, ignore_errors=True)
        try:
            draft.mkdir(mode=0o700)
            for name in filter(self._stamps.get, names):
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(repository / name, draft / name, follow_symlinks=False)
            # A power cut must not find the user's files deleted and their copy still in memory.
            for path in (*draft.rglob("*"), draft):
                _flush(path)
            draft.rename(folder)
            _flush(folder.parent)
        except OSError as error:
            shutil.rmtree(draft, ignore_errors=True)
            raise HarnessError(
                f"your files could not be copied for safety, so nothing changed: {error}.\n"
                f"Free some space for {folder.parent}, then apply again."
            ) from None

    def untouched(self) -> list[str]:
        return [name for name, stamp in self._stamps.items() if stamp and not self._has_changed(name)]

    def keep_permissions(self, origins: dict[str, tuple[str, bool]]) -> None:
        """Give the files that git has written anew their old mode and owner. git knows only 644 and 755."""
        for name, (old_name, flips) in origins.items():
            path, old = self._repository / name, self._statuses.get(old_name)
            if not old or not stat.S_ISREG(old.st_mode) or path.is_symlink() or not path.is_file():
                continue
            mode, new = stat.S_IMODE(old.st_mode), path.stat()
            if flips:
                mode = mode | (mode & 0o444) >> 2 if new.st_mode & 0o100 else mode & ~0o111
            if sys.platform != "win32" and (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
                with suppress(PermissionError):
                    os.chown(path, old.st_uid, old.st_gid)
            if mode != stat.S_IMODE(new.st_mode):
                path.chmod(mode)

    def restore(self, cause: Exception) -> None:
        changed = list(filter(self._has_changed, self._stamps))
        try:
            for name in filter(self._stamp, changed):
                (self._repository / name).unlink()
            for path in sorted(filter(_is_real_folder, self._new_folders), reverse=True):
                with suppress(OSError):
                    path.rmdir()
            for path in self._old_folders:
                path.mkdir(parents=True, exist_ok=True)
            for name in filter(self._stamps.get, changed):
                shutil.move(self._folder / name, self._repository / name)
        except OSError as error:
            raise HarnessError(
                f"the patch was half written, and could not be undone. {cause}\n{error}\n"
                f"Copy your files back from {self._folder}"
            ) from None
        self.discard()

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _has_changed(self, name: str) -> bool:
        path, stamp = self._repository / name, self._stamp(name)
        if stamp != self._stamps[name]:
            return True
        # An inode is reused, and some disks count time in whole seconds.
        return bool(stamp) and not (
            path.is_symlink() or filecmp.cmp(path, self._folder / name, shallow=False)
        )

    def _stamp(self, name: str) -> tuple[int, ...] | None:
        """What tells this file or link from a later one. None for a folder, and for all behind a link."""
        path = self._repository / name
        if not (_is_real_folder(path.parent) and (path.is_symlink() or path.is_file())):
            return None
        status = path.lstat()
        return status.st_ino, status.st_ctime_ns, status.st_size, status.st_mode


def _flush(path: Path) -> None:
    """Wait until a file or folder is on the disk. Windows can do that only for a file that is writable."""
    if sys.platform == "win32":
        with suppress(PermissionError), open(path, "r+b") as file:
            os.fsync(file.fileno())
    elif not path.is_symlink():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _is_real_folder(path: Path) -> bool:
    return os.path.isdir(path) and Path(os.path.realpath(path)) == path
