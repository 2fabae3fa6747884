"""Keeps the last result of a slow query, so that a caller need not wait for the next."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")


class _Taken(NamedTuple):
    key: object
    at: float
    value: Any


class Readings(Generic[T]):
    """Each request starts a new reading, and may be answered with the one before."""

    def __init__(self) -> None:
        self._last: _Taken | None = None
        self._running: dict[asyncio.Task[T], object] = {}

    async def get(
        self, key: object, read: Callable[[], Coroutine[Any, Any, T]], usable: Callable[[T, float], bool]
    ) -> tuple[T, float]:
        """A reading and its age in seconds. An earlier one must have the same key, and be `usable`."""
        last = self._last
        if last and last.key == key and usable(last.value, age := time.monotonic() - last.at):
            if not self._running:
                self._start(key, read)
            return last.value, age
        return await asyncio.shield(self._start(key, read)), 0.0

    async def aclose(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _start(self, key: object, read: Callable[[], Coroutine[Any, Any, T]]) -> "asyncio.Task[T]":
        task = asyncio.create_task(read())
        self._running[task] = key
        task.add_done_callback(self._keep)
        return task

    def _keep(self, task: "asyncio.Task[T]") -> None:
        key = self._running.pop(task)
        failed = task.cancelled() or task.exception()
        self._last = None if failed else _Taken(key, time.monotonic(), task.result())
