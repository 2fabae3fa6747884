"""Sessions, which name a conversation within a workspace."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from harness import HarnessError
from harness_antigravity.conversations.store import Store

_COLUMNS = "workspace, id, home, conversation, model, effort, used_at"


@dataclass(frozen=True, slots=True)
class Session:
    """A client's name for a conversation, with the model that it last used."""

    workspace: Path
    id: str
    #: The default folder of the server that last used it.
    home: Path
    conversation: str = ""
    model: str = ""
    effort: str = ""
    used_at: float = 0


class Sessions:
    """The stored sessions, within the limits of one server.

    Each use replaces a row, so `rowid` gives the order of use even where the clock has been set back.
    """

    def __init__(self, store: Store, settings: Mapping[str, Any]) -> None:
        self._store = store
        self._settings = settings

    @property
    def ttl_ms(self) -> int:
        return _number("AGY_SESSION_TTL_MS", self._settings["sessionTtlMs"])

    @property
    def most(self) -> int:
        return _number("AGY_MAX_SESSIONS", self._settings["maxSessions"])

    async def find(self, workspace: Path, name: str) -> Session | None:
        found = await self._select("workspace = ? AND id = ?", os.fsencode(workspace), name)
        return found[0] if found else None

    async def within(self, folder: Path) -> list[Session]:
        """The sessions of a workspace, and those that a server started there keeps elsewhere."""
        return await self._select("? IN (workspace, home)", os.fsencode(folder))

    async def has_lapsed(self, workspace: Path, name: str) -> bool:
        """Whether a session expired or gave way to newer ones, and has not been used or deleted since."""
        query = (
            "SELECT 1 FROM lapsed_sessions WHERE workspace = :folder AND id = :name UNION "
            "SELECT 1 FROM sessions WHERE workspace = :folder AND id = :name AND expires_at < :now"
        )
        values = {"folder": os.fsencode(workspace), "name": name, "now": time.time()}
        return await self._store.read(lambda database: bool(database.execute(query, values).fetchone()))

    async def latest_conversation(self, workspace: Path) -> str:
        """The id of the conversation that last had a turn in a workspace, or nothing."""
        query = "SELECT id FROM conversations WHERE workspace = ? ORDER BY rowid DESC LIMIT 1"
        row = await self._store.read(
            lambda database: database.execute(query, [os.fsencode(workspace)]).fetchone()
        )
        return row[0] if row else ""

    async def save(self, session: Session, conversation: str) -> None:
        """Point a session at its conversation."""
        await self._store.write(lambda database: self._save(database, session, conversation, time.time()))

    async def delete(self, sessions: list[Session]) -> None:
        keys = [(os.fsencode(session.workspace), session.id) for session in sessions]
        if keys:
            statement = "DELETE FROM sessions WHERE workspace = ? AND id = ?"
            await self._store.write(lambda database: database.executemany(statement, keys).rowcount)

    def _save(self, database: Connection, session: Session, conversation: str, now: float) -> None:
        """Save a session and prune. Servers differ in their limits, so each prunes only its own."""
        home = os.fsencode(session.home)
        names = os.fsencode(session.workspace), session.id, home, conversation, session.model, session.effort
        database.execute(
            "REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", [*names, now, now + self.ttl_ms / 1000]
        )
        database.execute("DELETE FROM lapsed_sessions WHERE workspace = ? AND id = ?", names[:2])
        lapsed = (
            "FROM sessions WHERE expires_at < :now OR rowid IN "
            "(SELECT rowid FROM sessions WHERE home = :home ORDER BY rowid DESC LIMIT -1 OFFSET :most)"
        )
        limits = {"now": now, "home": home, "most": self.most}
        database.execute(f"REPLACE INTO lapsed_sessions SELECT workspace, id, :now {lapsed}", limits)
        database.execute(f"DELETE {lapsed}", limits)

    async def _select(self, condition: str, *values: object) -> list[Session]:
        query = f"SELECT {_COLUMNS} FROM sessions WHERE {condition} AND expires_at >= ? ORDER BY rowid DESC"
        rows = await self._store.read(
            lambda database: database.execute(query, [*values, time.time()]).fetchall()
        )
        return [
            Session(Path(os.fsdecode(workspace)), name, Path(os.fsdecode(home)), *rest)
            for workspace, name, home, *rest in rows
        ]


def _number(variable: str, setting: int) -> int:
    text = os.environ.get(variable, "").strip()
    if text and not (text.isdecimal() and len(text) < 19 and int(text)):
        raise HarnessError(f"{variable} is {text!r}. Set it to a whole number above 0 in the client's entry.")
    return int(text or setting)
