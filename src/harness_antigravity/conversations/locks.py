"""Named locks that hold across processes. The system releases those of a process that dies."""

import asyncio
import hashlib
import os
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from harness import ErrorCode, RouteError
from harness_antigravity.conversations.store import Store

if TYPE_CHECKING:
    from filelock import BaseFileLock

_RETRY_SECONDS = 0.02
_KEPT_SECONDS = 7 * 86400
_SWEEP_SECONDS = 86400


class Locks:
    """Lock files beside the store. Callers in one process get a lock in the order that they asked."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = ""
        self._swept_at = 0.0
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def holding(self, kind: str, name: str, timeout_ms: float) -> AsyncIterator[None]:
        """Hold a lock for the length of a block."""
        with await self.acquire(kind, name, timeout_ms):
            yield

    async def acquire(self, kind: str, name: str, timeout_ms: float) -> ExitStack:
        """Wait for a lock, which is held until the result is closed. Raises `TIMEOUT` or `HarnessError`."""
        file = self._file(kind, name)
        queue = self._queues.setdefault(file, asyncio.Lock())
        with ExitStack() as held:
            try:
                async with asyncio.timeout(timeout_ms / 1000):
                    await queue.acquire()
                    held.callback(queue.release)
                    # Another process gives no sign when it lets go.
                    while not (lock := _try_lock(file)):  # noqa: ASYNC110
                        await asyncio.sleep(_RETRY_SECONDS)
            except TimeoutError:
                message = f"another call was still using this {kind} after {timeout_ms / 1000:g} s."
                raise RouteError(ErrorCode.TIMEOUT, f"{message}\nCall again, or raise timeout.") from None
            except OSError as error:
                raise self._store.unusable(error) from None
            held.callback(lock.release)
            return held.pop_all()

    def _file(self, kind: str, name: str) -> str:
        """The lock's path. Every release must choose the same one, since two may run side by side."""
        if not os.path.isdir(self._folder) or time.monotonic() > self._swept_at + _SWEEP_SECONDS:
            self._folder, self._swept_at = str(self._store.subfolder("locks")), time.monotonic()
            asyncio.get_running_loop().run_in_executor(None, _sweep, self._folder)
        return os.path.join(self._folder, hashlib.sha256(ascii((kind, name)).encode()).hexdigest()[:32])


def _try_lock(file: str) -> "BaseFileLock | None":
    from filelock import FileLock, Timeout

    lock = FileLock(file, mode=0o600, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


def _sweep(folder: str) -> None:
    """Delete old lock files, each while holding it. filelock notices a file that went under a waiter."""
    with suppress(OSError), os.scandir(folder) as files:
        for file in files:
            if file.stat().st_mtime < time.time() - _KEPT_SECONDS and (lock := _try_lock(file.path)):
                try:
                    os.unlink(file)
                finally:
                    lock.release()
