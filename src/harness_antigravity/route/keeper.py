"""Keeps the route's conversations between requests, and finds the one that a request continues."""

import asyncio
from collections.abc import Mapping
from typing import Any

from harness_antigravity.agy.engine import Agy
from harness_antigravity.agy.launch import Launch
from harness_antigravity.conversations.threads import Thread
from harness_antigravity.route.continuation import FIRST_ATTACHMENT, History
from harness_antigravity.route.turn import Turn

#: More than can have an idle process.
_OPENINGS = 64
#: How long a turn may take to end after its calls were handed over, and still keep its conversation.
_GRACE_SECONDS = 10
#: How much of that the next request waits for, before a replay is the quicker way.
_WAIT_SECONDS = 2


class Keeper:
    """Saves a thread after each good turn, including one that ends after its calls were handed over."""

    def __init__(self, agy: Agy) -> None:
        self._agy = agy
        #: The turns that have yet to end, each with the key that its thread would have.
        self._ending: dict[asyncio.Task[None], tuple[bytes, Turn]] = {}
        #: For each `History.opening`, the latest conversation, unless it awaits the results of calls.
        self._by_opening: dict[str, str] = {}

    async def take(self, history: History, launch: Launch) -> Thread | str:
        """The thread that a request continues, which no other request then gets, or why there is none."""
        if ending := {task: turn for task, (key, turn) in self._ending.items() if key == history.key}:
            await asyncio.gather(*(turn.finish(_WAIT_SECONDS) for turn in ending.values()))
            await asyncio.wait(ending)
        threads = self._agy.threads
        if thread := await threads.take(history.key, lambda it: not history.difference(it.details, launch)):
            return thread
        for other in await threads.find(history.key):
            if difference := history.difference(other.details, launch):
                if difference == FIRST_ATTACHMENT:
                    self._agy.drop(other.conversation.id)  # Its history will hold the attachment from now on.
                return difference
        # The client has most likely left that one behind, and its process takes the place of a spare.
        if superseded := self._by_opening.pop(history.opening, ""):
            self._agy.drop(superseded)
        return "no conversation holds this history: it was edited, retried, forked or compacted"

    def keep(self, turn: Turn, opening: str, key: bytes, details: Mapping[str, Any]) -> None:
        """Save the thread that ends in this turn, unless the model makes something up before it ends."""
        calls = list(turn.calls)

        def settle() -> None:
            outcome = turn.outcome
            if not (outcome and outcome.conversation):
                return
            conversation = outcome.conversation
            if outcome.error or not turn.is_clean or turn.is_botched or turn.calls[: len(calls)] != calls:
                self._agy.drop(conversation.id)
                return
            self._agy.threads.put(key, Thread(conversation, {**details, "late": turn.calls != calls}))
            self._by_opening.pop(opening, None)
            if calls:
                self._agy.awaits_tools(conversation.id)
            else:
                self._by_opening = dict([*self._by_opening.items(), (opening, conversation.id)][-_OPENINGS:])

        async def settle_later() -> None:
            await turn.finish(_GRACE_SECONDS)
            settle()

        if turn.outcome:
            settle()
        else:
            task = asyncio.create_task(settle_later())
            self._ending[task] = key, turn
            task.add_done_callback(self._ending.pop)

    async def aclose(self) -> None:
        """Stop the turns that have yet to end."""
        for task, (_, turn) in list(self._ending.items()):
            await turn.stop()
            await task
