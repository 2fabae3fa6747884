"""The `config` commands as whole processes, and how soon a running host takes up a saved patch."""

import asyncio
import itertools
import statistics
import time

import pytest

import harness
from measure import Figure, milliseconds, side_by_side, timed_command
from support.user import BIN, User

SIZES = (100, 1000)


def patch(rows):
    """That many commented rows of the Antigravity plugin, which the schema must validate."""
    row = (
        "  # route {0}\n  - id: row-{0}\n    name: dsh-llm-antigravity\n    config: {{provider: route-{0}}}\n"
    )
    return "- insert:\n" + "".join(map(row.format, range(rows)))


def repairs(scratch):
    """`config fix` beside `config check` on second inserts, and on ten times as many."""

    def command(count, action):
        user = User(scratch / f"{action}-{count}")
        user.write("profiles/default/cordis.patch.yml", patch(count))

        def run():
            user.write("cordis.patch.yml", patch(count))
            return milliseconds(lambda: user.run("config", action, status=int(action == "check")))

        return run

    contenders = command(1000, "check"), command(1000, "fix"), command(10_000, "fix")
    check, fix, tenfold = side_by_side(*contenders, rounds=3)
    yield Figure("`config fix` on 1,000 duplicates", fix, "ms", check, "`config check`", at_most=3)
    yield Figure("`config fix` on 10,000 duplicates", tenfold, "ms", fix, "on 1,000", at_most=12)


def run(scratch):
    yield from repairs(scratch)
    users = [User(scratch / str(rows)) for rows in SIZES]
    for user, rows in zip(users, SIZES, strict=True):
        user.write("profiles/default/cordis.patch.yml", patch(rows))
    values = itertools.count(1000)

    def command(user, *words):
        def run():
            argv = [BIN / "harness", "config", *(word.format(next(values)) for word in words)]
            return timed_command(argv, env=user.env)()

        return run

    for words in (["check"], ["explain", "row-7.provider"], ["set", "row-7.timeoutMs", "{}"], ["fix"]):
        small, large = side_by_side(*(command(user, *words) for user in users), rounds=5)
        what = f"`config {words[0]}` on {SIZES[1]:,} rows"
        yield Figure(what, large, "ms", small, f"on {SIZES[0]}", at_most=12)

    for user, rows in zip(users, SIZES, strict=True):
        with pytest.MonkeyPatch.context() as monkeypatch:
            user.take_over(monkeypatch)
            delay = asyncio.run(reload_delay(user))
        yield Figure(f"a saved patch applies, {rows:,} rows", delay, "ms", at_most=1000)


async def reload_delay(user):
    delays, changed = [], asyncio.Event()
    async with harness.open_host(long_lived=True) as host:
        assert host.routes
        host.on_change.append(changed.set)
        for number in range(1, 8):
            await asyncio.sleep(0.3 + number / 50)  # so that saves fall all over the polling period
            changed.clear()
            saved = time.perf_counter()
            user.configure(timeoutMs=number)
            await changed.wait()
            delays.append((time.perf_counter() - saved) * 1000)
    return statistics.median(delays)
