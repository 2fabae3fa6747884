"""The bytes of a response as JSON events. No I/O."""

import json
from collections.abc import Iterator
from typing import Any


class EventReader:
    """Reads server-sent events, or the one JSON value of a server that does not stream.

    Raises `ValueError` for a body that is neither.
    """

    def __init__(self) -> None:
        #: Whether `[DONE]` has come.
        self.done = False
        self._line: list[bytes] = []
        #: The lines of an event that is not yet a whole value.
        self._data = ""
        #: The lines that are no part of an event, until there has been one.
        self._other: list[str] | None = []

    def feed(self, data: bytes) -> Iterator[Any]:
        whole, newline, rest = data.rpartition(b"\n")
        if not newline:
            self._line.append(rest)
            return
        text = b"".join((*self._line, whole)).decode(errors="replace")
        self._line = [rest]
        # Not `splitlines`, which also splits at the U+2028 that JSON may hold.
        for line in text.removeprefix("\ufeff").split("\n"):
            if line.startswith("data:"):
                yield from self._event(line[5:].strip())
            elif line.startswith("error:"):  # older llama.cpp
                yield {"error": json.loads(line[6:])}
            elif self._data and not line.strip():
                raise ValueError("an event is not JSON")
            elif self._other is not None and not line.startswith(":"):
                self._other.append(line)

    def end(self) -> Iterator[Any]:
        yield from self.feed(b"\n")
        if self._other and (body := "".join(self._other).strip()):
            yield json.loads(body)

    def _event(self, line: str) -> Iterator[Any]:
        self._other = None
        self.done |= line == "[DONE]" and not self._data
        if self.done:
            return
        try:
            event = json.loads(self._data + line)
        except ValueError:
            self._data += line
        else:
            self._data = ""
            yield event
