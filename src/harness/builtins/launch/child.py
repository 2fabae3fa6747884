"""Runs a client in the foreground, with the terminal to itself."""

import asyncio
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TextIO

import psutil

from harness import end_processes, on_signal

_LOG_LIMIT_BYTES = 1 << 20
#: How long a client gets to save its session after SIGTERM.
_GRACE_SECONDS = 5


@contextmanager
def output_to_log(file: Path) -> Iterator[int]:
    """Send all that this process writes to a log, or nowhere. Gives the real stderr, for the client."""
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        is_full = file.exists() and file.stat().st_size > _LOG_LIMIT_BYTES
        log = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND | (os.O_TRUNC if is_full else 0), 0o600)
    except OSError:
        log = os.open(os.devnull, os.O_WRONLY)
    sys.stderr.flush()
    stderr = os.dup(2)
    try:
        for descriptor in (1, 2):  # Descriptor 1 is a copy of stderr while a command runs.
            os.dup2(log, descriptor)
        yield stderr
    finally:
        with suppress(OSError):
            sys.stderr.flush()
        for descriptor in (1, 2):
            os.dup2(stderr, descriptor)
        os.close(log)
        os.close(stderr)


async def run_client(argv: Sequence[str], env: Mapping[str, str], stdout: TextIO, stderr: int) -> int:
    """The client's exit status, as a shell would give it. Cancelling ends the client and its descendants.

    What a client leaves running when it ends by itself, such as the user's editor, is not ours to end.
    """
    child = await asyncio.create_subprocess_exec(*argv, env=env, stdout=stdout, stderr=stderr)
    try:
        with ExitStack() as handlers:
            handlers.enter_context(on_signal(signal.SIGINT, lambda: _pass_interrupt(child)))
            if sys.platform != "win32":
                handlers.enter_context(on_signal(signal.SIGCHLD, lambda: _follow_into_background(child)))
            status = await child.wait()
    finally:
        if child.returncode is None:
            ending = partial(end_processes, child.pid, first_signal=signal.SIGTERM, grace=_GRACE_SECONDS)
            await asyncio.to_thread(ending)
            await child.wait()
    return status if status >= 0 else 128 - status


def _pass_interrupt(child: asyncio.subprocess.Process) -> None:
    """Ctrl-C is the client's. A terminal sends it to both of us, and a second one would make it quit."""
    if sys.platform != "win32":
        with suppress(OSError), open("/dev/tty", "rb") as terminal:
            if os.tcgetpgrp(terminal.fileno()) == os.getpgrp():
                return
        with suppress(ProcessLookupError):
            child.send_signal(signal.SIGINT)


def _follow_into_background(child: asyncio.subprocess.Process) -> None:
    """A client that stops itself on Ctrl-Z must stop us too, or the shell would not get the terminal back."""
    if sys.platform != "win32":
        with suppress(psutil.Error):
            if psutil.Process(child.pid).status() == psutil.STATUS_STOPPED:
                signal.raise_signal(signal.SIGTSTP)
