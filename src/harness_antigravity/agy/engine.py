"""The user's agy as one object, which the route and the MCP tools share."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from harness import ErrorCode, RouteError
from harness_antigravity.agy import invisible
from harness_antigravity.agy.binary import find_agy
from harness_antigravity.agy.call import FEW_SPARES, Call, Conversation, Event, Outcome, Started
from harness_antigravity.agy.catalog import Catalog
from harness_antigravity.agy.diagnosis import out_of_time
from harness_antigravity.agy.exchange import Exchange, check_call
from harness_antigravity.agy.habits import Habits
from harness_antigravity.agy.launch import Launch
from harness_antigravity.agy.pool import Lease, Pool
from harness_antigravity.agy.queries import Queries
from harness_antigravity.agy.session import session_arguments
from harness_antigravity.agy.settings import Settings
from harness_antigravity.agy.spawner import Spawner
from harness_antigravity.agy.workspace import check_folders
from harness_antigravity.conversations.locks import Locks
from harness_antigravity.conversations.store import Store
from harness_antigravity.conversations.threads import Threads
from harness_antigravity.conversations.turns import ConversationHold


class Agy:
    """Runs calls on a pool of agy processes.

    Building one does no I/O, and needs no host. `aclose` must follow its use. `hidden` names the
    environment variables that hold other routes' secrets, which agy does not get.
    """

    def __init__(
        self,
        settings: Mapping[str, Any],
        cache_dir: Path,
        state_dir: Path,
        *,
        long_lived: bool = False,
        hidden: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self.settings = cast(Settings, dict(settings))
        self.long_lived = long_lived
        self.cache_dir = cache_dir
        self.state_dir = state_dir
        self._spawner = Spawner(self.settings, cache_dir, hidden)
        self._pool = Pool(self.settings, self._spawner, keep_spares=long_lived)
        self._habits = Habits(cache_dir)
        self.queries = Queries(self.settings, self._spawner)
        self.catalog = Catalog(self.settings, cache_dir, self.queries, self._spawner, long_lived=long_lived)
        self._store = Store.shared(state_dir, brief=True)
        self._locks = Locks(self._store)
        self.threads = Threads(self._store)

    def run(self, call: Call) -> AsyncGenerator[Event, None]:
        """The events of one call, ending with its `Outcome`, which carries any failure.

        Cancelling or closing the generator returns at once, and stops agy in the background.
        """
        return invisible.preserving(self._run, call)

    async def outcome(self, call: Call) -> Outcome:
        """Run a call without streaming it."""
        *_, last = [event async for event in self.run(call)]
        return cast(Outcome, last)

    def expect(self, launch: Launch, spares: int = 1) -> None:
        """Have spares ready for this many new conversations at once. Raises `RouteError` for a bad folder."""
        check_folders(launch)
        self._pool.expect(launch, spares)
        if self.long_lived and spares >= FEW_SPARES:
            # Such a client chooses models and efforts of its own.
            for usual in self._habits.recall(launch):
                self._pool.expect(usual, spares)

    def awaits_tools(self, conversation_id: str) -> None:
        """Say that a client is running this conversation's tool calls, so its process is the last to go."""
        self._pool.awaits_tools(conversation_id)

    def drop(self, conversation_id: str) -> None:
        """End the process that waits in this conversation, if there is one."""
        self._pool.drop(conversation_id)

    async def closed(self, conversation_id: str) -> None:
        """Wait until no process that is being stopped can still write to this conversation."""
        if stopping := self._pool.stopping(conversation_id):
            await asyncio.wait(stopping)

    def argv(self, call: Call) -> list[str]:
        """What a new process for this call would be started with. It changes nothing."""
        conversation = call.resume.id if call.resume else ""
        return ["agy", *session_arguments(call.launch, self.settings, conversation, latest=call.latest)]

    def private_folder(self) -> Path:
        """A folder that is deleted with this object, or with the program however it ends."""
        return self._spawner.private_folder()

    def executable(self) -> str:
        """The path of agy. Raises `NOT_INSTALLED`, with the way to install it."""
        return find_agy(self.settings)

    async def aclose(self) -> None:
        self._pool.close()
        self.queries.close()
        await self._spawner.aclose()
        await self._store.aclose()

    async def _run(self, call: Call) -> AsyncGenerator[Event, None]:
        deadline = asyncio.get_running_loop().time() + call.timeout_ms / 1000
        turn = ConversationHold(self._store, self._locks, call)
        outcome = Outcome()
        try:
            async with aclosing(self._attempts(call, turn, deadline)) as events:
                async for event in events:
                    if isinstance(event, Outcome):
                        outcome = event
                    else:
                        yield event
        except RouteError as error:
            outcome = Outcome(error=error.with_traceback(None))
        finally:
            # An interrupted agy is still saving the conversation.
            if turn.conversation and self._pool.stopping(turn.conversation):
                self._spawner.own(self.closed(turn.conversation)).add_done_callback(lambda _: turn.release())
            else:
                turn.release()
        yield outcome

    async def _attempts(
        self, call: Call, turn: ConversationHold, deadline: float
    ) -> AsyncGenerator[Event, None]:
        """Run a call on a process, and on another if that one turns out to be dead. Raises `RouteError`."""
        check_call(call, self.settings)
        fresh = False
        while True:
            if call.resume and not turn.conversation:
                if not (resume := await turn.join(call.resume)):
                    message = f"another call has continued the conversation {call.resume.id}."
                    yield Outcome(error=RouteError(ErrorCode.INVALID_REQUEST, message), lost=True)
                    return
                call = replace(call, resume=resume)
            lease = await self._acquire(call, deadline, fresh)
            # A timer, because the consumer may be the one that is stuck.
            late = out_of_time(call.timeout_ms, "agy was stopped")
            timer = asyncio.get_running_loop().call_at(deadline, lease.session.end, late)
            exchange, keep_at = Exchange(call, lease), None
            try:
                if conversation := await exchange.start():
                    if call.latest and (meant := await self._instead_of_latest(turn, lease, conversation)):
                        call = replace(call, latest=False, resume=meant)
                        continue
                    yield await self._begin(call, turn, lease, conversation)
                    async with aclosing(exchange.talk()) as events:
                        async for event in events:
                            yield event
                outcome = replace(exchange.outcome(), cold_reason=lease.cold_reason)
                if call.keep and not outcome.error:
                    keep_at = outcome.conversation
            finally:
                timer.cancel()
                self._pool.release(lease, keep_at)
            if not exchange.missed:
                yield outcome
                return
            fresh = True
            if not call.resume:
                turn.release()

    async def _instead_of_latest(
        self, turn: ConversationHold, lease: Lease, chosen: str
    ) -> Conversation | None:
        """The conversation to resume in a new process, if the one that `--continue` opened will not do."""
        if meant := self._pool.meant_by_latest(lease):
            return Conversation(meant)
        # agy read the conversation before it could be locked, so it may lack any turn that the store counts.
        point = await turn.join(Conversation(chosen))
        return point if point and point.turn else None

    async def _begin(self, call: Call, turn: ConversationHold, lease: Lease, conversation: str) -> Started:
        """Do what must come between agy's start and the prompt."""
        await turn.begin(conversation)
        self._pool.begun(call, conversation)
        self._habits.note(call.launch)
        model = (lease.session.init and lease.session.init.model) or call.launch.model
        return Started(conversation, lease.warm, lease.cold_reason, model)

    async def _acquire(self, call: Call, deadline: float, fresh: bool) -> Lease:
        try:
            async with asyncio.timeout_at(deadline):
                return await self._pool.acquire(call, fresh=fresh)
        except TimeoutError:
            waiting = f"all {self.settings['maxProcesses']} agy processes (`maxProcesses`) were still busy"
            raise out_of_time(call.timeout_ms, waiting) from None
