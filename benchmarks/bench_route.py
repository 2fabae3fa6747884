"""The Antigravity route beside one agy process per call, which is how the JavaScript plugin drives it.

The peer is the least that such a driver can do: start agy, write the whole history, read the first delta.
"""

import asyncio
import json
import statistics
import subprocess
import time
from dataclasses import replace

import pytest

from harness import TextDelta, ToolSpec
from measure import Figure
from support.agy import inline
from support.antigravity import READ, asking, going_on, hosting, until
from support.user import User

PEER = "one process per call"
TOOLS = (READ, *(ToolSpec(f"tool{n}", "Does a thing to a file. " * 35, READ.parameters) for n in range(22)))
CALL = {"call": "read", "args": {"path": "notes.txt"}}


def run(scratch):
    for number, measure in enumerate((first_token, overhead, tool_loop, throughput)):
        user = User(scratch / str(number))
        with pytest.MonkeyPatch.context() as monkeypatch:
            user.take_over(monkeypatch)
            yield from asyncio.run(measure(user))


class BareAgy:
    """agy with nothing of ours around it."""

    def __init__(self, user):
        argv = [user.agy.command, "--input-format=stream-json", "--output-format=stream-json"]
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def turn(self, text):
        """The milliseconds to the first delta, and to the result."""
        began, first = time.perf_counter(), None
        self.process.stdin.write(json.dumps({"event": "user", "message": {"content": text}}).encode() + b"\n")
        self.process.stdin.flush()
        while not (line := self.process.stdout.readline()).startswith(b'{"event":"result"'):
            assert line, "agy ended early"
            first = first or (b"text_delta" in line and since(began))
        return first, since(began)

    def close(self):
        self.process.communicate()


def since(began):
    return (time.perf_counter() - began) * 1000


async def to_first_token(host, request):
    began = time.perf_counter()
    return min([since(began) async for chunk in host.stream(request) if isinstance(chunk, TextDelta)])


async def first_token(user):
    user.agy.configure(startup=2, first_token=0.5)
    rounds = []
    async with hosting(long_lived=True) as host:
        await host.ask("The first use starts a spare.")
        for number in range(3):
            bare = BareAgy(user)
            cold, _ = await asyncio.to_thread(bare.turn, "A question.")
            bare.close()
            await until(lambda: len(user.agy.events("init")) == len(user.agy.starts))
            new = await to_first_token(host, asking(f"A new conversation, number {number}."))
            answer = await host.ask(request := asking(f"A question, number {number}."))
            rounds.append((cold, new, await to_first_token(host, going_on(request, answer, "And then?"))))
    cold, new, follow_up = map(statistics.median, zip(*rounds, strict=True))
    what = "First token of {} (2 s start, 0.5 s to the first token)"
    return [
        Figure(what.format("a follow-up"), follow_up, "ms", cold, PEER, at_most=0.25),
        Figure(what.format("a new conversation"), new, "ms", cold, PEER, at_most=0.25),
    ]


async def overhead(user):
    """A whole warm turn through the host, less the same turn written straight to an agy."""
    user.agy.configure(record_messages=False)
    user.agy.when("a line of the file", CALL)
    cases = [
        ("a chat", asking("Hello."), "And then?"),
        (
            "a tool loop with 23 tools, 20 steps",
            asking(inline(CALL), tools=TOOLS),
            "a line of the file\n" * 25,
        ),
        (
            "the same with results ten times as long",
            asking(inline(CALL), tools=TOOLS),
            "a line of the file\n" * 250,
        ),
    ]
    figures = []
    for name, opening, text in cases:
        async with hosting() as host:
            ours, bare_turns = [], []
            for _ in range(5):
                bare, request = BareAgy(user), opening
                answer = await host.ask(request)
                bare.turn(opening.messages[0].text)
                for _ in range(20):
                    request, began = going_on(request, answer, text), time.perf_counter()
                    answer = await host.ask(request)
                    ours.append(since(began))
                    bare_turns.append(bare.turn(text)[1])
                bare.close()
            added = statistics.median(ours) - statistics.median(bare_turns)
            figures.append(Figure(f"Our overhead on a warm turn: {name}", added, "ms", at_most=2))
    return figures


async def tool_loop(user):
    user.agy.when("", CALL)

    async def kilobytes(replaying):
        before, request = len(user.agy.messages), asking("Read the notes.", tools=TOOLS)
        async with hosting() as host:
            for step in range(20):
                # With another system prompt each time, no step continues the one before.
                answer = await host.ask(replace(request, system=f"Step {step}." if replaying else ""))
                request = going_on(request, answer, "a line of the file\n" * 25)
        return sum(len(message["text"].encode()) for message in user.agy.messages[before:]) / 1000

    ours = await kilobytes(replaying=False)
    processes = len(user.agy.starts)
    replayed = await kilobytes(replaying=True)
    return [
        Figure("Sent in a 20-step loop with 23 tools", ours, "KB", replayed, PEER, at_most=0.2),
        Figure("agy processes for that loop", processes, "processes", at_most=1),
    ]


async def throughput(user):
    """The deltas come ready-made, so that the simulator is not what is measured."""
    step = {"step_index": 1, "state": "ACTIVE", "step_type": "agent_response", "text_delta": "word 字 "}
    line = json.dumps({"event": "step_update", "step_update": step}) + "\n"
    figures = []
    async with hosting() as host:
        for count in (20_000, 200_000):
            answer = await host.ask(request := asking("Hello.", tools=TOOLS))
            request = going_on(request, answer, inline({"stdout": line, "repeat": count}, "end"))
            began = time.perf_counter()
            text = (await host.ask(request)).text
            rate = count / since(began) * 1000
            assert text.count("字") == count
            figures.append(Figure(f"One stream of {count:,} deltas", rate, "deltas/s", at_least=10_000))
    return figures
