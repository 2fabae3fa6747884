"""The log's SQLite file, which all processes and profiles of one user share.

A trigger keeps each hour's sums in the table `totals`, so that `usage` does not read the calls. They are not
kept by day, because the writer and the reader may be in different time zones.
"""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness import HarnessError, PluginContext, write_atomically
from harness.builtins.log.record import ANSWERED, CANCELLED, STARTS, Record

FORMAT = 1
#: A writer tries again later, so it hardly waits for a lock. A command has nothing else to do.
_WRITER_WAIT_SECONDS = 0.02
_READER_WAIT_SECONDS = 5
#: How many expired records one write deletes, beyond the number that it adds.
_PRUNED_AT_ONCE = 1000

#: The condition for a record of a call that failed.
FAILED = f"outcome NOT IN {(*ANSWERED, CANCELLED)}"
_TOKENS = ("input_tokens", "cache_read_tokens", "output_tokens", "reasoning_tokens")
#: Each column of `totals`, and what one record adds to it.
SUMS = {
    "calls": "1",
    "failed": f"new.{FAILED}",
    **{name: f"new.{name}" for name in _TOKENS},
    **{f"{start}_calls": f"new.start = '{start}'" for start in STARTS},
    # A route gives a reason for `continued` only when it had to start a process to resume the conversation.
    "warm_calls": "new.start IN ('new', 'replayed') OR (new.start = 'continued' AND new.reason = '')",
}
_KEY = "hour, profile, route, model, caller"
#: When a record's hour began on the local clock, which in some zones is not on the hour of UTC.
_HOUR = "{0} - strftime('%s', {0}, 'unixepoch', 'localtime') % 3600".format("CAST(new.time AS INTEGER)")
_TABLES = (
    f"CREATE TABLE calls (number INTEGER PRIMARY KEY AUTOINCREMENT, {', '.join(Record._fields)})",
    "CREATE INDEX calls_by_profile ON calls (profile)",
    f"CREATE TABLE totals ({_KEY}, {', '.join(SUMS)}, PRIMARY KEY ({_KEY})) WITHOUT ROWID",
    f"""CREATE TRIGGER add_to_totals AFTER INSERT ON calls BEGIN
        INSERT INTO totals VALUES (
            {_HOUR}, new.profile, new.route, new.model, new.caller,
            {", ".join(SUMS.values())})
        ON CONFLICT ({_KEY}) DO UPDATE SET {", ".join(f"{it} = {it} + excluded.{it}" for it in SUMS)};
    END""",
    f"PRAGMA user_version = {FORMAT}",
)
_INSERT = f"INSERT INTO calls VALUES (NULL{', ?' * len(Record._fields)})"


class BusyError(HarnessError):
    """Another process holds the store's lock."""


class CallStore:
    """The stored records. Use it from one thread. Its methods raise `HarnessError`, with the fix."""

    def __init__(self, folder: Path, retention_days: int) -> None:
        self._path = folder / "calls.db"
        self._retention_days = retention_days
        self._database: sqlite3.Connection | None = None
        self._inode = 0

    @classmethod
    def of(cls, context: PluginContext) -> "CallStore":
        return cls(context.plugin_dir, context.config["retentionDays"])

    @property
    def _kept_since(self) -> float:
        """The time of the oldest record that may be kept: the start of a day, so that its sums are whole."""
        return start_of_day(time.time(), days_before=int(self._retention_days)) if self._retention_days else 0

    def add(self, records: Sequence[Record]) -> None:
        """Store these and any that were set aside, and delete some of their profile's that have expired."""
        with self._connected(_WRITER_WAIT_SECONDS) as database, database:
            database.execute("BEGIN IMMEDIATE")
            if not self._format(database):
                for statement in _TABLES:
                    database.execute(statement)
            set_aside = self._set_aside_files()
            added = database.executemany(_INSERT, [*_read_all(set_aside), *records]).rowcount
            oldest = "SELECT number, time FROM calls WHERE profile = ? ORDER BY number LIMIT ?"
            expired = f"DELETE FROM calls WHERE number IN (SELECT number FROM ({oldest}) WHERE time < ?)"
            since = self._kept_since
            for profile in {record.profile for record in records}:  # Each has a retention of its own.
                database.execute(expired, (profile, added + _PRUNED_AT_ONCE, since))
                database.execute("DELETE FROM totals WHERE hour < ? AND profile = ?", (since, profile))
            for file in set_aside:  # Under the lock, or another process would add them too.
                file.unlink(missing_ok=True)

    def set_aside(self, records: Iterable[Record]) -> None:
        """Leave records in a file for the next process that can write the store. Raises `OSError`."""
        file = self._path.with_name(f"waiting-{FORMAT}-{time.time_ns()}-{os.getpid()}.json")
        write_atomically(file, json.dumps([*records]).encode(), durable=False)

    def select(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        """The rows of a query. Where nothing was ever logged there are none, and no file is made."""
        if self._set_aside_files():
            with suppress(HarnessError):
                self.add(())
        if not self._path.exists():
            return []
        with self._connected(_READER_WAIT_SECONDS) as database:
            return database.execute(query, values).fetchall() if self._format(database) else []

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _set_aside_files(self) -> list[Path]:
        return sorted(self._path.parent.glob(f"waiting-{FORMAT}-*.json"))

    def _format(self, database: sqlite3.Connection) -> int:
        found: int = database.execute("PRAGMA user_version").fetchone()[0]
        if found > FORMAT:
            raise HarnessError(f"{self._path} was written by a newer release. Update harness.")
        return found

    @contextmanager
    def _connected(self, wait_seconds: float) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Only a new file is opened here: closing any descriptor of it would drop SQLite's locks.
            with suppress(FileExistsError):
                self._path.touch(mode=0o600, exist_ok=False)
            # A file that was moved away or deleted is no longer the one that others see.
            if (inode := self._path.stat().st_ino) != self._inode or not self._database:
                self.close()
                self._inode = inode
                self._database = sqlite3.connect(self._path, wait_seconds, isolation_level=None)
                # With a write-ahead log, readers hold up no writer, and a commit waits for no disk.
                self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
                self._database.execute("PRAGMA cache_size = 64")  # Pages. No record is read twice.
            self._database.execute(f"PRAGMA busy_timeout = {round(wait_seconds * 1000)}")
            yield self._database
        except (sqlite3.Error, OSError) as error:
            self.close()
            raise self._unusable(error) from None

    def _unusable(self, error: Exception) -> HarnessError:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith("SQLITE_BUSY"):
            return BusyError(f"another program has locked {self._path}. Try again when it has ended.")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return HarnessError(f"{self._path} is damaged. Move calls.db* away to start afresh.")
        return HarnessError(
            f"cannot use {self._path}: {error}. Free some space, or make its folder writable."
        )


def start_of_day(moment: float, *, days_before: int = 0) -> float:
    """The local midnight before a moment, or that of an earlier day."""
    year, month, day, *_ = time.localtime(moment)
    return time.mktime((year, month, day - days_before, 0, 0, 0, 0, 0, -1))


def _read_all(files: list[Path]) -> Iterator[Record]:
    for file in files:
        with suppress(FileNotFoundError, ValueError, TypeError):
            yield from [*map(Record._make, json.loads(file.read_bytes()))]
