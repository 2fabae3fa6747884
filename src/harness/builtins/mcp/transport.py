"""stdin and stdout as the text file that the SDK's stdio server reads and writes.

The SDK's own reader cannot be cancelled, so it would outlast SIGTERM.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from typing import Any, TypeVar, cast

import mcp_types as types

from harness import Wire, read_lines

Json = TypeVar("Json")

#: Once stdin has closed, a client that takes no piece of an answer for this long has gone.
_PATIENCE_SECONDS = 2
_PIECE_BYTES = 1 << 16
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class Transport:
    """One client's lines. `receive` must run while the SDK iterates."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._writing = asyncio.Lock()
        self._patience: asyncio.Timeout | None = None
        self._input_ended = self._gone = False

    async def receive(self) -> None:
        """Read ahead of the SDK, which stops reading while it cannot write and so would miss the end."""
        async for line in read_lines(self._wire.incoming):
            self._lines.put_nowait(line)
        self._lines.put_nowait(b"")
        self._input_ended = True
        if self._patience:
            self._patience.reschedule(asyncio.get_running_loop().time() + _PATIENCE_SECONDS)

    async def __aiter__(self) -> AsyncIterator[str]:
        """The lines that are messages. The SDK would leave most others without a reply."""
        while line := await self._lines.get():
            if not (text := line.decode("utf-8-sig", "replace")).strip():
                continue
            try:
                message = json.loads(text)
            except (ValueError, RecursionError):
                await self._refuse(None, types.PARSE_ERROR, "Parse error: the line is not JSON")
                continue
            if not _is_message(message):
                await self._refuse(message, types.INVALID_REQUEST, "Invalid request: not a JSON-RPC message")
            else:
                yield json.dumps(sendable(message)) if _SURROGATE_ESCAPE.search(text) else text

    async def write(self, text: str) -> None:
        data = text.encode()
        async with self._writing:
            for start in range(0, len(data), _PIECE_BYTES):
                if self._gone:
                    return
                try:
                    async with asyncio.timeout(_PATIENCE_SECONDS if self._input_ended else None) as patience:
                        self._patience = patience
                        await self._wire.send(data[start : start + _PIECE_BYTES])
                except TimeoutError:
                    self._gone = True
                finally:
                    self._patience = None

    async def flush(self) -> None:
        """Nothing is held back."""

    async def _refuse(self, message: object, code: int, reason: str) -> None:
        given = message.get("id") if isinstance(message, dict) else None
        request_id = given if type(given) in (int, str) else None
        reply = {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": reason}}
        await self.write(f"{json.dumps(reply)}\n")


def _is_message(message: Any) -> bool:
    match message:
        case {"method": str(), "jsonrpc": "2.0"} | {"result": _} | {"error": _}:  # A reply gets no reply.
            return True
    return False


def sendable(value: Json) -> Json:
    """The value without half an emoji, or a file name that is not UTF-8: the SDK can carry neither."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    whole = text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return value if whole == text else cast(Json, json.loads(whole))
