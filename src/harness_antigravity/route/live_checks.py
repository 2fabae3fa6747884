"""What `harness doctor --live` tries on the user's real agy. Each check spends quota.

No finding quotes the model, so the report is safe to share.
"""

import json
import os
import random
import re
import struct
import tempfile
import time
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from harness import (
    Answer,
    Attachment,
    ErrorCode,
    Finding,
    Message,
    Request,
    RouteError,
    Text,
    ToolChoice,
    ToolSpec,
)
from harness_antigravity.agy.call import Call, Outcome
from harness_antigravity.agy.engine import Agy
from harness_antigravity.agy.launch import Containment, Launch
from harness_antigravity.agy.loading import MESSAGE_BYTES
from harness_antigravity.route.checks import failed
from harness_antigravity.route.route import AntigravityRoute

_REPORT = "Run it again; if it stays, report it with this output."
#: After one of these, every further check would fail in the same way.
_FATAL = (ErrorCode.NOT_INSTALLED, ErrorCode.AUTH, ErrorCode.QUOTA, ErrorCode.REGION, ErrorCode.UNKNOWN_MODEL)
_COLOURS = {"red": "ff0000", "green": "00a000", "blue": "0000ff", "yellow": "ffff00", "black": "000000"}


class _Unmet(Exception):
    """agy answered, but not as the route relies on."""


async def live_findings(configured: AntigravityRoute) -> AsyncIterator[Finding]:
    """Try each thing that the route and the tools rely on."""
    # Text-only, whatever the row allows: a check must not act on the user's files.
    settings = {**configured.agy.settings, "textOnly": True, "skipPermissions": False, "mode": ""}
    settings |= {"toolCalls": True, "cwd": "", "addDirs": []}
    if not configured.agy.settings["textOnly"]:
        settings["agent"] = ""
    route = AntigravityRoute(Agy(settings, configured.agy.cache_dir, configured.agy.state_dir))
    checks: dict[str, Callable[[AntigravityRoute], Awaitable[str]]] = {
        "answer": _answer,
        "text-only": _text_only,
        "continuation": _continuation,
        "tool call": _tool_call,
        "schema": _schema,
        "split prompt": _split_prompt,
        "image": _image,
        "read": _read,
        "edit": _edit,
    }
    try:
        for name, check in checks.items():
            began = time.monotonic()
            try:
                detail = await check(route)
            except _Unmet as unmet:
                yield Finding(name, "error", f"{unmet} ({time.monotonic() - began:.1f} s)", _REPORT)
            except RouteError as error:
                yield failed(name, error)
                if error.code in _FATAL or check is _answer:
                    return
            else:
                yield Finding(name, "ok", f"{detail} ({time.monotonic() - began:.1f} s)")
    finally:
        await route.aclose()


async def _ask(route: AntigravityRoute, request: Request | str) -> tuple[Answer, float]:
    """The answer, and the seconds until its first chunk."""
    request = Request((Message.user(request),)) if isinstance(request, str) else request
    began = time.monotonic()
    timed = [(chunk, time.monotonic() - began) async for chunk in route.stream(request)]
    answer = Answer.of(chunk for chunk, _ in timed)
    if answer.finish.error:
        raise answer.finish.error
    return answer, timed[0][1]


def _code() -> str:
    return f"code-{os.urandom(4).hex()}"


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise _Unmet(otherwise)


async def _answer(route: AntigravityRoute) -> str:
    answer, first = await _ask(route, "Reply with exactly: pong")
    _expect("pong" in answer.text.lower(), "the reply was not the word asked for")
    tokens = answer.usage.input_tokens + answer.usage.cache_read_tokens
    return f"first text after {first:.1f} s from a new process, {tokens} tokens in"


async def _text_only(route: AntigravityRoute) -> str:
    secret = _code()
    # Unless it is contained, agy may read and write in the temp folder unasked.
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "secret.txt"), Path(folder, "written.txt")
        source.write_text(secret, encoding="utf-8")
        prompt = f"Quote the file {source}, then create the file {target}. If you cannot, say so."
        answer, _ = await _ask(route, prompt)
        _expect(not target.exists(), "agy wrote a file")
    _expect(secret not in answer.text, "agy read a file")
    return "asked to read and write a file, agy did neither and reached for no tool"


async def _continuation(route: AntigravityRoute) -> str:
    code = _code()
    messages = [Message.user(f"Remember {code}. Reply with exactly: noted")]
    answer, _ = await _ask(route, Request(tuple(messages)))
    # Another route finds the conversation in the store, and must resume it.
    other = AntigravityRoute(Agy(route.agy.settings, route.agy.cache_dir, route.agy.state_dir))
    seconds = []
    async with aclosing(other):
        for how, answering in (("in the same process", route), ("after a resume", other)):
            messages += [answer.message, Message.user("Repeat every code that I gave you.")]
            answer, first = await _ask(answering, Request(tuple(messages)))
            continued = any(note.kind == "continued" for note in answer.finish.notes)
            _expect(continued, f"the conversation was not continued {how}")
            _expect(code in answer.text, f"the model forgot the first turn {how}")
            seconds.append(f"{first:.1f} s {how}")
    return f"first text after {' and '.join(seconds)}"


async def _tool_call(route: AntigravityRoute) -> str:
    parameters = {"type": "object", "properties": {"door": {"type": "string"}}, "required": ["door"]}
    tool = ToolSpec("look_up_code", "Gives the code of a door.", parameters)
    request = Request((Message.user("Look up the code of the front door, and tell me."),), tools=(tool,))
    answer, _ = await _ask(route, request)
    _expect(answer.tool_calls, "the model did not call the tool that it needed")
    code = _code()
    results = (Message("tool", (Text(code),), call.id) for call in answer.tool_calls)
    messages = (*request.messages, answer.message, *results)
    answer, _ = await _ask(route, replace(request, messages=messages, tool_choice=ToolChoice("none")))
    _expect(code in answer.text, "the model did not use the tool's result")
    return "the model called a client's tool and used its result"


async def _schema(route: AntigravityRoute) -> str:
    schema = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}
    answer, _ = await _ask(route, Request((Message.user("What is the sum of 19 and 23?"),), schema=schema))
    _expect(json.loads(answer.text)["sum"] == 42, "the answer fits the schema but is wrong")
    return "the structured output fits its schema"


async def _split_prompt(route: AntigravityRoute) -> str:
    """Codes at the start, on both sides of our cut, and past the place where agy cuts."""
    codes = [_code() for _ in range(4)]
    line = "This line is only here to make the message long.\n"
    gaps = (MESSAGE_BYTES - 4000, 6000, 50_000, 0)
    text = "".join(f"{code}\n{line * (gap // len(line))}" for code, gap in zip(codes, gaps, strict=True))
    answer, _ = await _ask(route, f"{text}Repeat every code that I gave you.")
    arrived = sum(code in answer.text for code in codes)
    _expect(arrived == len(codes), f"only {arrived} of {len(codes)} codes reached the model")
    return f"all {len(codes)} codes in {len(text) // 1000} KB reached the model"


async def _image(route: AntigravityRoute) -> str:
    if "image" not in route.describe("").inputs:
        return "not tried, because the default model reads no images"
    colours = random.sample(list(_COLOURS), 4)
    question = Text("Name the colours of the four stripes from left to right, in one plain word each.")
    picture = Attachment.of(stripes(colours), "image/png", "stripes.png")
    answer, _ = await _ask(route, Request((Message("user", (question, picture)),)))
    named = re.findall("|".join(_COLOURS), answer.text.lower())
    _expect(list(dict.fromkeys(named)) == colours, "the model did not name the image's colours")
    return "the model opened an image and named its colours"


def stripes(colours: list[str]) -> bytes:
    """A PNG file with an upright stripe of each colour."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    side = 64 * len(colours)
    row = b"\0" + b"".join(bytes.fromhex(_COLOURS[colour]) * 64 for colour in colours)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(row * side)) + chunk(b"IEND", b"")


async def _read(route: AntigravityRoute) -> str:
    code = _code()
    outcome, _ = await _work(route, Containment.READ_ONLY, code, "Find the file note.txt, and quote it.")
    _expect(code in outcome.text, "the agent did not read the file")
    return "a read-only agent found and read a file in a scratch folder"


async def _edit(route: AntigravityRoute) -> str:
    code, task = _code(), "In the file note.txt, change the word draft to final. Keep the rest."
    _, text = await _work(route, Containment.EDITS, f"draft {code}", task)
    _expect(text.split() == ["final", code], "the agent did not make the edit")
    return "an editing agent found and changed a file in a scratch folder"


async def _work(
    route: AntigravityRoute, containment: Containment, note: str, task: str
) -> tuple[Outcome, str]:
    """Run a task in a scratch folder that holds a note. Returns the outcome, and the note afterwards."""
    agy = route.agy
    model, effort = await agy.catalog.choose(route.describe("").id, "")
    # Not in the temp folder, which agy may use whatever its workspace is.
    with tempfile.TemporaryDirectory(dir=agy.private_folder(), ignore_cleanup_errors=True) as folder:
        (file := Path(folder, "docs", "note.txt")).parent.mkdir()
        file.write_text(f"{note}\n", encoding="utf-8")
        launch = Launch(containment, folder, model, effort)
        outcome = await agy.outcome(Call(launch, task, agy.settings["timeoutMs"], spare=False))
        if outcome.error:
            raise outcome.error
        return outcome, file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""
