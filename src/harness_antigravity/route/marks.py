"""Chooses the mark that tags a new conversation's sections."""

import hmac
import itertools
import os
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from harness import Request, write_atomically
from harness_antigravity.route.frame import holds_mark

_KEY_BYTES = 32
_SECONDS_A_DAY = 86_400


class Marks:
    """Derives marks from the system prompt, the day and a secret key.

    Equal system prompts then open with equal bytes, which the provider can cache, while nobody who lacks
    the key can guess a mark. One that a model has given away is of no use the next day.
    """

    def __init__(self, key_file: Path) -> None:
        self._key_file = key_file

    def choose(self, request: Request) -> str:
        """The first of the system prompt's marks that the request does not hold."""
        seed = b"%d:%b" % (time.time() // _SECONDS_A_DAY, request.system.encode("utf-8", "surrogatepass"))
        digests = (hmac.digest(self._key, b"%d:%b" % (each, seed), "sha256") for each in itertools.count())
        marks = (f"m{digest[:6].hex()}" for digest in digests)
        return next(mark for mark in marks if not holds_mark(request, mark))

    @cached_property
    def _key(self) -> bytes:
        """A lost or unsaved key costs only the provider's cache: each thread stores its own mark."""
        with suppress(OSError):
            if len(key := self._key_file.read_bytes()) == _KEY_BYTES:
                return key
        key = os.urandom(_KEY_BYTES)
        with suppress(OSError):
            self._key_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._key_file, key, durable=False)
        return key
