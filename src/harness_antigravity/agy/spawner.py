"""Starting agy processes, so that none outlives us and none leaves a file behind."""

import asyncio
import errno
import itertools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from harness import ErrorCode, RouteError
from harness_antigravity.agy.binary import INSTALL_FIX, environment, find_agy
from harness_antigravity.agy.process import OWN_GROUP, Process
from harness_antigravity.agy.settings import Settings
from harness_antigravity.agy.workspace import fence_off

T = TypeVar("T")

#: Another host's folder that no process has started or ended in for this long was left by a power cut.
_ABANDONED_SECONDS = 7 * 86400


class Spawner:
    """Starts the processes of one row, and owns their private folder and their watchdog."""

    def __init__(
        self, settings: Settings, cache_dir: Path, hidden: Callable[[], Iterable[str]] = tuple
    ) -> None:
        self._hidden = hidden
        self._settings = settings
        token = os.urandom(6).hex()
        self._mark = f"HARNESS_AGY_{token.upper()}"
        # Not in the temp folder, where any agy may write unasked, and so could plant a hook for the next.
        self._folder = cache_dir / "antigravity" / f"run-{token}"
        self._numbers = itertools.count(1)
        self._swept = False
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    def process(self, on_output: Callable[[bytes], None]) -> Process:
        """A process that has yet to be started. Whoever starts it must stop it."""
        return Process((self._mark, str(next(self._numbers))), self._folder, on_output)

    def private_folder(self) -> Path:
        """The folder that goes when the program does, however it ends. Raises `OSError`."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._watch()
        return self._folder

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """The private folder, for a block that writes agy's working files. Raises `RouteError`."""
        try:
            yield self.private_folder()
        except OSError as error:
            message = f"cannot write agy's working files in {self._folder.parent}: {error.strerror}."
            fix = "Free some space or make the folder writable, or set HARNESS_HOME to one that is."
            raise RouteError(ErrorCode.UNKNOWN, f"{message}\n{fix}") from error

    async def start(
        self,
        process: Process,
        arguments: Sequence[str],
        cwd: str = "",
        *,
        runs_commands: bool = False,
        home: str = "",
    ) -> None:
        """Run agy in `cwd`, or else in a private empty folder. Raises `RouteError`.

        `home` takes the place of the user's home folder.
        """
        command = find_agy(self._settings)
        with self.writing() as folder:
            (empty := folder / "empty").mkdir(exist_ok=True)
            fence_off(folder)
        env = environment(self._settings, runs_commands=runs_commands, hidden=self._hidden())
        if home:
            env["HOME"] = env["USERPROFILE"] = home
        try:
            await process.start([command, *arguments], cwd or str(empty), env, runs_commands)
        except ValueError as error:
            message = f"a model's name, a path or a setting cannot be passed to agy: {error}."
            raise RouteError(ErrorCode.INVALID_REQUEST, message) from error
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOEXEC):
                code, fix = ErrorCode.NOT_INSTALLED, INSTALL_FIX
            else:
                code, fix = ErrorCode.UNKNOWN, "Check its folder's permissions and this machine's limits."
            raise RouteError(code, f"cannot start {command}: {error}.\n{fix}") from error
        if not self._swept:
            # Only now, while agy is starting.
            self._swept = True
            self.own(asyncio.to_thread(self._sweep))

    def own(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run work that no caller's cancellation may cut short. `aclose` waits for it."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def aclose(self) -> None:
        """Wait for all work, then delete the private folder."""
        while self._tasks:
            await asyncio.wait(self._tasks)
        shutil.rmtree(self._folder, ignore_errors=True)
        if self._watchdog:
            with self._watchdog as watchdog:
                watchdog.kill()

    def _sweep(self) -> None:
        with suppress(OSError):
            for folder in self._folder.parent.glob("run-*"):
                if folder.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    shutil.rmtree(folder, ignore_errors=True)

    def _watch(self) -> None:
        """Keep a process that waits for its input to end, which happens however we die."""
        if self._watchdog and self._watchdog.poll() is None:
            return
        script = os.path.join(os.path.dirname(__file__), "reaper.py")
        argv = [sys.executable, "-P", script, self._mark, str(self._folder)]
        if sys.platform != "win32":
            # A shell does the waiting, so Python starts only if we die without cleaning up.
            argv = ["/bin/sh", "-c", 'read line; exec "$@"', "harness-watchdog", *argv]
        quiet = subprocess.DEVNULL
        self._watchdog = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd=os.sep, **OWN_GROUP
        )
