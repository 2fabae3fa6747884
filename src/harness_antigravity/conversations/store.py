"""The SQLite file that all harness processes of one user share. It appears at the first write."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from harness import ErrorCode, HarnessError, RouteError

log = logging.getLogger(__name__)

T = TypeVar("T")

#: An earlier release refuses a higher format, and its servers and job supervisors may still be running.
#: So a new table keeps the format. A new column does not: those releases insert whole rows.
FORMAT = 1
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS sessions (
        workspace BLOB NOT NULL, id TEXT NOT NULL, home BLOB NOT NULL, conversation TEXT NOT NULL,
        model TEXT NOT NULL, effort TEXT NOT NULL, used_at REAL NOT NULL, expires_at REAL NOT NULL,
        PRIMARY KEY (workspace, id))""",
    """CREATE TABLE IF NOT EXISTS conversations (
        id TEXT PRIMARY KEY, workspace BLOB NOT NULL, turns INTEGER NOT NULL, used_at REAL NOT NULL)""",
    "CREATE TABLE IF NOT EXISTS jobs (id TEXT PRIMARY KEY, state TEXT NOT NULL, record TEXT NOT NULL)",
    """CREATE TABLE IF NOT EXISTS lapsed_sessions (
        workspace BLOB NOT NULL, id TEXT NOT NULL, used_at REAL NOT NULL, PRIMARY KEY (workspace, id))""",
    """CREATE TABLE IF NOT EXISTS threads (
        conversation TEXT PRIMARY KEY, key BLOB NOT NULL, turn INTEGER NOT NULL, tokens INTEGER NOT NULL,
        details TEXT NOT NULL, used_at REAL NOT NULL)""",
    "CREATE INDEX IF NOT EXISTS threads_by_key ON threads (key)",
)
_BUSY_SECONDS = 15
#: Each part of the store that no setting bounds, with the most rows that it keeps.
_BOUNDED = (
    ("threads", "1", 2000),
    ("lapsed_sessions", "1", 10_000),
    ("conversations", "length(workspace) = 0", 10_000),
    ("conversations", "length(workspace) > 0", 10_000),
)
_KEPT_SECONDS = 30 * 86400
#: How often the tables are pruned, and the write-ahead log gets a chance to be folded into the file.
_WRITES_BETWEEN_TIDYING = 200

_shared: WeakValueDictionary[tuple[Path, bool], "Store"] = WeakValueDictionary()


class Store:
    """A connection to the file. Building one does no I/O, and `aclose` must follow its use.

    Work runs in order on a thread of its own, so a wait for the disk or another process holds up no
    request. With `brief`, for a store whose work is always a few statements, it skips that thread whenever
    it needs no wait: the two switches of thread cost more than such work.

    Work raises `HarnessError` where the file cannot be used. With `or_in_memory` it runs instead, from
    then on, on a database that only this object has.
    """

    def __init__(self, state_dir: Path, *, brief: bool = False) -> None:
        self._brief = brief
        self.folder = state_dir / "antigravity"
        self._path = self.folder / "state.db"
        self._thread = ThreadPoolExecutor(1, "store")
        self._connection: Connection | None = None
        self._in_memory: Connection | None = None
        self._opened: int | None = None
        self._queued: set[Future[Any]] = set()
        self._writes_until_tidying = 0
        self._used = False
        self._closed = False
        self._has_failed = False
        self._holders = 1

    @classmethod
    def shared(cls, state_dir: Path, *, brief: bool = False) -> "Store":
        """The open store of this folder and kind, else a new one. Each caller must close it, once.

        A row and its replacement overlap during a reload. Had each a connection, SQLite would keep the
        older one's descriptor open for as long as the newer one lives.
        """
        store = _shared.get((state_dir, brief))
        if store and not store._closed:
            store._holders += 1
        else:
            store = _shared[state_dir, brief] = cls(state_dir, brief=brief)
        return store

    async def read(self, work: Callable[[Connection], T], *, or_in_memory: bool = False) -> T:
        """Run `work` on one snapshot."""
        return await _result(self._submit(work, writes=False, or_in_memory=or_in_memory))

    async def write(self, work: Callable[[Connection], T], *, or_in_memory: bool = False) -> T:
        """Run `work` as one transaction."""
        return await _result(self._submit(work, writes=True, or_in_memory=or_in_memory))

    def write_later(self, work: Callable[[Connection], None]) -> None:
        """Queue `work` as one transaction, which runs in memory if it must."""
        if not self._closed:
            self._submit(work, writes=True, or_in_memory=True)

    async def aclose(self) -> None:
        """Finish the queued work and close the file, unless another holder still uses it."""
        self._holders -= 1
        if self._holders > 0:
            return
        was_closed, self._closed = self._closed, True
        if self._used and not was_closed:
            await asyncio.wrap_future(self._thread.submit(self._close_all))
            self._thread.shutdown(wait=False)

    def subfolder(self, name: str) -> Path:
        """A folder beside the store, made if need be. Only the owner can enter."""
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.folder / name).mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise self.unusable(error) from None
        return self.folder / name

    def unusable(self, error: Exception) -> HarnessError:
        """The error for a failure of the file or its folder, with the fix."""
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            fix = "It is damaged: move state.db* away to start afresh. Logs, patches and worktrees stay."
        else:
            fix = "Free some space or make the folder writable, or set HARNESS_HOME to another folder."
        return HarnessError(f"cannot use {self._path}: {error}. {fix}")

    def _submit(self, work: Callable[[Connection], T], *, writes: bool, or_in_memory: bool) -> Future[T]:
        def run() -> T:
            if not (or_in_memory and self._has_failed):
                try:
                    return self._run(work, writes=writes)
                except HarnessError as error:
                    if not or_in_memory:
                        raise
                    self._has_failed = True
                    log.warning("conversations will not be remembered after this run: %s", error)
            return self._transact(self._memory(), work, writes=writes)

        if self._closed:
            raise RouteError(ErrorCode.ABORTED, "harness is shutting down.")
        self._used = True
        if self._needs_no_wait():
            # Whatever goes wrong is rolled back, and is waited out or reported by the thread.
            with suppress(sqlite3.Error, HarnessError):
                assert self._connection
                done: Future[T] = Future()
                done.set_result(self._transact(self._connection, work, writes=writes))
                return done
        queued = self._thread.submit(run)
        self._queued.add(queued)
        queued.add_done_callback(self._queued.discard)
        return queued

    def _needs_no_wait(self) -> bool:
        """Whether the thread is idle, and has left the present file open and tidy."""
        if not self._brief or self._queued or self._has_failed or self._writes_until_tidying <= 0:
            return False
        with suppress(OSError):
            return bool(self._connection) and self._inode() == self._opened
        return False

    def _run(self, work: Callable[[Connection], T], *, writes: bool) -> T:
        try:
            # A store that was moved away or deleted is no longer the one that others see.
            if self._inode() != self._opened:
                self._close()
            if not (writes or self._connection or self._path.exists()):
                return work(self._memory())
            self._connection = database = self._connection or self._open()
            with _allowed_to_wait(database):
                return self._transact(database, work, writes=writes)
        except (sqlite3.Error, OSError) as error:
            self._close()
            raise self.unusable(error) from None

    def _transact(self, database: Connection, work: Callable[[Connection], T], *, writes: bool) -> T:
        with database:
            database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            # Each time, because a newer release may start while this process runs.
            self._check_format(database)
            if writes:
                if self._writes_until_tidying <= 0:
                    _prune(database)
                    self._writes_until_tidying = _WRITES_BETWEEN_TIDYING
                self._writes_until_tidying -= 1
            return work(database)

    def _memory(self) -> Connection:
        if not self._in_memory:
            self._in_memory = sqlite3.connect(":memory:", isolation_level=None)
            _create_tables(self._in_memory)
        return self._in_memory

    def _open(self) -> Connection:
        self.subfolder("")
        if not self._path.exists():
            self._path.touch(mode=0o600)
        self._opened = self._inode()
        database = sqlite3.connect(
            self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            if not self._check_format(database):
                _use_wal(database)
            if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'threads'").fetchone():
                with database:
                    database.execute("BEGIN IMMEDIATE")
                    self._check_format(database)
                    _create_tables(database)
            # With a write-ahead log this still survives any crash of a process, and waits for no disk.
            database.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            database.close()
            raise
        return database

    def _inode(self) -> int | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return self._path.stat().st_ino
        return None

    def _check_format(self, database: Connection) -> int:
        found: int = database.execute("PRAGMA user_version").fetchone()[0]
        if found > FORMAT:
            raise HarnessError(
                f"{self._path} has format {found}, and this release reads up to {FORMAT}. Update harness."
            )
        return found

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _close_all(self) -> None:
        self._close()
        if self._in_memory:
            self._in_memory.close()


async def _result(future: Future[T]) -> T:
    return future.result() if future.done() else await asyncio.wrap_future(future)


@contextmanager
def _allowed_to_wait(database: Connection) -> Iterator[None]:
    """Only within this block does the connection wait for another process, or for the disk."""
    database.executescript(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}; PRAGMA wal_autocheckpoint = 1000")
    try:
        yield
    finally:
        database.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_autocheckpoint = 0")


def _create_tables(database: Connection) -> None:
    for statement in _SCHEMA:
        database.execute(statement)
    database.execute(f"PRAGMA user_version = {FORMAT}")


def _prune(database: Connection) -> None:
    for table, part, most in _BOUNDED:
        surplus = f"SELECT rowid FROM {table} WHERE {part} ORDER BY rowid DESC LIMIT -1 OFFSET {most}"
        statement = f"DELETE FROM {table} WHERE used_at < ? OR rowid IN ({surplus})"
        database.execute(statement, [time.time() - _KEPT_SECONDS])


def _use_wal(database: Connection) -> None:
    """Turn on the write-ahead log. SQLite does not wait here for another process that does the same."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
