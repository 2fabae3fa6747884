"""One running agy: its pipes, its exit, and its end with all that it started.

End of output is never waited for, because a child of agy can hold the pipes for ever.
"""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from harness_antigravity.agy.diagnosis import SIGN_IN_PROMPT
from harness_antigravity.agy.reaper import INTERRUPT_SECONDS

if sys.platform == "win32":
    OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    OWN_GROUP: dict[str, Any] = {"start_new_session": True}

_STDERR_BYTES = 16 * 1024
_LOG_BYTES = 256 * 1024
#: How long an idle agy gets to leave once its input is closed.
_LEAVE_SECONDS = 0.75
#: How long the pipes must be silent after the exit before their content counts as read.
_DRAIN_SECONDS = 0.05


class Process(asyncio.SubprocessProtocol):
    """One run of agy. `mark` is an environment variable and its value, which its descendants inherit."""

    def __init__(self, mark: tuple[str, str], folder: Path, on_output: Callable[[bytes], None]) -> None:
        #: Files that belong to this run start with this path, and are deleted with it.
        self.log_file = folder / f"{mark[1]}.log"
        self.schema_file = folder / f"{mark[1]}.schema.json"
        self.settings_file = folder / f"{mark[1]}.settings.json"
        #: For the list of the workspace's files.
        self.pages_folder = folder / f"{mark[1]}.files"
        #: Done when nothing more will come: agy has exited, or waits for a sign-in in a browser.
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._exited: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._mark = mark
        self._on_output = on_output
        self._transport: asyncio.SubprocessTransport | None = None
        self._stderr = b""
        self._open_pipes = {1, 2}
        self._reads = 0
        self._sent = False
        self._runs_commands = False

    async def start(self, argv: Sequence[str], cwd: str, env: Mapping[str, str], runs_commands: bool) -> None:
        self._runs_commands = runs_commands
        name, value = self._mark
        await asyncio.get_running_loop().subprocess_exec(
            lambda: self, *argv, cwd=cwd, env={**env, "PWD": cwd, name: value}, **OWN_GROUP
        )

    @property
    def exit_code(self) -> int | None:
        return self._transport.get_returncode() if self._transport else None

    @property
    def stderr(self) -> str:
        """The end of agy's stderr, without what belongs to earlier turns."""
        return self._stderr.decode(errors="replace")

    def read_log(self) -> str:
        try:
            with open(self.log_file, "rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
                return file.read().decode(errors="replace")
        except OSError:
            return ""

    def send(self, line: bytes) -> None:
        if self._sent:
            self._stderr = b""
        self._sent = True
        if (stdin := self._stdin()) and not stdin.is_closing():
            stdin.write(line)

    def close_input(self) -> None:
        if stdin := self._stdin():
            stdin.close()

    async def stop(self, *, interrupt: bool) -> None:
        """End agy and its descendants, within about two seconds. `interrupt` is for one in mid-work."""
        if self._transport:
            self.close_input()
            if not interrupt:
                await asyncio.wait([self._exited, self.over], timeout=_LEAVE_SECONDS)
            left_cleanly = self.exit_code == 0 and not self._open_pipes
            if not self._exited.done():
                self._signal_group(kill=False)
                await asyncio.wait([self._exited], timeout=INTERRUPT_SECONDS)
            # Only commands leave the group. The search reads all processes, and would delay every `ask`.
            if self._runs_commands or interrupt or not left_cleanly:
                await asyncio.to_thread(self._end_descendants)
            self._signal_group(kill=True)
            await asyncio.wait([self._exited], timeout=1)
            if (stdin := self._stdin()) and stdin.get_write_buffer_size():
                stdin.abort()
            self._transport.close()
        self._finish()
        # Its owner and it would else hold each other until a full collection.
        self._on_output = lambda _: None
        # The log holds the account's address.
        for path in (self.log_file, self.schema_file, self.settings_file):
            with suppress(OSError):
                path.unlink()
        shutil.rmtree(self.pages_folder, ignore_errors=True)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._reads += 1
        if fd == 1:
            self._on_output(data)
            return
        self._stderr = (self._stderr + data)[-_STDERR_BYTES:]
        if SIGN_IN_PROMPT.encode() in self._stderr:
            self._finish()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_pipes.discard(fd)
        if self._exited.done() and not self._open_pipes:
            self._finish()

    def process_exited(self) -> None:
        self._exited.set_result(None)
        self._drain(-1, rounds=10)

    def _end_descendants(self) -> None:
        from harness import end_processes

        end_processes(marked="=".join(self._mark))

    def _drain(self, reads_before: int, rounds: int) -> None:
        if self._open_pipes and self._reads != reads_before and rounds:
            asyncio.get_running_loop().call_later(_DRAIN_SECONDS, self._drain, self._reads, rounds - 1)
        else:
            self._finish()

    def _finish(self) -> None:
        if not self.over.done():
            # A last line may lack its newline.
            self._on_output(b"\n")
            self.over.set_result(None)

    def _stdin(self) -> asyncio.WriteTransport | None:
        return cast(
            "asyncio.WriteTransport | None", self._transport and self._transport.get_pipe_transport(0)
        )

    def _signal_group(self, *, kill: bool) -> None:
        assert self._transport
        with suppress(OSError):
            if sys.platform != "win32":
                os.killpg(self._transport.get_pid(), signal.SIGKILL if kill else signal.SIGINT)
            elif kill:
                self._transport.kill()
            else:
                self._transport.send_signal(signal.CTRL_BREAK_EVENT)
