"""What `ask` and `chat` read from the user: files, schemas and piped input."""

import json
import os
import re
import sys
import threading
from collections.abc import Iterable
from itertools import groupby
from typing import Any, BinaryIO

from harness import Attachment, Block, HarnessError, Message, Text, decode_text

#: Some eight million tokens: several times the largest context window.
MAX_INPUT_BYTES = 32 * 1024 * 1024
#: How each kind of attachment begins. A name can lie, and piped input has none.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-\d",
}

#: One piece of a user's message.
Part = str | Attachment


def user_message(parts: Iterable[Part]) -> Message:
    """The parts in order, with a blank line between texts."""
    blocks: list[Block] = []
    for is_text, group in groupby(filter(None, parts), lambda part: isinstance(part, str)):
        if is_text:
            blocks.append(Text("\n\n".join(map(str, group))))
        else:
            blocks += (part for part in group if isinstance(part, Attachment))
    return Message("user", tuple(blocks))


def piped_input() -> Part:
    """All of stdin, unless it is a terminal."""
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    # A caller that leaves stdin open would otherwise see a hang with no cause.
    note = "waiting for stdin to end; to send none, add </dev/null"
    waiting = threading.Timer(3, print, [note], {"file": sys.stderr})
    waiting.start()
    try:
        data = _read(sys.stdin.buffer, "stdin")
    finally:
        waiting.cancel()
    return _attachment(data, "") or _text(data, "stdin")


def file_input(name: str) -> Part:
    """An image or a PDF as an attachment, and any other file as text under its name."""
    data = _read_file(name)
    if attachment := _attachment(data, os.path.basename(name)):
        return attachment
    text = _text(data, name)
    # The file's own text cannot close a fence that is longer than any in it.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("```+", text))])
    ending = "" if text.endswith("\n") else "\n"
    return f"File {json.dumps(name, ensure_ascii=False)}:\n{fence}\n{text}{ending}{fence}"


def schema_file(name: str) -> dict[str, Any]:
    """The JSON object in a file."""
    try:
        schema = json.loads(_text(_read_file(name), name))
    except json.JSONDecodeError as error:
        raise HarnessError(
            f"{name}:{error.lineno}:{error.colno}: the schema is not JSON: {error.msg}"
        ) from None
    except RecursionError:
        raise HarnessError(f"{name}: the schema is nested too deeply") from None
    if not isinstance(schema, dict):
        raise HarnessError(f'{name}: a schema is a JSON object, such as {{"type": "object"}}')
    return schema


def _read_file(name: str) -> bytes:
    try:
        with open(os.path.expanduser(name), "rb") as file:
            return _read(file, name)
    except OSError as error:
        raise HarnessError(f"cannot read {name}: {error.strerror}") from None


def _read(source: BinaryIO, name: str) -> bytes:
    data = source.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise HarnessError(f"{name} is over the limit of {MAX_INPUT_BYTES >> 20} MiB. Send a part of it.")
    return data


def _attachment(data: bytes, name: str) -> Attachment | None:
    media_type = next((kind for kind, start in _SIGNATURES.items() if re.match(start, data)), None)
    return Attachment.of(data, media_type, name) if media_type else None


def _text(data: bytes, name: str) -> str:
    try:
        return decode_text(data)
    except UnicodeDecodeError as error:
        raise HarnessError(
            f"{name} is not Unicode text (see byte {error.start}). If it is text, save it as UTF-8. "
            "Else it must be a PNG, JPEG, GIF or WebP image, or a PDF."
        ) from None
