"""Writing files safely, finding those that ship with harness, and decoding text."""

import os
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace `path` so that a reader, a crash or a full disk meets the old content or the new.

    A symlink is followed and an existing file keeps its mode; a new file is owner-only.
    A cache may skip the wait for the disk with `durable=False`.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from error
    finally:
        draft.unlink(missing_ok=True)


def shipped(relative: str) -> Path:
    """A data file of the host, named by its path in the repository.

    A wheel holds these files inside the package; a checkout holds them at its root.
    """
    package = Path(__file__).parent
    return (package if (package / "bundle").is_dir() else package.parent.parent) / relative


def decode_text(data: bytes) -> str:
    """UTF-8, or the Unicode encoding that a byte-order mark names. Raises `UnicodeDecodeError`."""
    from json import detect_encoding

    return data.decode(detect_encoding(data))
