"""Runs many calls, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable

from harness_antigravity.agy.call import Outcome


async def run_each(
    work: Callable[[int], Awaitable[Outcome]], total: int, at_once: int, *, stop_on_error: bool
) -> dict[int, Outcome]:
    """The outcomes by number. After a failure that stops the rest, calls already under way still finish."""
    outcomes: dict[int, Outcome] = {}
    waiting = list(reversed(range(total)))

    async def worker() -> None:
        while waiting:
            number = waiting.pop()
            outcomes[number] = await work(number)
            if stop_on_error and outcomes[number].error:
                waiting.clear()

    async with asyncio.TaskGroup() as group:
        for _ in range(min(at_once, total)):
            group.create_task(worker())
    return dict(sorted(outcomes.items()))
