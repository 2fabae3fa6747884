"""States a provider's rule on being driven by another agent, and gets the user's answer once."""

import asyncio
import hashlib
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness import HarnessError, Route, write_atomically


async def require_consent(routes: Iterable[Route], folder: Path, *, accepted: bool) -> None:
    """Raise `HarnessError` unless the user goes on despite each rule. A yes is remembered in `folder`."""
    for route in routes:
        if not (rule := await route.usage_rule()):
            continue
        record = folder / f"accepted-{hashlib.sha256(rule.encode()).hexdigest()[:16]}"
        if record.exists():
            continue
        print(rule, file=sys.stderr)
        if accepted:
            continue
        if not (sys.stdin and sys.stdin.isatty()):
            raise HarnessError("nothing was started. To go on despite that rule, add --accept-terms.")
        print(f"Use {route.label or route.name} anyway? [y/N] ", end="", file=sys.stderr, flush=True)
        if (await _typed_line()).strip().lower() not in ("y", "yes"):
            raise HarnessError("nothing was started.")
        with suppress(OSError):  # In a read-only home the question comes again.
            write_atomically(record, rule.encode())


async def _typed_line() -> str:
    """One line of a terminal. Ctrl-C can end the wait, and what is typed later is left for the client."""
    if sys.platform != "win32":
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(sys.stdin, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(sys.stdin)
    return sys.stdin.readline()
