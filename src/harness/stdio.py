"""stdin and stdout as the wire of a protocol."""

import asyncio
import os
import select
import sys
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import TextIO


async def read_lines(descriptor: int) -> AsyncIterator[bytes]:
    """Each line with its ending, which the last may lack. Waiting for one can be cancelled."""
    reader = asyncio.StreamReader(limit=sys.maxsize)
    loop = asyncio.get_running_loop()

    def pump() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError):
                while data := os.read(descriptor, 1 << 18):
                    loop.call_soon_threadsafe(reader.feed_data, data)
            loop.call_soon_threadsafe(reader.feed_eof)

    # A thread, because no event loop can watch a redirected file, or stdin on Windows.
    threading.Thread(target=pump, name="stdin", daemon=True).start()
    async for line in reader:
        yield line


@dataclass(frozen=True, slots=True)
class Wire:
    """The two descriptors of a protocol that runs on stdio."""

    incoming: int
    outgoing: int

    @classmethod
    def claim(cls, stdout: TextIO) -> "Wire":
        """Keep stdin, and an invocation's stdout, for the protocol. All other code reads nothing."""
        wire = cls(os.dup(0), os.dup(stdout.fileno()))
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        return wire

    def write(self, data: bytes) -> None:
        """Blocks until all is written. A client that has gone also closes stdin, so that is no error here."""
        rest = memoryview(data)
        with suppress(OSError):
            while rest:
                rest = rest[os.write(self.outgoing, rest) :]

    async def send(self, data: bytes) -> None:
        """Write without holding up the loop, one caller at a time. A short message needs no thread."""
        is_short = sys.platform != "win32" and len(data) <= select.PIPE_BUF
        if is_short and select.select([], [self.outgoing], [], 0)[1]:
            self.write(data)
            return
        # Not the loop's executor: the process waits for those threads, and the reader may never read.
        written: Future[None] = Future()
        written.set_running_or_notify_cancel()

        def write() -> None:
            self.write(data)
            written.set_result(None)

        threading.Thread(target=write, name="stdout", daemon=True).start()
        await asyncio.wrap_future(written)
