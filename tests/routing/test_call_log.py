import asyncio
import json
import shutil
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing, closing, suppress
from datetime import date, datetime
from pathlib import Path

import httpx2
import pytest

import harness
from support import dsh
from support.gateway import Gateway
from support.mcp_client import Server
from support.user import eventually

pytestmark = pytest.mark.anyio


@pytest.fixture
def store(user):
    return user.config / "state/plugins/harness-call-log/calls.db"


def logs(user, *options):
    return json.loads(user.run("logs", "--json", *options).stdout)


def stored(store, query="SELECT count(*) FROM calls"):
    with closing(sqlite3.connect(f"file:{store}?mode=rw", uri=True)) as database:
        return database.execute(query).fetchone()[0]


def test_a_record_says_who_asked_who_answered_and_how_but_not_what(user, puppets, store):
    puppets.mount("one", "two", aliases={"models": {"smart": ["one/a", "two/b"]}})
    puppets.set("one", steps=[["fail", "SERVER"]])
    puppets.set("two", steps=["SECRET answer"], notes=[["replayed", "the system prompt changed"]])
    user.run("ask", "-m", "smart", "-s", "SECRET system", "SECRET prompt")
    (record,) = logs(user)
    assert datetime.fromisoformat(record.pop("time")).tzinfo
    assert record.pop("id") == puppets.requests[0]["id"]
    assert 0 <= record.pop("firstTokenMs") <= record.pop("durationMs")
    assert record == {
        "profile": "default",
        "caller": "ask",
        "requested": "smart",
        "route": "two",
        "model": "b",
        "inputTokens": 10,
        "cacheReadTokens": 5,
        "outputTokens": 3,
        "reasoningTokens": 1,
        "outcome": "stop",
        "start": "replayed",
        "reason": "the system prompt changed",
        "notes": "fallback: one/a: SERVER",
    }
    assert "replayed: the system prompt changed; fallback" in user.run("logs").stdout
    assert not any(b"SECRET" in file.read_bytes() for file in store.parent.iterdir())
    assert [path.stat().st_mode & 0o077 for path in (store, store.parent)] == [0, 0]


async def test_a_call_that_is_refused_cancelled_or_left_has_one_record(user, puppets, call):
    await call("nowhere/x")
    puppets.set("one", steps=["half", ["hang"]])
    async with harness.open_host() as host:
        async with aclosing(host.stream("hi")) as chunks:
            await anext(chunks)
        task = asyncio.create_task(host.ask("hi"))
        while len(puppets.asked) < 2:
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
    found = [(record["outcome"], record["route"]) for record in logs(user)]
    assert found == [("UNKNOWN_MODEL", ""), ("cancelled", "one"), ("cancelled", "one")]


async def test_filters_choose_calls_and_usage_sums_them(user, puppets, call):
    for start in ("cold", "continued", "continued", "new"):
        puppets.set("one", notes=[[start]])
        await call("one/a[1m]", caller="gateway:codex")
    puppets.set("two", steps=[["fail", "AUTH"]])
    await call("two/org/b", caller="odd\x1b[2J\ud83d\n")
    counts = {"--failed": 1, "--model a[1m]": 4, "-m two/org/*": 1, "--caller gateway -n 3": 3}
    counts |= {"--start cold --route one --since 1h": 1, "--since 2999-01-01": 0}
    assert {options: len(logs(user, *options.split())) for options in counts} == counts
    first, second = json.loads(user.run("usage", "--json").stdout)
    assert (first["day"], first["model"], first["caller"]) == (
        str(date.today()),
        "one/a[1m]",
        "gateway:codex",
    )
    assert (first["calls"], first["inputTokens"], first["warmShare"]) == (4, 40, 0.75)
    assert (second["failed"], second["warmShare"]) == (1, None)
    table = user.run("usage", "--by", "caller").stdout
    assert table.splitlines()[-1].split() == ["total", "5", "1", "40", "20", "12", "75%"]
    assert "odd\\x1b[2J?\\n" in table


def test_a_conversation_that_is_resumed_in_a_new_agy_is_not_counted_as_warm(user):
    user.run("ask", "a")
    user.run("ask", "-c", "b")
    (group,) = json.loads(user.run("usage", "--json").stdout)
    assert (group["coldCalls"], group["continuedCalls"], group["warmShare"]) == (1, 1, 0)


async def test_follow_prints_each_call_once(user, puppets, call):
    await call(caller="before")
    with user.start("logs", "--follow", "--json") as process:
        callers = [json.loads(process.stdout.readline())["caller"]]
        for caller in ("second", "third"):
            await call(caller=caller)
            callers.append(json.loads(process.stdout.readline())["caller"])
        process.terminate()
    assert callers == ["before", "second", "third"]


def test_an_empty_log_is_not_made_by_reading_it(user, store):
    assert (logs(user), user.run("usage").stdout, store.exists()) == ([], "", False)


async def test_old_records_are_deleted(puppets, call, store, monkeypatch):
    for days in (92, 88):
        with monkeypatch.context() as patch:
            then = time.time() - days * 86400
            patch.setattr(time, "time", lambda then=then: then)
            await call()
    await call()
    assert (stored(store), stored(store, "SELECT sum(calls) FROM totals")) == (2, 2)


async def test_one_profiles_retention_deletes_no_record_of_another(user, puppets, call, store):
    await call()
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE calls SET profile = 'archive', time = time - 400 * 86400")
    await call()
    assert [record["profile"] for record in logs(user)] == ["archive", "default"]


async def test_a_record_from_a_wrong_clock_does_not_keep_later_ones_for_ever(
    call, puppets, store, monkeypatch
):
    monkeypatch.setattr("harness.builtins.log.store._PRUNED_AT_ONCE", 1)
    now = time.time()
    for days in (400, 0, 0, 0, 0, 100, 100, 100, 100):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86400)
        await call()
    assert stored(store) == 5


@pytest.mark.parametrize(
    ("writer", "reader"), [("WEST+11", "EAST-13"), ("EAST-13", "WEST+11"), ("IST-5:30", "IST-5:30")]
)
def test_usage_and_logs_agree_on_the_day_in_any_time_zone(user, puppets, writer, reader):
    clock = "import os, time\nif 'NOW' in os.environ:\n    time.time = lambda: float(os.environ['NOW'])\n"
    user.write(Path(user.env["PYTHONPATH"], "sitecustomize.py"), clock)
    midnight_in_india = time.time() // 86400 * 86400 - 5.5 * 3600
    for seconds in (-0.4, 0.4):
        user.run("ask", "hi", env={"TZ": writer, "NOW": str(midnight_in_india + seconds)})
    user.env["TZ"] = reader
    days = Counter(record["time"][:10] for record in logs(user))
    for since in days:
        found = json.loads(user.run("usage", "--json", "--since", since).stdout)
        assert {it["day"]: it["calls"] for it in found} == {day: days[day] for day in days if day >= since}
    assert days.total() == 2


async def test_a_locked_store_holds_up_no_call_and_loses_no_record(user, puppets, call, store):
    await call(caller="before")
    with closing(sqlite3.connect(store, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        done = user.run("ask", "hi")
        assert (done.stdout, done.stderr, stored(store)) == ("one:\n", "", 1)
    assert [record["caller"] for record in logs(user)] == ["before", "ask"]
    assert len(logs(user)) == 2


async def test_a_stalled_disk_holds_up_no_call(puppets, monkeypatch, store):
    connect, released = sqlite3.connect, threading.Event()
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: released.wait() and connect(*a, **k))
    async with harness.open_host() as host:
        assert [(await host.ask("hi")).text for _ in range(3)] == ["one:"] * 3
        released.set()
    assert stored(store) == 3


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda store: store.write_bytes(b"no database" * 100), "is damaged"),
        (lambda store: _set_format(store, 2), "newer release"),
    ],
)
async def test_a_store_that_cannot_be_used_is_left_alone(user, puppets, call, store, spoil, words):
    await call()
    spoil(store)
    before = store.read_bytes()
    done = user.run("ask", "hi")
    assert (done.stdout, words in done.stderr) == ("one:\n", True)
    assert words in user.run("logs", status=1).stderr
    assert store.read_bytes() == before


def _set_format(store, number):
    with closing(sqlite3.connect(store)) as database:
        database.execute(f"PRAGMA user_version = {number}")


def test_a_full_disk_fails_no_call(user, puppets):
    state = user.config / "state"
    state.mkdir()
    script = (
        f'mount -t tmpfs -o size=64k none "{state}" || exit 77; cat /dev/zero >"{state}/x"; harness ask hi'
    )
    if not (unshare := shutil.which("unshare")):
        pytest.skip("needs Linux")
    command = [unshare, "--map-root-user", "--mount", "sh", "-c", script]
    done = subprocess.run(command, env=user.env, input="", capture_output=True, text=True)
    if done.returncode == 77 or done.stderr.startswith("unshare:"):
        pytest.skip("needs user namespaces open to this user")
    assert (done.returncode, done.stdout) == (0, "one:\n")
    assert "calls are not being logged" in done.stderr
    assert "the conversation was not saved" in done.stderr


def test_four_servers_write_at_once_and_a_kill_leaves_the_log_readable(user, puppets, store):
    def hammer(gateway):
        answered = 0
        with suppress(httpx2.TransportError):
            while gateway.post("hi", model=f"one/{gateway.port}").status_code == 200:
                answered += 1
        return answered

    def all_have_written(least):
        with suppress(sqlite3.Error):
            return stored(store, f"SELECT count(*) FROM totals WHERE calls >= {least}") == 4

    with ExitStack() as stack, ThreadPoolExecutor(4) as threads:
        gateways = [stack.enter_context(Gateway(user)) for _ in range(4)]
        answered = threads.map(hammer, gateways)
        try:
            eventually(lambda: all_have_written(60))
        finally:
            for gateway in gateways:
                gateway.process.kill()
        answered = sum(answered)
    assert stored(store, "PRAGMA integrity_check") == "ok"
    user.run("ask", "after")
    records = logs(user, "-n", 0)
    assert 240 < len({record["id"] for record in records}) == len(records) <= answered + 5
    assert sum(group["calls"] for group in json.loads(user.run("usage", "--json").stdout)) == len(records)
    assert records[-1]["caller"] == "ask"


def test_every_front_end_leaves_one_record_that_says_how_agy_began(user):
    with Server(user) as server:
        server.text("ask-antigravity", prompt="hi", workingDir=user.cwd)
    with Gateway(user) as gateway:
        history = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "OK\n"}]
        gateway.create(history[:1])
        gateway.create([*history, {"role": "user", "content": "more"}])
    user.run("ask", "hi")
    records = logs(user)
    assert [record["caller"].partition(":")[0] for record in records] == ["mcp", "gateway", "gateway", "ask"]
    assert [record["start"] for record in records[2:]] == ["continued", "cold"]
    assert all(record["start"] and record["outputTokens"] for record in records)


@pytest.mark.real_dsh
def test_each_step_of_the_real_dsh_leaves_one_record(user):
    client = dsh.Dsh(user)
    client.connect()
    task = dsh.reading_task(user, steps=1, lines=1)
    client.run(task, model="antigravity-local/gemini-3.8-flash-high", patches=[dsh.NO_TITLE])
    found = [(record["caller"], record["outcome"]) for record in logs(user)]
    assert found == [("dsh", "tool-calls"), ("dsh", "stop")]
