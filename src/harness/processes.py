"""Ending a process together with everything that it started."""

import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

_POLL_SECONDS = 0.02
#: How long killed processes get to disappear.
_KILL_SECONDS = 0.4
#: A process can fork between a search and the kill, so the search is repeated.
_ROUNDS = 5


def end_processes(
    *pids: int, marked: str = "", first_signal: int | None = None, grace: float = 0.0, sparing: str = ""
) -> None:
    """Kill these processes and all their descendants, and wait a moment for them to go. It blocks.

    `marked`, as `NAME` or `NAME=VALUE`, adds the processes that are younger than this one and have that
    environment variable. It finds descendants that have left their session and lost their parent.

    With `first_signal`, the processes that were named or marked get that signal and `grace` seconds to
    end by themselves. One with an argument that ends in `sparing` is left alone. No exit status is
    collected, so the parent of a process can still wait for it.
    """
    named: list[psutil.Process] = []
    for pid in pids:
        with suppress(psutil.Error):
            named.append(psutil.Process(pid))
    if first_signal is not None:
        roots = named + _marked(marked)
        # The descendants are noted first, because they cannot be found once their parent has gone.
        named = _with_descendants(roots)
        for process in roots:
            with suppress(psutil.Error):
                process.send_signal(first_signal)
        _wait_for(roots, grace)
    seen: set[psutil.Process] = set()
    killed: list[psutil.Process] = []
    for _ in range(_ROUNDS):
        if not (found := [each for each in _with_descendants(named + _marked(marked)) if each not in seen]):
            break
        seen.update(found)
        for process in found:
            if not _has_argument(process, sparing):
                with suppress(psutil.Error):
                    process.kill()
                    killed.append(process)
    _wait_for(killed, _KILL_SECONDS)


def is_running(process: psutil.Process) -> bool:
    """Whether a process has yet to exit. One that only waits for its parent to notice has exited."""
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _marked(mark: str) -> list[psutil.Process]:
    if not mark:
        return []
    name, _, value = mark.partition("=")
    since = psutil.Process().create_time()
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            # What is older than this process is not ours, and is not looked into.
            if process.create_time() >= since:
                actual = process.environ().get(name)
                if actual is not None and value in ("", actual):
                    found.append(process)
    return [process for process in found if process != psutil.Process()]


def _with_descendants(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    """The processes, each before its descendants, so that a parent cannot replace a killed child."""
    found: dict[psutil.Process, None] = {}
    for process in processes:
        if process not in found:
            found[process] = None
            with suppress(psutil.Error):
                found |= dict.fromkeys(process.children(recursive=True))
    return list(found)


def _has_argument(process: psutil.Process, ending: str) -> bool:
    with suppress(psutil.Error):
        return bool(ending) and any(word.endswith(ending) for word in process.cmdline())
    return False


def _wait_for(processes: list[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(is_running, processes)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
