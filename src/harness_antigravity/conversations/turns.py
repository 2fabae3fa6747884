"""The rule that a conversation takes one turn at a time, whichever process asks.

agy does not lock a conversation, and a process of it does not see the turns that another one takes. So a
call locks its conversation here, and moves the stored count of turns on before the prompt is sent. A
process that waits at an older count is never used again.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from sqlite3 import Connection

from harness import ErrorCode, HarnessError, RouteError
from harness_antigravity.agy.call import Call, Conversation
from harness_antigravity.agy.launch import Containment
from harness_antigravity.conversations.locks import Locks
from harness_antigravity.conversations.store import Store


class ConversationHold:
    """One call's hold on its conversation. `release` must follow its use."""

    def __init__(self, store: Store, locks: Locks, call: Call) -> None:
        self._store = store
        self._locks = locks
        self._timeout_ms = call.timeout_ms
        has_tools = call.launch.containment != Containment.TEXT_ONLY
        self._workspace = (call.original or call.launch.workspace) if has_tools else ""
        #: The call joins a conversation wherever it stands, which only the store can say. Any other call
        #: has its conversation to itself, so a full disk need not cost its answer.
        self._needs_store = call.latest or bool(call.resume and not call.resume.turn)
        #: A conversation to resume has had a turn, even if nobody could count it.
        self._turns_before = 1 if call.resume else 0
        self._lock = ExitStack()
        #: The id of the conversation that is held.
        self.conversation = ""

    async def join(self, point: Conversation) -> Conversation | None:
        """Lock a conversation and count this turn. Returns where it stood, or None if that is past `point`.

        Raises `RouteError`.
        """

        def count(database: Connection) -> int | None:
            query = "SELECT turns, workspace FROM conversations WHERE id = ?"
            turns, workspace = database.execute(query, [point.id]).fetchone() or (self._turns_before, b"")
            if 0 < point.turn < turns:
                return None
            turns = max(turns, point.turn)
            row = point.id, workspace, turns + 1, time.time()
            database.execute("REPLACE INTO conversations VALUES (?, ?, ?, ?)", row)
            return turns

        turns: int | None = point.turn
        with self._using_store():
            self._lock = await self._locks.acquire("conversation", point.id, self._timeout_ms)
            turns = await self._store.write(count)
        self.conversation = point.id
        return None if turns is None else replace(point, turn=turns)

    async def begin(self, conversation: str) -> None:
        """Record the conversation that agy has opened as the latest of its workspace, where it has one."""
        if self._workspace:
            if not self.conversation:
                # From now on another call can find it.
                await self.join(Conversation(conversation))
            values = os.fsencode(self._workspace), conversation
            statement = "UPDATE conversations SET workspace = ? WHERE id = ?"
            with self._using_store():
                await self._store.write(lambda database: database.execute(statement, values).rowcount)

    def release(self) -> None:
        self._lock.close()
        self.conversation = ""

    @contextmanager
    def _using_store(self) -> Iterator[None]:
        """Let a failure of the store end the block, and the call only if it needs the store."""
        try:
            yield
        except RouteError:
            raise
        except HarnessError as error:
            if self._needs_store:
                raise RouteError(ErrorCode.UNKNOWN, str(error)) from None
