"""Turns what a handler reports into a result that a client can take.

Some clients show their model only a result's text and others only its structured part, and Codex cuts either
at about 12 KB. So each part stands alone, and each stays within the limit.
"""

import asyncio
import json
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import HarnessError, ToolResult, write_atomically

#: The facts that grow with a project. All others, such as a model's answer, stay whole.
_GROWING = (
    *("ingested", "files", "leftOut", "secretsReplaced", "untracked", "diffstat", "gitStatusShort"),
    *("tasks", "delegations", "sessions", "stderr"),
)
#: Kept free for the words that say what was cut.
_MARGIN = 700
#: What the lists get when a long answer has used up the limit.
_LEAST_ROOM = 1200
_KEPT_SECONDS = 2 * 86400


@dataclass(frozen=True, slots=True)
class Report:
    """What a handler has to say, at full length."""

    #: Never cut.
    text: str
    facts: dict[str, Any] | None = None
    #: Paragraphs that follow the text. Each may be cut.
    lists: Sequence[str] = ()
    is_error: bool = False
    #: The text is JSON, which a program may parse.
    is_json: bool = False


async def fitted(report: Report, notes: Sequence[str], limit: int, folder: Callable[[], Path]) -> ToolResult:
    """The result, with the notes in both parts. What passes `limit` bytes is saved whole in `folder()`."""
    facts = {**(report.facts or {}), **({"notes": list(notes)} if notes else {})}
    growing = {key: facts[key] for key in _GROWING if isinstance(facts.get(key), list | str)}
    fixed = json_size({key: value for key, value in facts.items() if key not in growing}, limit)
    shown = dict(zip(growing, _shortened(list(growing.values()), limit - fixed), strict=True))
    lists = _shortened(report.lists, limit - json_size([report.text, *notes], limit))
    lists = [cut if cut == whole else f"{cut} …" for cut, whole in zip(lists, report.lists, strict=True)]
    first: dict[str, Any] = {}
    remarks = []
    if shown != growing or lists != list(report.lists):
        first["fullResultPath"] = path = await asyncio.to_thread(_save, folder, facts)
        first["fullLengths"] = {key: len(value) for key, value in growing.items() if shown[key] != value}
        remarks += [f"Long lists are cut here. They are whole in {path}"] * (lists != list(report.lists))
    if report.facts and json_size(report.text, limit) > limit:
        first["answerPath"] = path = await asyncio.to_thread(_save, folder, report.text)
        remarks += [] if report.is_json else [f"If your client has cut this answer, it is whole in {path}"]
    text = "\n\n".join(filter(None, [report.text, *notes, *lists, *remarks]))
    return ToolResult(text, None if report.facts is None else first | facts | shown, report.is_error)


def json_size(value: Any, most: int) -> int:
    """The bytes of a value as JSON. Counting stops soon after `most`."""
    if isinstance(value, list):
        total = 2
        for item in value:
            if (total := total + json_size(item, most) + 2) > most:
                break
        return total
    value = value[: most + 1] if isinstance(value, str) else value
    return len(json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace"))


def _shortened(values: Sequence[Any], room: int) -> list[Any]:
    """The start of each list or text. The short ones stay whole, and the others share what is left."""
    room = max(room - _MARGIN, _LEAST_ROOM)
    sizes = [json_size(value, room) for value in values]
    shortened = list(values)
    for done, index in enumerate(sorted(range(len(values)), key=sizes.__getitem__)):
        share = room // (len(values) - done)
        if sizes[index] > share:
            shortened[index] = _start_of(values[index], share)
        room -= min(sizes[index], share)
    return shortened


def _start_of(value: Any, room: int) -> Any:
    """As many whole items, or whole lines, as fit."""
    items = value[:room].splitlines()[:-1] if isinstance(value, str) else value
    kept = []
    for item in items:
        if (room := room - json_size(item, room) - 2) < 0:
            break
        kept.append(item)
    return "\n".join(kept) if isinstance(value, str) else kept


def _save(folder: Callable[[], Path], content: str | dict[str, Any]) -> str:
    """Write a new file and delete the old ones. A failure must not cost the answer, so it is only named."""
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, indent=1)
    try:
        path = folder() / f"{os.urandom(6).hex()}.{'md' if isinstance(content, str) else 'json'}"
        for old in path.parent.iterdir():
            with suppress(OSError):
                if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    old.unlink()
        write_atomically(path, text.encode(errors="backslashreplace"), durable=False)
    except (OSError, HarnessError) as error:
        return f"(no file: it could not be written: {error})"
    return str(path)
