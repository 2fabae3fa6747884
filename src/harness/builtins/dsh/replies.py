"""A call's chunks as dsh takes them, with what dsh has no chunk for: reasoning's data, and notices."""

import logging
from typing import Any

from harness import BlockEnd, BlockStart, Chunk, Finish, Reasoning, ReasoningDelta, chunk_json

log = logging.getLogger(__name__)

#: Opens a reasoning block that is for the user alone. dsh shows nothing else that is not the answer.
NOTICE = "Notice from harness: "


class Notices:
    """What the user has yet to be told. It waits for a step that succeeds, since dsh shows no other call."""

    def __init__(self) -> None:
        self._waiting: list[str] = []
        self._stand_in = ""

    def collect(self, finish: Finish) -> None:
        self._waiting += [note.text for note in finish.notes if note.kind == "notice"]

    def take(self, finish: Finish) -> str:
        """The text to show after a step. It names a fallback model once, when that takes over."""
        passed = "; ".join(note.text for note in finish.notes if note.kind == "fallback")
        stand_in = f"{finish.route}/{finish.model}" if passed else ""
        if stand_in and stand_in != self._stand_in:
            self._waiting.append(f"Answered by {stand_in} ({passed}).")
        self._stand_in = stand_in
        text, self._waiting = "\n".join(self._waiting), []
        return text

    def log_rest(self) -> None:
        """Put on dsh's stderr what no step has shown."""
        for text in self._waiting:
            log.warning("%s", text)


class ReplyWriter:
    """Writes one call. `is_step` is false for dsh's own requests, such as the one for a title."""

    def __init__(self, notices: Notices, *, is_step: bool) -> None:
        self._notices = notices
        self._is_step = is_step
        self._next_index = 0
        self._data: list[str] = []

    def write(self, chunks: list[Chunk]) -> list[dict[str, Any]]:
        replies = []
        for chunk in chunks:
            if isinstance(chunk, BlockEnd):
                self._next_index = max(self._next_index, chunk.index + 1)
                if isinstance(chunk.block, Reasoning):
                    self._data.append(chunk.block.data)
            replies += self._finish(chunk) if isinstance(chunk, Finish) else [chunk_json(chunk)]
        return replies

    def _finish(self, finish: Finish) -> list[dict[str, Any]]:
        self._notices.collect(finish)
        shown: list[Chunk] = []
        if self._is_step and not finish.error and (notice := self._notices.take(finish)):
            index, text = self._next_index, NOTICE + notice
            shown = [
                BlockStart(index, "reasoning"),
                ReasoningDelta(index, text),
                BlockEnd(index, Reasoning(text)),
            ]
        # dsh stores this with the message, and returns it to no other adapter.
        state = (
            {"replayState": {"response": {"format": 1, "reasoning": self._data}}} if any(self._data) else {}
        )
        return [*map(chunk_json, shown), chunk_json(finish) | state]
