"""Child processes that do not outlive an interrupted install."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any


@contextmanager
def child(argv: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """Run a child with one pipe for its output. It keeps the terminal, where ssh may prompt."""
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | options
    with subprocess.Popen(
        argv, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace", **streams
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                from harness.processes import end_processes

                end_processes(process.pid)
