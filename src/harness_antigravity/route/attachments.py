"""Images and PDFs, which agy takes only as files that the model opens.

A request holds its whole history, so the files need exist only while it is being answered.
"""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Attachment, ErrorCode, Model, Request, RouteError, readable_by

#: agy goes by a file's ending.
_ENDINGS = {
    "image/png": "png",
    "image/jpeg": "jpg",
    "image/jpg": "jpg",
    "image/gif": "gif",
    "image/webp": "webp",
    "application/pdf": "pdf",
}


class Attachments:
    """The attachments of one request, as files."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._names: dict[Attachment, str] = {}
        self._contents: dict[str, bytes] = {}

    def __bool__(self) -> bool:
        return bool(self._names)

    def admit(self, request: Request) -> Request:
        """Take in what the model can read, and return the request without the rest. Raises `RouteError`."""
        return readable_by(request, self._take)

    def path(self, folder: Path, attachment: Attachment) -> str:
        return (folder / self._names[attachment]).as_posix()

    @contextmanager
    def copied_to(self, folder: Path) -> Iterator[None]:
        """Keep a private copy of each in a new folder, until the block ends. Raises `RouteError`."""
        if not self:
            yield
            return
        try:
            self._write(folder)
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _take(self, attachment: Attachment) -> str:
        """Keep an attachment, or else return why the model cannot read it."""
        model, media_type = self._model, attachment.media_type
        if not media_type:
            return "harness fetches no URL, so it needs the content itself"
        if media_type not in _ENDINGS:
            return f"agy reads PNG, JPEG, GIF, WebP and PDF, and this is {media_type}"
        kind, plural = ("image", "images") if media_type.startswith("image/") else ("file", "PDFs")
        if model.inputs and kind not in model.inputs:
            return f"{model.id} reads no {plural}"
        try:
            content = attachment.content()
        except RouteError:
            return "it is not valid base64"
        if not content:
            return "it is empty"
        name = f"{hashlib.sha256(content).hexdigest()[:16]}.{_ENDINGS[media_type]}"
        self._names[attachment], self._contents[name] = name, content
        return ""

    def _write(self, folder: Path) -> None:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for name, content in self._contents.items():
                (folder / name).touch(mode=0o600)
                (folder / name).write_bytes(content)
        except OSError as error:
            raise unwritable(error) from None


def unwritable(error: OSError) -> RouteError:
    """The error for a cache folder that cannot take attachments."""
    return RouteError(
        ErrorCode.UNKNOWN,
        f"cannot copy the attachments to where agy reads them: {error}.\n"
        "Free some space or make the cache folder writable, or set HARNESS_HOME to one that is.",
    )
