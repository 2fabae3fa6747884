"""Carries invisible characters past agy, which deletes them from a prompt.

Each travels as a visible escape, such as ⟦U+200B⟧, which becomes its character again where the model copies
it: in the answer, or in a file that agy writes.
"""

import json
import os
import re
import unicodedata
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import write_atomically
from harness_antigravity.agy.call import Call, Event, Outcome, Retried, ToolStep
from harness_antigravity.agy.decoder import file_of
from harness_antigravity.agy.launch import Launch

_LEGEND = (
    "\n\n(Above, ⟦U+XXXX⟧ stands for the one character with that code, which could not be sent as it is. "
    "Copy it in that form wherever you copy text in your reply. In a file that you write yourself, put the "
    "real character. To mention it, write U+XXXX without the brackets.)"
)
#: Controls, format characters, private use and unassigned code points.
_LOST_CATEGORIES = ("Cc", "Cf", "Co", "Cn")
_ASCII_KEPT = bytes([*b"\t\n\r", *range(32, 127)])
_ESCAPE = re.compile(r"⟦U\+(10[0-9A-F]{4}|[0-9A-F]{4,5})⟧")
#: The start of text that would pass for an escape. Escaping its bracket keeps it literal.
_LOOKALIKE = re.compile(f"⟦(?={_ESCAPE.pattern[1:]})")
_UNFINISHED = re.compile(r"⟦(U(\+[0-9A-F]{0,6})?)?\Z")
_LONGEST_ESCAPE = len("⟦U+10FFFF⟧")
_WRITING_TOOL = re.compile(r"write|edit|replace")


def escape(text: str) -> str:
    """The text with an escape for each character that agy would delete or replace."""
    unusual = text.encode("utf-8", "surrogatepass").translate(None, _ASCII_KEPT).decode("utf-8", "ignore")
    if "⟦" in unusual:
        text = _LOOKALIKE.sub("⟦U+27E6⟧", text)
    if unusual.isprintable() and "\ufffd" not in unusual:
        return text
    escapes = {ord(each): f"⟦U+{ord(each):04X}⟧" for each in set(unusual) if _is_lost(each)}
    return text.translate(escapes) if escapes else text


def restore(text: str) -> str:
    """The inverse of `escape`."""
    return _ESCAPE.sub(_character, text)


class Restorer:
    """`restore` for text that arrives in pieces."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str) -> str:
        text, self._held = self._held + piece, ""
        if "⟦" not in text:
            return text
        if unfinished := _UNFINISHED.search(text, max(len(text) - _LONGEST_ESCAPE, 0)):
            text, self._held = text[: unfinished.start()], unfinished[0]
        return restore(text)

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held


def preserving(run: Callable[[Call], AsyncGenerator[Event, None]], call: Call) -> AsyncGenerator[Event, None]:
    """The events of `run(call)`, with the prompt escaped and the answer restored."""
    if (escaped := escape(call.prompt)) != call.prompt:
        ours = _escapes_in(escaped) - _escapes_in(call.prompt)
        return _restored(run(replace(call, prompt=escaped + _LEGEND)), call.launch, ours)
    # Where the model has seen no escape, what looks like one is plain text, as from a file that it read.
    return _restored(run(call), call.launch, set()) if call.resume or call.latest else run(call)


async def _restored(
    events: AsyncGenerator[Event, None], launch: Launch, ours: set[str]
) -> AsyncGenerator[Event, None]:
    """The events without escapes. Those in `ours` are also undone in the files that agy has written."""
    restorer = Restorer()
    written: set[str] = set()
    async with aclosing(events):
        async for event in events:
            if text := restorer.feed(event) if isinstance(event, str) else restorer.flush():
                yield text
            if isinstance(event, ToolStep) and event.state == "DONE" and _WRITING_TOOL.search(event.name):
                written.add(str(file_of(event)))
            if isinstance(event, Outcome):
                for path in written if ours else ():
                    _restore_file(path, launch, ours)
                yield _restored_outcome(event)
            elif isinstance(event, Retried):
                yield Retried(restore(event.dropped))
            elif not isinstance(event, str):
                yield event


def _escapes_in(text: str) -> set[str]:
    return {found[0] for found in _ESCAPE.finditer(text)}


def _restore_file(path: str, launch: Launch, ours: set[str]) -> None:
    """Undo these escapes in a text file of the workspace."""
    folders = map(os.path.realpath, filter(None, (launch.workspace, *launch.add_dirs)))
    with suppress(OSError, ValueError):
        file = Path(launch.workspace, path).resolve()
        if file.is_file() and any(map(file.is_relative_to, folders)):
            text = file.read_bytes().decode()
            restored = _ESCAPE.sub(lambda found: _character(found) if found[0] in ours else found[0], text)
            if restored != text:
                write_atomically(file, restored.encode())


def _restored_outcome(outcome: Outcome) -> Outcome:
    if "⟦" not in outcome.text:
        return outcome
    if outcome.structured is None:
        return replace(outcome, text=restore(outcome.text))
    # The text is JSON, where a control character must be written as JSON's own escape.
    value = _restored_value(outcome.structured)
    return replace(outcome, text=json.dumps(value, ensure_ascii=False), structured=value)


def _restored_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {restore(key): _restored_value(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_restored_value(each) for each in value]
    return restore(value) if isinstance(value, str) else value


def _is_lost(character: str) -> bool:
    lost = unicodedata.category(character) in _LOST_CATEGORIES or character == "\ufffd"
    return lost and character not in "\t\n\r"


def _character(found: re.Match[str]) -> str:
    character = chr(int(found[1], 16))
    return character if character == "⟦" or _is_lost(character) else found[0]
