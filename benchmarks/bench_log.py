"""What aliases and the call log add to a call, and how fast a full log answers."""

import asyncio
import json
import random
import subprocess
import sys
import time
from contextlib import closing

import harness
from harness.builtins.log.record import STARTS, Record
from harness.builtins.log.store import CallStore
from measure import Figure, side_by_side, timed_command
from support.scripted_route import Scripted
from support.user import BIN, User

CALLS = 3000
RECORDS = 1_000_000


def run(scratch):
    user = User(scratch)
    scripted = Scripted(user)
    aliases = {"smart": ["scripted/small", "scripted/org/large"], "claude-*": "smart"}
    scripted.configure({"id": "aliases", "config": {"models": aliases}}, journal="")
    off = user.write(
        "off.yml", json.dumps([{"id": row, "disabled": True} for row in ("aliases", "call-log")])
    )

    def calls(*words):
        command = [sys.executable, __file__, *words]
        env = user.env | {"PYTHONPATH": f"{user.env['PYTHONPATH']}:{':'.join(sys.path)}"}
        return lambda: float(subprocess.check_output(command, env=env))

    both, neither = side_by_side(calls("claude-haiku"), calls("scripted/small", off), rounds=3)
    yield Figure("aliases and the log add to a call, writing included", both - neither, "ms", at_most=0.3)

    fill(user.config / "state/plugins/harness-call-log")
    for words in (
        "logs",
        "logs --json -n 1000 --failed",
        "logs --model never-called",
        "logs --caller never-calls --since 30d",
        "usage",
        "usage --by model --json",
    ):
        (ours,) = side_by_side(timed_command([BIN / "harness", *words.split()], env=user.env), rounds=3)
        yield Figure(f"`harness {words}` over a million records", ours, "ms", at_most=500)


def fill(folder):
    """Ninety days of calls, from six callers to eight models."""
    choose = random.Random(1).choice
    callers = ["ask", "chat", "dsh", "gateway:codex", "gateway:claude-code", "mcp:ask-antigravity"]
    models = [f"gemini-3.{number}-flash-high" for number in range(8)]
    outcomes = ["stop"] * 40 + ["tool-calls"] * 59 + ["QUOTA"]
    first, step = time.time() - 89 * 86400, 89 * 86400 / RECORDS

    def record(number):
        model, start = choose(models), choose(STARTS)
        who = f"{number:016x}", "default", choose(callers), "smart", "antigravity-local", model
        reason = "the system prompt changed" if start == "replayed" else ""
        counts = 1200, 48_000, 300, 100, 900, 2500
        return Record(first + number * step, *who, choose(outcomes), *counts, start, reason, "")

    with closing(CallStore(folder, 90)) as store:
        for start in range(0, RECORDS, 50_000):
            store.add([*map(record, range(start, start + 50_000))])


async def cpu_ms_per_call(model, *patches):
    """The time of all threads, so that the writer's share counts."""
    request = harness.Request((harness.Message.user("hello"),), model=model)
    async with harness.open_host(patches=patches) as host:
        await host.ask(request)
        start = time.process_time()
        for _ in range(CALLS):
            await host.ask(request)
    return (time.process_time() - start) * 1000 / CALLS


if __name__ == "__main__":
    print(asyncio.run(cpu_ms_per_call(*sys.argv[1:])))
