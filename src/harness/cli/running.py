"""What the commands that mount plugins share: stdout, logging, signals, and the host's lifetime."""

import argparse
import asyncio
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from functools import partial
from typing import Any, TextIO

from harness.cli.memory import return_freed_memory
from harness.errors import HarnessError
from harness.host.host import Host
from harness.host.lifetime import open_host
from harness.masking import mask_urls


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each record, because the chat's display swaps it to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        # A log that nobody reads any more must not fail the call that wrote to it.
        with suppress(OSError):
            print(mask_urls(prefix + self.format(record)), file=sys.stderr, flush=True)


@contextmanager
def on_signal(number: int, callback: Callable[[], object]) -> Iterator[None]:
    """Call back in the running loop when the signal arrives."""
    loop = asyncio.get_running_loop()
    previous = signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback))
    try:
        yield
    finally:
        signal.signal(number, previous)


@contextmanager
def reserved_stdout(*, restore: bool) -> Iterator[TextIO]:
    """Give the real stdout, and send all else that is written to it, even by a child process, to stderr.

    A program that is about to exit leaves it so, for the sake of threads and exit handlers.
    """
    with ExitStack() as stack:
        stdout: TextIO = sys.stdout
        if stdout is sys.__stdout__:
            stdout.flush()
            saved = os.dup(1)
            stdout = stack.enter_context(open(saved, "w", encoding="utf-8", errors="backslashreplace"))
            os.dup2(2, 1)
            if restore:
                stack.callback(os.dup2, saved, 1)
        with redirect_stdout(sys.stderr):
            yield stdout


def run_with_host(
    args: argparse.Namespace,
    work: Callable[[Host], Awaitable[int]],
    *,
    long_lived: bool = False,
    overrides: Mapping[str, Mapping[str, Any]] | None = None,
) -> int:
    """Run `work` on the selected profile. Ctrl-C, SIGTERM and SIGHUP cancel it, and the host still closes."""
    _log_to_stderr(logging.DEBUG if args.verbose else logging.INFO if long_lived else logging.WARNING)
    if long_lived:
        return_freed_memory()
    signals = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # not under nohup
        signals.append(signal.SIGHUP)
    signalled: list[int] = []
    closing = False

    def stop(task: "asyncio.Task[Any]", number: int) -> None:
        # Only the first ending counts: closing is bounded, and cutting it short would leave children.
        if not (signalled or closing):
            signalled.append(number)
            task.cancel()

    async def main() -> int:
        nonlocal closing
        task = asyncio.current_task()
        assert task
        profile, patches, _ = args.selection
        with ExitStack() as handlers:
            for number in signals:
                handlers.enter_context(on_signal(number, partial(stop, task, number)))
            async with open_host(profile, patches, overrides=overrides, long_lived=long_lived) as host:
                try:
                    return await work(host)
                finally:
                    closing = True

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        if args.verbose and not signalled:
            raise
        if not signalled:
            raise HarnessError("a plugin let a CancelledError escape. Add --verbose to see where.") from None
        return 128 + signalled[0]


def _log_to_stderr(level: int) -> None:
    handler = _StderrHandler()
    # Libraries log requests and prompts at their lower levels, so only our loggers are let through there.
    handler.addFilter(lambda record: record.levelno >= logging.WARNING or record.name.startswith("harness"))
    logging.basicConfig(level=level, format="%(message)s", handlers=[handler])
