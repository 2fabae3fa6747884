"""The models that clients turned out to use last time, so that a restarted gateway has them ready."""

import json
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness import write_atomically
from harness_antigravity.agy.launch import Launch

#: A main model, a small one, and another effort.
_MOST = 3


class Habits:
    """A cache of the models and efforts that followed the launch which a command expected first."""

    def __init__(self, cache_dir: Path) -> None:
        self._folder = cache_dir / "antigravity"
        self._first: Launch | None = None
        self._used: list[tuple[str, str]] = []

    def recall(self, expected: Launch) -> list[Launch]:
        """The launches of the last run that began with this one. Only the first call returns any."""
        if self._first:
            return []
        self._first = first = replace(expected, attachments="")
        with suppress(OSError, ValueError, TypeError):
            used = json.loads(self._file(first).read_bytes())[:_MOST]
            return [replace(first, model=str(model), effort=str(effort)) for model, effort in used]
        return []

    def note(self, launch: Launch) -> None:
        """Record the model and effort of a call, unless it needs other rights than the first launch has."""
        first, choice = self._first, (launch.model, launch.effort)
        if not first or choice in self._used or len(self._used) == _MOST:
            return
        if replace(launch, model=first.model, effort=first.effort, attachments="") == first:
            self._used.append(choice)
            with suppress(OSError):
                write_atomically(self._file(first), json.dumps(self._used).encode(), durable=False)

    def _file(self, first: Launch) -> Path:
        return self._folder / f"used-with-{zlib.crc32(ascii((first.model, first.effort)).encode()):08x}.json"
