"""The store of conversations: restarts, other processes, an earlier release, bounds and a broken disk."""

import asyncio
import fcntl
import hashlib
import os
import sqlite3
import stat
import time
from contextlib import aclosing, asynccontextmanager, closing

import pytest

from harness import ErrorCode
from harness_antigravity.agy.call import Call, Conversation
from harness_antigravity.agy.launch import Containment, Launch
from harness_antigravity.conversations.store import Store
from harness_antigravity.conversations.threads import Thread
from harness_antigravity.tools.state.sessions import Session, Sessions
from support.agy import inline
from support.antigravity import hosting, route_of, until

pytestmark = pytest.mark.anyio

TEXT = Launch(Containment.TEXT_ONLY)
RECALL = inline({"recall": r"fact-\d"})
#: Format 1 as it was first released.
RELEASED = """
PRAGMA journal_mode = WAL;
CREATE TABLE sessions (
    workspace BLOB NOT NULL, id TEXT NOT NULL, home BLOB NOT NULL, conversation TEXT NOT NULL,
    model TEXT NOT NULL, effort TEXT NOT NULL, used_at REAL NOT NULL, expires_at REAL NOT NULL,
    PRIMARY KEY (workspace, id));
CREATE TABLE conversations (
    id TEXT PRIMARY KEY, workspace BLOB NOT NULL, turns INTEGER NOT NULL, used_at REAL NOT NULL);
CREATE TABLE jobs (id TEXT PRIMARY KEY, state TEXT NOT NULL, record TEXT NOT NULL);
PRAGMA user_version = 1;
"""


@pytest.fixture
def file(user):
    return user.config / "state" / "antigravity" / "state.db"


@asynccontextmanager
async def engine():
    async with hosting() as host:
        yield route_of(host).agy


def turn(agy, prompt, resume=None, timeout_ms=20_000):
    return agy.outcome(Call(TEXT, prompt, timeout_ms, resume, keep=True))


async def test_a_thread_outlasts_its_process_privately_and_without_text(file):
    async with engine() as agy:
        saved = Thread((await turn(agy, "fact-1")).conversation, {"mark": "m", "sizes": [1, 2]})
        agy.threads.put(b"key", saved)
    async with engine() as agy:
        assert await agy.threads.take(b"key", lambda thread: thread.details["mark"] == "other") is None
        assert await agy.threads.find(b"key") == [await agy.threads.take(b"key")] == [saved]
        assert await agy.threads.take(b"key") is None
        assert (await turn(agy, RECALL, saved.conversation)).text == "fact-1\n"
        stored = [file.parent, *file.parent.rglob("*")]
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in stored} == {0}
        assert not any(b"fact-1" in path.read_bytes() for path in stored if path.is_file())


async def test_each_thread_goes_to_one_of_the_stores_that_race_for_it(user):
    async with engine() as one, engine() as other:
        for number in range(20):
            one.threads.put(b"key", Thread(Conversation(str(number), 1), {}))
        await one.threads.find(b"key")
        taken = await asyncio.gather(*(agy.threads.take(b"key") for agy in (one, other) * 15))
    assert sorted(int(thread.conversation.id) for thread in taken if thread) == list(range(20))


async def test_a_conversation_that_another_call_has_continued_is_not_resumed_at_the_old_point(user):
    async with engine() as route, engine() as tools:
        first = (await turn(route, "fact-1")).conversation
        route.threads.put(b"key", Thread(first, {}))
        await route.threads.find(b"key")
        await turn(tools, "fact-2", Conversation(first.id))
        assert (await turn(route, "never sent", first)).lost
        assert (await turn(route, RECALL, Conversation(first.id))).text == "fact-1 fact-2\n"
    assert len(user.agy.messages) == 3


async def test_a_stopped_turn_keeps_its_conversation_locked_until_agy_has_gone(user):
    user.agy.configure(ignore_signals=True)
    async with engine() as one, engine() as other:
        first = (await turn(one, "fact-1")).conversation
        async with aclosing(one.run(Call(TEXT, inline("a", {"hang": True}), 20_000, first))) as events:
            await anext(events), await anext(events)
        [stopping] = user.agy.alive()
        async with aclosing(other.run(Call(TEXT, "next", 20_000, Conversation(first.id)))) as events:
            await anext(events)
            assert stopping not in user.agy.alive()


async def test_a_server_of_the_first_release_can_go_on_beside_this_one(user, file):
    file.parent.mkdir(parents=True)
    with closing(sqlite3.connect(file, isolation_level=None)) as old:
        old.executescript(RELEASED)
        old.execute("INSERT INTO sessions VALUES (x'2f', 's', x'2f', 'c', 'model', 'high', 1, 1e12)")
        old.execute("INSERT INTO jobs VALUES ('j', 'running', '{}')")
        old.execute("INSERT INTO conversations VALUES ('c', x'2f', 7, ?)", [time.time()])
        before = set(old.iterdump())
        async with engine() as agy:
            first = (await turn(agy, "fact-1")).conversation
            second = (await turn(agy, "fact-2", first)).conversation
            assert before < set(old.iterdump())
            assert old.execute("PRAGMA user_version").fetchone() == (1,)

            name = hashlib.sha256(ascii(("conversation", first.id)).encode()).hexdigest()[:32]
            with open(file.parent / "locks" / name, "a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                assert (await turn(agy, "x", second, timeout_ms=100)).error.code == ErrorCode.TIMEOUT
                old.execute("REPLACE INTO conversations VALUES (?, x'2f', 3, ?)", [first.id, time.time()])
            assert (await turn(agy, "x", second)).lost


async def test_a_store_that_another_process_is_writing_holds_up_only_the_work_that_needs_it(file):
    async with engine() as agy:
        agy.threads.put(b"first", Thread(Conversation("a", 1), {}))
        await agy.threads.find(b"first")
        with closing(sqlite3.connect(file, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            agy.threads.put(b"second", Thread(Conversation("b", 1), {}))
            taking = asyncio.create_task(agy.threads.take(b"second"))
            assert ((await turn(agy, "hi")).text, taking.done()) == ("OK\n", False)
        assert (await taking).conversation.id == "b"
        assert await agy.threads.take(b"first")


async def test_the_store_and_its_lock_files_are_bounded(user, file):
    stale = user.write(file.parent / "locks" / "stale", "")
    os.utime(stale, (0, 0))
    async with engine() as agy:
        for number in range(3001):
            agy.threads.put(b"%d" % number, Thread(Conversation(str(number), 1), {}))
            await agy.threads.find(b"")
        assert file.with_name("state.db-wal").stat().st_size < 12_000_000
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        assert database.execute("SELECT count(*) FROM threads").fetchone()[0] <= 2500
        database.execute("UPDATE threads SET used_at = 0 WHERE conversation = '2999'")
    async with engine() as agy:
        assert [bool(await agy.threads.take(key)) for key in (b"0", b"2999", b"3000")] == [False, False, True]
        await turn(agy, "x", (await turn(agy, "x")).conversation)
        await until(lambda: not stale.exists())


@pytest.mark.parametrize("fault", ["no folder", "damaged", "newer"])
async def test_an_unusable_store_costs_only_the_calls_that_need_it(user, file, fault, caplog):
    spoilt = user.write("state" if fault == "no folder" else file, "" if fault == "newer" else "junk" * 500)
    if fault == "newer":
        with closing(sqlite3.connect(file)) as database:
            database.execute("PRAGMA user_version = 99")
    before = spoilt.read_bytes()
    async with engine() as agy:
        assert (await agy.outcome(Call(Launch(Containment.AGENT, str(user.cwd)), "x", 20_000))).text == "OK\n"
        agy.threads.put(b"key", Thread((await turn(agy, "fact-1")).conversation, {}))
        second = await turn(agy, RECALL, (await agy.threads.take(b"key")).conversation)
        by_id = await turn(agy, "never sent", Conversation(second.conversation.id))
    assert (second.text, second.warm, "state.db" in by_id.error.message) == ("fact-1\n", True, True)
    assert (caplog.text.count("will not be remembered"), spoilt.read_bytes()) == (1, before)


async def test_the_latest_conversation_and_session_are_those_used_last_after_the_clock_is_set_back(
    user, monkeypatch
):
    async with engine() as agy:
        sessions = Sessions(store := Store(agy.state_dir), {"sessionTtlMs": 10**9, "maxSessions": 1})
        for name, now in (("before", time.time()), ("after", time.time() - 3600)):
            monkeypatch.setattr(time, "time", lambda now=now: now)
            outcome = await agy.outcome(Call(Launch(Containment.READ_ONLY, str(user.cwd)), "hi", 20_000))
            await sessions.save(Session(user.cwd, name, user.cwd), outcome.conversation.id)
        assert await sessions.latest_conversation(user.cwd) == outcome.conversation.id
        assert [session.id for session in await sessions.within(user.cwd)] == ["after"]
        await store.aclose()


async def test_a_server_that_runs_for_weeks_goes_on_deleting_old_lock_files(user, file, monkeypatch):
    monkeypatch.setattr("harness_antigravity.conversations.locks._SWEEP_SECONDS", 0)
    async with engine() as agy:
        point = (await turn(agy, "x")).conversation
        for name in ("first", "later"):
            os.utime(stale := user.write(file.parent / "locks" / name, ""), (0, 0))
            point = (await turn(agy, "x", point)).conversation
            await until(lambda stale=stale: not stale.exists())


async def test_a_shared_store_has_one_connection_until_its_last_holder_closes_it(tmp_path):
    old, new = Store.shared(tmp_path), Store.shared(tmp_path)
    connection = await old.write(lambda database: database)
    await old.aclose()
    assert await new.write(lambda database: database) is connection
    await new.aclose()
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        connection.cursor()
    async with aclosing(Store.shared(tmp_path)) as later:
        assert await later.write(lambda database: database) is not connection
