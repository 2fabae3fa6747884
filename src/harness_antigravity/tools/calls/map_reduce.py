"""Has a model answer from documents of any size: in one request, or in parts whose notes are then joined."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from harness import ErrorCode, HarnessError, RouteError, Usage
from harness_antigravity.agy import invisible, loading
from harness_antigravity.agy.call import Outcome
from harness_antigravity.route.route import AntigravityRoute
from harness_antigravity.tools.calls.context import ToolContext
from harness_antigravity.tools.calls.models import ask_text, text_request
from harness_antigravity.tools.calls.results import Report
from harness_antigravity.tools.calls.wording import count, outcome_report, with_omissions
from harness_antigravity.tools.calls.workers import run_each
from harness_antigravity.tools.material.documents import Document, Material
from harness_antigravity.tools.material.parts import Frames, whole

#: Google's runtime counts so, and it is on the safe side for other models in any language.
_BYTES_PER_TOKEN = 3
#: For a model whose route does not know its window.
_ASSUMED_WINDOW = 32_000
#: Kept free for our own words and the model's: this much, or a quarter of a small window.
_RESERVE_BYTES = 40_000
#: A generous size for a word of notes, so that all the notes fit the one message that joins them.
_BYTES_PER_WORD = 12
_FEWEST_WORDS = 20
_SMALLEST_PART = 2000
_PLAIN = bytes([*b"\t\n\r", *range(32, 127)])
_PART = (
    "These items are part {number} of {total}. Others read the rest, and your notes will be joined with "
    "theirs. Do not give the final answer to the request below. Write down all in this part that bears on "
    "it, with names of files and lines, in at most {words} words.\n\n"
)
_JOIN = (
    "The material was too large for one reader. The items are notes on its parts, in order. "
    "Meet the request below from all of them together, and do not mention the parts.\n\n"
)
_REDACTED = (
    "Where an item says [secret removed], the file has a secret's real value, which was hidden from you.\n\n"
)


class _Capacity(NamedTuple):
    """What one request can hold."""

    window_bytes: int
    #: Whether agy may answer. It takes a long prompt in several calls, and invisible characters as escapes.
    is_agy: bool

    def size(self, text: bytes) -> int:
        return len(self._as_sent(text))

    def calls(self, prompt: bytes) -> int:
        return loading.turns_needed(self._as_sent(prompt)) if self.is_agy else 1

    def _as_sent(self, text: bytes) -> bytes:
        is_escaped = self.is_agy and text.translate(None, _PLAIN)
        return loading.encoded(invisible.escape(loading.decoded(text))) if is_escaped else text


class _Schedule:
    """The parts, and the model calls that they take. Building one is work for a thread."""

    def __init__(self, documents: Sequence[Document], request: str, capacity: _Capacity) -> None:
        window = capacity.window_bytes
        room = window - capacity.size(loading.encoded(request)) - min(_RESERVE_BYTES, window // 4)
        if room < max(window // 8, _SMALLEST_PART):
            message = "the request alone nearly fills the window.\nShorten it, and name long texts as files."
            raise RouteError(ErrorCode.CONTEXT_WINDOW_EXCEEDED, message)
        self.request = request
        self.capacity = capacity
        self._frames = Frames()
        self._parts = self._frames.share_out(documents, room, capacity.size)
        self.parts = len(self._parts)
        #: How long the notes on each part may be.
        self.words = min(room, loading.MESSAGE_BYTES) // _BYTES_PER_WORD // self.parts
        joining = capacity.calls(loading.encoded(_JOIN + request)) if self.parts > 1 else 0
        self.calls = sum(capacity.calls(self._framed(index)) for index in range(self.parts)) + joining

    def prompt(self, index: int) -> str:
        """One part's prompt. It is made anew each time, so that only the prompts in use take memory."""
        return loading.decoded(self._framed(index))

    def _framed(self, index: int) -> bytes:
        brief = _PART.format(number=index + 1, total=self.parts, words=self.words) if self.parts > 1 else ""
        return self._frames.enclose(self._parts[index], loading.encoded(brief + self.request))


async def map_reduce(
    context: ToolContext, material: Material, request: str, heading: str, **facts: Any
) -> Report:
    """The report of a review or a digest. `request` follows the documents, and `heading` opens the text."""
    request = _REDACTED + request if material.replaced else request
    schedule = await asyncio.to_thread(_Schedule, material.documents, request, await _capacity(context))
    allowed = int(context.arguments.get("maxCalls", context.settings["maxCalls"]))
    facts["parts"] = schedule.parts
    need = f"This takes {count(schedule.calls, 'model call')}, and maxCalls is {allowed}."
    if context.arguments["dryRun"]:
        facts |= {"dryRun": True, "modelCalls": schedule.calls, "maxCalls": allowed}
        report = Report(f"{heading}\n\nNothing was sent. {need}", facts)
    elif schedule.words < _FEWEST_WORDS:
        raise HarnessError(
            f"this makes {schedule.parts} parts, and notes on so many would not fit the model's window. "
            "No quota was spent.\nSelect less, or name a model with a larger window."
        )
    elif schedule.calls > allowed:
        raise HarnessError(
            f"{need} No quota was spent.\nSelect less, or call again with `maxCalls: {schedule.calls}`."
        )
    else:
        context.progress(heading)
        outcome = await _answer(context, schedule, allowed)
        by = f" to {outcome.model}" if outcome.model else ""
        report = outcome_report(
            outcome, f"{heading} ({count(outcome.model_calls, 'model call')}{by})", **facts
        )
    return await asyncio.to_thread(with_omissions, report, material)


async def _capacity(context: ToolContext) -> _Capacity:
    """What every model that may answer can take."""
    host, name = context.host, text_request(context).model
    windows, is_agy = [], False
    for member in host.expand(name):
        route, model = host.resolve(member)
        is_agy |= isinstance(route, AntigravityRoute)
        if not route.describe(model).window:
            # Some routes learn their windows only from the provider's list of models.
            with suppress(RouteError), host.using(route):
                await route.models()
        if not (window := route.describe(model).window):
            shown = member.rstrip("/")
            context.note(f"The window of {shown} is not known, so {_ASSUMED_WINDOW:,} tokens were assumed.")
        windows.append(window or _ASSUMED_WINDOW)
    return _Capacity(min(windows) * _BYTES_PER_TOKEN, is_agy)


async def _answer(context: ToolContext, schedule: _Schedule, allowed: int) -> Outcome:
    if schedule.parts == 1:
        return await ask_text(context, text_request(context, schedule.prompt(0)))
    deadline = time.monotonic() + context.timeout_ms() / 1000

    async def ask(prompt: str, label: str) -> Outcome:
        left = max(round((deadline - time.monotonic()) * 1000), 1)
        return await ask_text(context, replace(text_request(context, prompt), timeout_ms=left), label)

    async def read(number: int) -> Outcome:
        return await ask(schedule.prompt(number), f"part {number + 1} of {schedule.parts}: ")

    done = await run_each(read, schedule.parts, int(context.settings["concurrency"]), stop_on_error=True)
    outcomes = list(done.values())
    notes = {f"Notes on part {number + 1} of {schedule.parts}": each.text for number, each in done.items()}
    framed = whole([Document(name, text.encode(errors="replace")) for name, text in notes.items()])
    joining = framed + _JOIN + schedule.request
    error = next((each.error for each in outcomes if each.error), None)
    error = error or _why_not_join(loading.encoded(joining), schedule.capacity, allowed - _calls(outcomes))
    if not error:
        outcomes.append(await ask(joining, "joining the parts: "))
        error = outcomes[-1].error
    # The notes have cost quota, so a failure still hands them over.
    all_notes = "\n\n".join(f"## {name}\n{text}" for name, text in notes.items() if text)
    return Outcome(
        all_notes if error else outcomes[-1].text,
        error,
        usage=sum((each.usage for each in outcomes), Usage()),
        model=", ".join(dict.fromkeys(each.model for each in outcomes if each.model)),
        model_calls=_calls(outcomes),
    )


def _why_not_join(prompt: bytes, capacity: _Capacity, calls_left: int) -> RouteError | None:
    if capacity.size(prompt) > capacity.window_bytes:
        limit = "the model's window"
    elif capacity.calls(prompt) > calls_left:
        limit = "maxCalls"
    else:
        return None
    message = f"the notes came out so long that joining them would pass {limit}.\nThey follow, whole."
    return RouteError(ErrorCode.CONTEXT_WINDOW_EXCEEDED, message)


def _calls(outcomes: list[Outcome]) -> int:
    return sum(outcome.model_calls for outcome in outcomes)
