"""Selected files, read as text for a model. Reading waits on the disk, so call it from a thread."""

import codecs
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from harness_antigravity.git import LFS_POINTER
from harness_antigravity.tools.material.left_out import LeftOut, Reason, Replaced
from harness_antigravity.tools.material.secrets import Secret, SecretScanner, line_numbers, without_secrets
from harness_antigravity.tools.material.selection import File

#: PowerShell and Notepad save text so.
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NOFOLLOW", 0)
#: Most files end within one read of this size, and a binary one shows itself.
_FIRST_READ = 1 << 16
#: How much is read past a cut, so that a secret which straddles the cut is still known for one.
_MARGIN = 1 << 14


class Document(NamedTuple):
    """One named text for a model: a file, a diff or some notes."""

    name: str
    #: Valid UTF-8. Limits are in bytes, so text stays encoded until it is sent.
    text: bytes
    #: The size of the whole file.
    size: int = 0
    is_cut: bool = False
    #: Some bytes were not UTF-8, and are spelt out as `\xe9`.
    is_escaped: bool = False
    #: What follows a cut. It is scanned and never sent.
    margin: bytes = b""


@dataclass(slots=True)
class Material:
    """The documents of one call, and the record of what they lack."""

    documents: list[Document] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    replaced: list[Replaced] = field(default_factory=list)
    total_bytes: int = 0

    def add(self, document: Document) -> None:
        """Add a document that has no secret left in it."""
        self.documents.append(document)
        self.total_bytes += len(document.text)
        if document.is_cut:
            self.left_out.append(LeftOut(document.name, Reason.CUT))
        if document.is_escaped:
            self.left_out.append(LeftOut(document.name, Reason.ESCAPED))

    def read(self, files: Iterable[File], scanner: SecretScanner, per_file: int, in_all: int) -> None:
        """Add the files in order, without their secrets. Those past `in_all` are only listed."""
        documents, room = [], in_all - self.total_bytes
        # A little past the total, so that a file too long for it is never taken for one that was cut to fit.
        limit = min(per_file, in_all + 8)
        for name, location in files:
            document = Reason.OVER_TOTAL if room < 0 else _read(name, location, limit)
            if not isinstance(document, Document):
                self.left_out.append(LeftOut(name, document))
            elif (room := room - len(document.text)) < 0:
                self.left_out.append(LeftOut(name, Reason.OVER_TOTAL))
            else:
                documents.append(document)
        found = scanner.find([(each.name, each.text + each.margin) for each in documents])
        for index, document in enumerate(documents):
            self.add(self._redacted(document, found[index]) if index in found else document)

    def _redacted(self, document: Document, secrets: list[Secret]) -> Document:
        secrets = [secret for secret in secrets if secret.start < len(document.text)]
        lines = line_numbers(document.text, secrets)
        self.replaced += [Replaced(document.name, next(lines), secret.kind) for secret in secrets]
        text = without_secrets(document.text, secrets)
        # A rule that counts bytes can end a secret in the middle of a character.
        return document._replace(text=text.decode(errors="ignore").encode(), margin=b"")


def as_document(name: str, data: bytes, size: int = 0, *, is_cut: bool = False) -> Document:
    """Bytes as a document. A character that a cut has split is dropped."""
    if data.isascii():
        return Document(name, data, size, is_cut)
    data = data.removeprefix(codecs.BOM_UTF8)
    text = codecs.utf_8_decode(data, "backslashreplace", not is_cut)[0].encode()
    return Document(name, text, size, is_cut, is_escaped=len(text) > len(data))


def _read(name: str, location: str, limit: int) -> Document | Reason:
    try:
        descriptor = os.open(location, _FLAGS)
        try:
            data = os.read(descriptor, _FIRST_READ)
            size, is_wide = len(data), data.startswith(UTF16_MARKS)
            if size == _FIRST_READ and (is_wide or 0 not in data):
                size = os.fstat(descriptor).st_size
                with open(descriptor, "rb", closefd=False) as rest:
                    data += rest.read(max(min((limit + _MARGIN) * (1 + is_wide), size) - _FIRST_READ, 0))
        finally:
            os.close(descriptor)
    except OSError:
        return Reason.UNREADABLE
    is_whole = len(data) >= size
    if is_wide:
        data = data.decode("utf-16", "backslashreplace").encode()
    if 0 in data:
        return Reason.BINARY
    if data.startswith(LFS_POINTER):
        return Reason.LFS
    if len(data) > limit or not is_whole:
        return as_document(name, data[:limit], size, is_cut=True)._replace(
            margin=data[limit : limit + _MARGIN]
        )
    return as_document(name, data, size)
