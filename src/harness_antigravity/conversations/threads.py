"""The conversations that the route can continue, each under a fingerprint of its history."""

import json
import time
from collections.abc import Callable, Mapping
from sqlite3 import Connection
from typing import Any, NamedTuple

from harness_antigravity.agy.call import Conversation
from harness_antigravity.conversations.store import Store

#: Many callers can have had the very same exchange. Only the newest are looked at.
_PER_KEY = 64


class Thread(NamedTuple):
    """One of agy's conversations, as the route left it."""

    conversation: Conversation
    #: What else the route needs to go on, as JSON. It never holds text of the conversation.
    details: Mapping[str, Any]


class Threads:
    """The stored threads. Where the store cannot be used, they last as long as this process."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def take(self, key: bytes, fits: Callable[[Thread], bool] = lambda _: True) -> Thread | None:
        """Remove and return the newest thread that fits, so that a retry or a fork starts afresh."""

        def remove(database: Connection) -> Thread | None:
            if thread := next(filter(fits, _select(database, key)), None):
                database.execute("DELETE FROM threads WHERE conversation = ?", [thread.conversation.id])
            return thread

        return await self._store.write(remove, or_in_memory=True)

    async def find(self, key: bytes) -> list[Thread]:
        """The threads under a key, newest first."""
        return await self._store.read(lambda database: _select(database, key), or_in_memory=True)

    def put(self, key: bytes, thread: Thread) -> None:
        """Save a thread without waiting. A later `take` or `find` of this object sees it."""
        point, now = thread.conversation, time.time()
        row = point.id, key, point.turn, point.tokens, json.dumps(thread.details), now

        def save(database: Connection) -> None:
            database.execute("REPLACE INTO threads VALUES (?, ?, ?, ?, ?, ?)", row)
            # The first turn of a conversation without a workspace has not been counted yet.
            count = point.id, b"", point.turn, now
            database.execute("INSERT OR IGNORE INTO conversations VALUES (?, ?, ?, ?)", count)

        self._store.write_later(save)


def _select(database: Connection, key: bytes) -> list[Thread]:
    query = "SELECT conversation, turn, tokens, details FROM threads WHERE key = ? ORDER BY rowid DESC"
    return [
        Thread(Conversation(conversation, turn, tokens), json.loads(details))
        for conversation, turn, tokens, details in database.execute(f"{query} LIMIT {_PER_KEY}", [key])
    ]
