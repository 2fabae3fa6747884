"""Reading and saving a patch file around an edit: locked, atomic, in its own encoding, through symlinks."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.config.document import PatchDocument
from harness.config.limits import read_bounded
from harness.config.text import decode, encoding_of
from harness.config.values import Layer, Scope, shorten
from harness.errors import HarnessError
from harness.files import write_atomically

_LOCK_SECONDS = 60


class PatchFile:
    """A file as it was when opened. One that is not there is empty."""

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        """Pass `data` if the file has been read."""
        self.path = path
        self.layer = Layer(Scope.PATCH, path)
        self._data = (read_bounded(path) or b"") if data is None else data
        self.text = decode(self._data, self.layer)

    def document(self) -> PatchDocument:
        return PatchDocument(self.text, self.layer)

    def encode(self, text: str) -> bytes:
        mark, encoding = encoding_of(self._data)
        return mark + text.encode(encoding)

    def is_stale(self) -> bool:
        return (read_bounded(self.path) or b"") != self._data

    def save(self, text: str) -> None:
        """Write `text`, unless the file has changed since it was opened. Call it inside `locked`."""
        if text == self.text:
            return
        # Replacing a file needs only its folder's consent, which would defeat a read-only mode.
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise HarnessError(f"{shorten(self.path)} is read-only. Make it writable, or edit its source.")
        # A text editor does not take our lock.
        if self.is_stale():
            raise HarnessError(
                f"{shorten(self.path)} was changed meanwhile, so nothing was written. Try again."
            )
        write_atomically(self.path, self.encode(text))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other writers out, by whichever link they come. It makes the file's folder."""
    from filelock import FileLock, Timeout

    target = Path(os.path.realpath(path))
    marker = target.with_name(f".{target.name}.lock")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(marker, timeout=_LOCK_SECONDS).acquire()
    except Timeout:
        raise HarnessError(
            f"another command has been editing {shorten(path)} for a minute. End it."
        ) from None
    except OSError as error:
        raise HarnessError(f"cannot write in {shorten(target.parent)}: {error.strerror}") from None
    with lock:
        try:
            yield
        finally:
            # The folder may be a dotfiles repository. filelock notices a marker unlinked under a waiter.
            with suppress(OSError):
                marker.unlink()


def edit_file(path: Path, change: Callable[[PatchDocument], PatchDocument]) -> bool:
    """Apply `change` to a patch file, which may be missing, and say whether that altered it."""
    with locked(path):
        file = PatchFile(path)
        text = change(file.document()).text
        file.save(text)
    return text != file.text
