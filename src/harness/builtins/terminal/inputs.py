"""What `ask` and `chat` take from the user: options, files and piped text."""

import argparse
import json
import os
import re
import sys
import threading
from typing import Any, BinaryIO

from harness.errors import HarnessError
from harness.files import decode_text

#: Some eight million tokens: several times the largest context window.
MAX_INPUT_BYTES = 32 * 1024 * 1024


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", default="", metavar="[ROUTE/]MODEL", help="see `harness models`")
    parser.add_argument("--effort", default="", metavar="LEVEL", help="how hard to reason: low, medium, high")
    parser.add_argument("--system", default="", metavar="TEXT", help="the system prompt")


def piped_text() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    # A caller that leaves stdin open would otherwise see a hang with no cause.
    note = "waiting for stdin to end; to send none, add </dev/null"
    waiting = threading.Timer(3, print, [note], {"file": sys.stderr})
    waiting.start()
    try:
        return _text(sys.stdin.buffer, "stdin")
    finally:
        waiting.cancel()


def quoted_file(name: str) -> str:
    """The file under its name, in a fence that its own text cannot close."""
    text = _file_text(name)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("```+", text))])
    ending = "" if text.endswith("\n") else "\n"
    return f"File {json.dumps(name, ensure_ascii=False)}:\n{fence}\n{text}{ending}{fence}"


def schema_file(name: str) -> dict[str, Any]:
    try:
        schema = json.loads(_file_text(name))
    except json.JSONDecodeError as error:
        raise HarnessError(
            f"{name}:{error.lineno}:{error.colno}: the schema is not JSON: {error.msg}"
        ) from None
    except RecursionError:
        raise HarnessError(f"{name}: the schema is nested too deeply") from None
    if not isinstance(schema, dict):
        raise HarnessError(f'{name}: a schema is a JSON object, such as {{"type": "object"}}')
    return schema


def _file_text(name: str) -> str:
    try:
        with open(os.path.expanduser(name), "rb") as file:
            return _text(file, name)
    except OSError as error:
        raise HarnessError(f"cannot read {name}: {error.strerror}") from None


def _text(source: BinaryIO, name: str) -> str:
    data = source.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise HarnessError(f"{name} is over the limit of {MAX_INPUT_BYTES >> 20} MiB. Send a part of it.")
    try:
        return decode_text(data)
    except UnicodeDecodeError as error:
        raise HarnessError(
            f"{name} is not Unicode text (see byte {error.start}). Only text can be sent; save it as UTF-8."
        ) from None
