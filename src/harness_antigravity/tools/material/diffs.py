"""One comparison by git, as a patch for each file and without the files' secrets. Call it from a thread."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from harness_antigravity.git import LFS_POINTER, SUBMODULE_MODE, Git, patches_by_file
from harness_antigravity.tools.material.documents import UTF16_MARKS, Material, as_document
from harness_antigravity.tools.material.left_out import LeftOut, Reason, Replaced
from harness_antigravity.tools.material.secrets import Secret, SecretScanner, line_numbers, without_secrets

#: Spelt out in full, because each of them is something that a user's git config can change.
_DIFF = (
    *("-c", "diff.autoRefreshIndex=true", "-c", "diff.suppressBlankEmpty=false"),
    # git calls a larger file binary, so no time goes on comparing one that is then left out.
    *("-c", "core.bigFileThreshold=1m", "diff", "--raw", "--no-abbrev", "-z", "--patch", "--find-renames"),
    *("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/"),
    *("--submodule=short", "--ignore-submodules=none"),
)
#: Both versions of a file are scanned whole, so both are in memory.
_LARGEST_FILE = 64 << 20
_BATCH_BYTES = 16 << 20
_MOST_PATHSPECS = 25
_BINARY = b"\nBinary files "


class ChangedFile(NamedTuple):
    """One file that differs between two versions of a tree."""

    old_path: str
    path: str
    #: The ids of its two versions. Empty for one that does not exist, or that is only in the working tree.
    old_id: str
    new_id: str
    is_deleted: bool
    is_submodule: bool
    patch: bytes


def compare(git: Git, revisions: Sequence[str], *paths: str, as_text: bool = False) -> list[ChangedFile]:
    """The changes between two revisions, or between one and the working tree."""
    options = [*["--text"] * as_text, *revisions, "--", *(f":(literal){path}" for path in paths)]
    # An empty field ends the list of files, and the patches follow in the same order.
    listing, _, output = git.run(*_DIFF, *options).partition(b"\0\0")
    fields = iter(os.fsdecode(listing).split("\0") if listing else ())
    patches, changes = iter(patches_by_file(output)), []
    for summary in fields:
        old_mode, new_mode, *ids, status = summary[1:].split()
        old = next(fields)
        new = next(fields) if status.startswith(("R", "C")) else old
        old_id, new_id = (each if each.strip("0") else "" for each in ids)
        is_submodule = new_mode == SUBMODULE_MODE or (old_mode == SUBMODULE_MODE and status == "D")
        old_id = "" if (old_mode == SUBMODULE_MODE) != is_submodule else old_id
        changes.append(ChangedFile(old, new, old_id, new_id, status == "D", is_submodule, next(patches)))
    return changes


class DiffReader:
    """Adds changes to a call's material. A patch shows only some lines, so its whole files are scanned."""

    def __init__(self, git: Git, revisions: Sequence[str], prefix: str, scanner: SecretScanner) -> None:
        self._git = git
        self._revisions = revisions
        #: The way from the top repository to this one.
        self._prefix = prefix
        self._scanner = scanner

    def read(self, changes: Sequence[ChangedFile], material: Material) -> None:
        for batch in self._batches(changes, material):
            blobs = self._git.blobs(
                [each for change in batch for each in (change.old_id, change.new_id) if each]
            )
            texts = {}
            for change in batch:
                versions = blobs.get(change.old_id, b""), blobs.get(change.new_id) or self._on_disk(change)
                if reason := _why_no_text(versions):
                    material.left_out.append(LeftOut(self._prefix + change.path, reason))
                else:
                    texts[change] = versions
            self._add(texts, material)

    def _batches(self, changes: Sequence[ChangedFile], material: Material) -> Iterator[list[ChangedFile]]:
        ids = [each for change in changes for each in (change.old_id, change.new_id) if each]
        sizes = self._git.sizes(ids) if ids else {}
        batch: list[ChangedFile] = []
        total = 0
        for change in changes:
            size = max(sizes.get(change.old_id, 0), sizes.get(change.new_id, 0))
            with suppress(OSError):
                size = size if change.new_id else max(size, os.lstat(self._git.folder / change.path).st_size)
            if size > _LARGEST_FILE:
                material.left_out.append(LeftOut(self._prefix + change.path, Reason.TOO_LARGE))
                continue
            batch.append(change)
            if (total := total + size) > _BATCH_BYTES:
                yield batch
                batch, total = [], 0
        if batch:
            yield batch

    def _on_disk(self, change: ChangedFile) -> bytes:
        """The new version of a file that is only in the working tree."""
        path = os.path.join(self._git.folder, change.path)
        if change.new_id or change.is_deleted or os.path.islink(path):
            return b""
        with open(path, "rb") as file:
            text = file.read()
        # git may have seen other lines, through a filter or before an editor saved again.
        added = re.findall(rb"(?m)^\+(.*)", change.patch.partition(b"\n@@")[2])
        lines = set(text.splitlines()) if added else set()
        return b"\n".join([text, *(line for line in added if line.rstrip(b"\r") not in lines)])

    def _add(self, texts: dict[ChangedFile, tuple[bytes, bytes]], material: Material) -> None:
        forced = self._text_patches([change for change in texts if _BINARY in change.patch])
        named = (zip((change.old_path, change.path), pair, strict=True) for change, pair in texts.items())
        found = self._scanner.find([version for pair in named for version in pair])
        for index, (change, versions) in enumerate(texts.items()):
            name, patch = self._prefix + change.path, forced.get(change.path, change.patch)
            if b"\n+" + LFS_POINTER in patch[:2000] or _BINARY in patch:
                material.left_out.append(LeftOut(name, Reason.BINARY if _BINARY in patch else Reason.LFS))
                continue
            secrets = [(text, found.get(2 * index + side, [])) for side, text in enumerate(versions)]
            if any(each for _, each in secrets):
                patch, replaced = _redacted(name, patch, secrets)
                material.replaced += replaced
            material.add(as_document(name, patch))

    def _text_patches(self, changes: Sequence[ChangedFile]) -> dict[str, bytes]:
        """The real patches of text files that git called binary, for their size or a `-diff` attribute."""
        patches: dict[str, bytes] = {}
        for start in range(0, len(changes), _MOST_PATHSPECS):
            some = changes[start : start + _MOST_PATHSPECS]
            paths = [path for change in some for path in (change.old_path, change.path)]
            wanted = {(change.old_path, change.path) for change in some}
            again = compare(self._git, self._revisions, *paths, as_text=True)
            patches |= {each.path: each.patch for each in again if (each.old_path, each.path) in wanted}
        return patches


def _why_no_text(versions: Sequence[bytes]) -> Reason | None:
    if any(text.startswith(LFS_POINTER) for text in versions):
        return Reason.LFS
    if any(text.startswith(UTF16_MARKS) for text in versions):
        return Reason.WIDE
    return Reason.BINARY if any(0 in text for text in versions) else None


def _redacted(
    name: str, patch: bytes, versions: Sequence[tuple[bytes, list[Secret]]]
) -> tuple[bytes, list[Replaced]]:
    """The patch with each line that holds a secret of either version replaced, and a list of those."""
    # Lines are matched by their text, less the ending, which git may have changed.
    shown = {line[1:].rstrip(b"\r") for line in patch.split(b"\n")}
    safe: dict[bytes, bytes] = {}
    replaced = {}
    for text, secrets in versions:
        before, after = (
            [line.rstrip(b"\r") for line in each.split(b"\n")]
            for each in (text, without_secrets(text, secrets))
        )
        safe |= {line: clean for line, clean in zip(before, after, strict=True) if line != clean}
        for secret, first in zip(secrets, line_numbers(text, secrets), strict=True):
            if not shown.isdisjoint(before[first - 1 : first + text.count(b"\n", secret.start, secret.end)]):
                replaced[text[secret.start : secret.end]] = Replaced(name, first, secret.kind)
    # After `@@` git quotes the start of some earlier line, which may be part of a secret.
    patch = re.sub(rb"(?m)^(@@ [^@]* @@).*", rb"\1", patch)
    patch = re.sub(rb"(?m)(?<=^[-+ ])[^\n]*[^\r\n]", lambda line: safe.get(line[0], line[0]), patch)
    return patch, list(dict.fromkeys(replaced.values()))
