"""Stop sequences: one result, however a route cuts its text into deltas."""

import itertools

import pytest

from harness import (
    Answer,
    BlockWriter,
    ErrorCode,
    Finish,
    Note,
    Reasoning,
    RouteError,
    Text,
    TextDelta,
    ToolCall,
    Usage,
)
from harness.llm.stop import StopCutter, until_stop


def texts(alphabet, longest):
    for length in range(1, longest + 1):
        yield from map("".join, itertools.product(alphabet, repeat=length))


def chunkings(text):
    for cuts in itertools.product(("", "|"), repeat=len(text) - 1):
        yield "".join(map("".join, zip(("", *cuts), text, strict=True))).split("|")


def written(pieces):
    blocks = BlockWriter()
    return [*(chunk for piece in pieces for chunk in blocks.text(piece)), *blocks.close()]


def cut(chunks, stops):
    cutter = StopCutter(stops)
    return [passed for chunk in chunks for passed in cutter.feed(chunk)]


def test_every_short_text_is_cut_at_one_place_under_every_chunking():
    """Exhaustive, since random examples seldom put one stop inside another."""
    streams = [(text, written(pieces)) for text in texts("ab", 4) for pieces in chunkings(text)]
    for stops in itertools.combinations(texts("ab", 3), 2):
        for text, chunks in streams:
            found = [(text.find(stop), len(stop), stop) for stop in stops if stop in text]
            end, _, matched = min(found, default=(None, 0, ""))
            passed = cut([*chunks, Finish("stop")], stops)
            answer = Answer.of(passed)
            streamed = "".join(chunk.text for chunk in passed if isinstance(chunk, TextDelta))
            assert (streamed, answer.text, answer.finish.stop_sequence) == (text[:end], text[:end], matched)


@pytest.mark.parametrize(
    ("text", "kept", "stop"), [("a\nUser:b", "a", "\nUser:"), ("a\nUser", "a\n", "User")]
)
def test_a_stop_inside_another_waits_for_the_outer_one(text, kept, stop):
    for pieces in chunkings(text):
        answer = Answer.of(cut([*written(pieces), Finish("stop")], ["\nUser:", "User"]))
        assert (answer.text, answer.finish.stop_sequence) == (kept, stop)


def test_usage_between_two_deltas_hides_no_stop():
    start, first, *rest = written(["one E", "ND two"])
    assert Answer.of(cut([start, first, Usage(1), *rest, Finish("stop")], ["END"])).text == "one "


def test_reasoning_passes_whole_and_the_finish_keeps_what_the_route_said():
    blocks = BlockWriter()
    chunks = [
        *blocks.reasoning("say END", "signed"),
        *blocks.text("one END two"),
        *blocks.tool_call(ToolCall("1", "f", "{}")),
        Usage(3, 4),
        Finish("tool-calls", model="m", notes=(Note("cold"),)),
    ]
    answer = Answer.of(cut(chunks, ["END"]))
    assert answer.message.content == (Reasoning("say END", "signed"), Text("one "))
    finish = answer.finish
    assert (answer.usage, finish.kind, finish.model, finish.notes) == (
        Usage(3, 4),
        "stop",
        "m",
        (Note("cold"),),
    )


@pytest.mark.anyio
@pytest.mark.parametrize("text", ["one END and", "one END"])
async def test_a_failure_after_the_stop_is_no_failure(text):
    async def route():
        for chunk in BlockWriter().text(text):
            yield chunk
        raise RouteError(ErrorCode.SERVER, "gone")

    answer = Answer.of([chunk async for chunk in until_stop(route(), ["END", " END."])])
    assert (answer.text, answer.finish.kind, answer.finish.stop_sequence) == ("one ", "stop", "END")
