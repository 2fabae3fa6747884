"""Asking every route the same question, for `models` and `quota`."""

import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

from harness import Host, Route, describe

T = TypeVar("T")


async def ask_routes(host: Host, question: Callable[[Route], Awaitable[T]]) -> tuple[dict[str, T], int]:
    """The answers by route name, and the exit status. A route that fails is reported; the others count."""
    answers, failures = await host.query_routes(question)
    for name, error in failures.items():
        print(f"error: {name}: {describe(error)}", file=sys.stderr)
    return answers, int(bool(failures))
