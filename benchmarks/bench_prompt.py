"""Large prompts, answers to a schema, and a model that runs on, through the Python API."""

import asyncio
import statistics
import time
from dataclasses import replace

import pytest

from measure import Figure
from support.agy import inline
from support.antigravity import READ, asking, hosting
from support.user import User

LINE = "Some prose, 一些中文, and an emoji 🙂 on a line.\n"
ITEM = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
SCHEMA = {"type": "object", "properties": {"items": {"type": "array", "items": ITEM}}}


def run(scratch):
    user = User(scratch)
    user.write("state/antigravity-terms-mentioned", "")
    user.agy.configure(record_messages=False)
    with pytest.MonkeyPatch.context() as monkeypatch:
        user.take_over(monkeypatch)
        yield from asyncio.run(measure())


def loading(kilobytes):
    return asking(LINE * (kilobytes * 1000 // len(LINE.encode())), model="gemini-3.8-flash-high")


def structured(items):
    answer = {"items": [{"name": f"item {number}"} for number in range(items)]}
    return replace(asking(inline({"structured": answer})), schema=SCHEMA)


def running_on(step):
    return asking(inline({"call": "read", "args": {"path": "a.txt"}}, step), tools=(READ,))


async def measure():
    async with hosting(long_lived=True) as host:

        async def timed(request):
            times = []
            for _ in range(8):
                await asyncio.sleep(0.2)  # for the spare, so that the simulator's start is not measured
                began = time.perf_counter()
                await host.ask(request)
                times.append((time.perf_counter() - began) * 1000)
            return statistics.median(times[1:])

        pairs = (
            ("a prompt of 600 KB, loaded in parts", loading(600), "60 KB", loading(60)),
            ("a validated answer of 2,000 objects", structured(2000), "200", structured(200)),
        )
        figures = [
            Figure(f"{what}, instant agy", await timed(large), "ms", await timed(small), tenth, at_most=12)
            for what, large, tenth, small in pairs
        ]
        for how, step in (("inventing results", {"run_on": 60}), ("in silence", {"sleep": 60})):
            what = f"A tool call reaches the client while the model runs on for a minute, {how}"
            figures.append(Figure(what, await timed(running_on(step)), "ms", at_most=1000))
        return figures
