"""Remembers what composing gave, for as long as every byte that it read stays the same.

An entry lists its inputs with their digests, and is checked against them on every use. One that is
missing, damaged or unwritable costs time and nothing else. This module is on the fast path: it imports
no parser and no validator.
"""

import marshal
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from harness.config.limits import read_bounded
from harness.files import write_atomically
from harness.profiles import folders
from harness.profiles.distributions import installation_stamp
from harness.profiles.manifest import profile_names

try:
    # The same function as hashlib's, which would also load OpenSSL: a tenth of the time of `--help`.
    from _blake2 import blake2b
except ImportError:
    from hashlib import blake2b

MAX_ENTRIES = 32
MAX_TOTAL_BYTES = 64 << 20
_DIGEST_BYTES = 32


class Inputs:
    """The files that composing a profile reads. Each is read once, so that a digest fits its result."""

    def __init__(self, assumed: Mapping[Path, bytes] | None = None) -> None:
        """`assumed` holds edits to compose as if they were already saved."""
        self._contents: dict[str, bytes | OSError | None] = {
            str(path): content for path, content in (assumed or {}).items()
        }
        #: The files that were asked for, as opposed to only compared with an entry.
        self.used: dict[str, None] = {}
        self.profiles: list[str] | None = None
        #: False once the result depends on something that is not recorded here.
        self.complete = True

    def read(self, path: Path) -> bytes | None:
        """A file's bytes, or None where there is no such file."""
        self.watch(path)
        content = self._content(str(path))
        if isinstance(content, OSError):
            raise content
        return content

    def watch(self, path: Path) -> None:
        """Count a file that other code reads."""
        self.used[str(path)] = None
        self._content(str(path))

    def profile_names(self) -> list[str]:
        self.profiles = profile_names()
        return self.profiles

    def digest(self, path: str) -> bytes | str:
        content = self._content(path)
        return _digest(content) if isinstance(content, bytes) else str(content)

    def _content(self, path: str) -> bytes | OSError | None:
        if path not in self._contents:
            try:
                self._contents[path] = (
                    _read_stream(path, os.stat(path).st_ino) if _is_stream(path) else read_bounded(Path(path))
                )
            except OSError as error:
                self._contents[path] = error
        return self._contents[path]


def _is_stream(path: str) -> bool:
    return not os.path.isfile(path) and os.path.exists(path)


@cache
def _read_stream(path: str, _inode: int) -> bytes | None:
    """A pipe, as in `--patch <(…)`, gives its bytes once, and a reload needs them again."""
    return read_bounded(Path(path))


def cached(question: object, compute: Callable[[Inputs], Any]) -> Any:
    """What `compute` returns, in builtin types. `question` is what it depends on besides its inputs."""
    # One file for each question: an edit overwrites the old answer, and any secret in it.
    key = ascii((question, str(folders.config_dir()), os.path.expanduser("~"), str(Path(__file__))))
    entry = folders.cache_dir() / "config" / _digest(key.encode()).hex()[:32]
    world = _world(key)
    inputs = Inputs()
    with suppress(OSError):
        data = memoryview(entry.read_bytes())
        if data[:_DIGEST_BYTES] == _digest(world, data[_DIGEST_BYTES:]):
            digests, profiles, answer = marshal.loads(data[_DIGEST_BYTES:])
            same_profiles = profiles is None or profiles == profile_names()
            if same_profiles and all(inputs.digest(path) == digest for path, digest in digests.items()):
                return answer
    answer = compute(inputs)
    digests = {path: inputs.digest(path) for path in inputs.used}
    with suppress(OSError, ValueError):
        if inputs.complete and _still_true(digests):
            body = marshal.dumps((digests, inputs.profiles, answer))
            _store(entry, _digest(world, body) + body)
        else:
            entry.unlink(missing_ok=True)
    return answer


def _digest(*parts: bytes | memoryview) -> bytes:
    digest = blake2b(digest_size=_DIGEST_BYTES)
    for part in parts:
        digest.update(part)
    return digest.digest()


def _world(key: str) -> bytes:
    """The question, what is installed, and the code that would answer. It seals each entry."""
    package = Path(__file__).parents[1]
    code = [
        (file.path, file.stat().st_mtime_ns, file.stat().st_size)
        for folder in (package, package / "config", package / "profiles")
        for file in os.scandir(folder)
        if file.name.endswith(".py")
    ]
    return ascii((key, installation_stamp(), sorted(code))).encode()


def _still_true(digests: dict[str, bytes | str]) -> bool:
    """A manifest is parsed from a read of its own, so an edit may have fallen between the two."""
    again = Inputs()
    return all(not _is_stream(path) and again.digest(path) == digest for path, digest in digests.items())


def _store(entry: Path, data: bytes) -> None:
    if len(data) > MAX_TOTAL_BYTES // 2:
        return
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A new file is owner-only, but a replaced one would keep whatever mode it had been given.
    entry.unlink(missing_ok=True)
    write_atomically(entry, data, durable=False)
    total = 0
    files = sorted(os.scandir(entry.parent), key=lambda file: -file.stat().st_mtime_ns)
    for count, file in enumerate(files, 1):
        total += file.stat().st_size
        if count > MAX_ENTRIES or total > MAX_TOTAL_BYTES:
            os.unlink(file.path)
