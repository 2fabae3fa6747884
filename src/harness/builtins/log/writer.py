"""Writes records on a thread of its own, so that no call waits for the disk or fails by it."""

import asyncio
import logging
import threading
from collections import deque
from contextlib import closing, suppress

from harness import HarnessError
from harness.builtins.log.record import Record
from harness.builtins.log.store import BusyError, CallStore

log = logging.getLogger(__name__)

#: The pause after a write, in which a busy server's records gather for one transaction.
_PAUSE_SECONDS = 0.1
#: How many records may wait for a store that cannot be written. Past it, the oldest are dropped.
_MOST_WAITING = 10_000
#: How long the end of a program waits for a disk that does not answer.
_CLOSE_SECONDS = 2
#: A client chooses some of the texts, and a server the counts.
_LONGEST_TEXT = 500
_LARGEST_COUNT = 2**40


class Writer:
    """Takes records at once, and stores them soon after."""

    def __init__(self, store: CallStore) -> None:
        self._store = store
        self._waiting: deque[Record] = deque(maxlen=_MOST_WAITING)
        self._woken = threading.Event()
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._warned = False

    def add(self, record: Record) -> None:
        self._waiting.append(Record._make(map(_storable, record)))
        self._woken.set()
        if not self._thread:
            self._thread = threading.Thread(target=self._write_until_closed, name="call-log", daemon=True)
            self._thread.start()

    async def aclose(self) -> None:
        if self._thread:
            self._closing.set()
            self._woken.set()
            await asyncio.to_thread(self._thread.join, _CLOSE_SECONDS)

    def _write_until_closed(self) -> None:
        batch: deque[Record] = deque(maxlen=_MOST_WAITING)
        with closing(self._store):
            while not self._closing.is_set():
                self._woken.wait(_PAUSE_SECONDS if batch else None)
                self._woken.clear()
                self._write(batch)
                self._closing.wait(_PAUSE_SECONDS)
            if self._waiting:
                self._write(batch)
            if batch:
                with suppress(OSError):
                    self._store.set_aside(batch)

    def _write(self, batch: deque[Record]) -> None:
        """Store what waits. What cannot be stored stays in `batch`."""
        while self._waiting:
            batch.append(self._waiting.popleft())
        if not batch:
            return
        try:
            self._store.add(batch)
        except BusyError:
            pass
        except HarnessError as error:
            if not self._warned:
                log.warning("calls are not being logged: %s", error)
            self._warned = True
        else:
            batch.clear()
            self._warned = False


def _storable(value: object) -> object:
    """A field as SQLite can take it: no lone surrogate, and nothing huge."""
    if isinstance(value, str):
        return value[:_LONGEST_TEXT].encode("utf-8", "replace").decode()
    return value if not isinstance(value, int) or abs(value) < _LARGEST_COUNT else 0
