"""The live agy processes of one row. It carries out what `allocation.decide` says.

Each process has a task here that stops it, so releasing one never waits and is safe under cancellation.
"""

import asyncio
from typing import cast

from harness_antigravity.agy.allocation import Limits, Slot, State, Want, decide
from harness_antigravity.agy.call import Call, Conversation
from harness_antigravity.agy.diagnosis import closing
from harness_antigravity.agy.launch import Launch
from harness_antigravity.agy.session import Session
from harness_antigravity.agy.settings import Settings
from harness_antigravity.agy.spawner import Spawner

#: How many spares that die are replaced between two calls.
_REPLACEMENTS = 2
_BLANKS = 16


class Lease:
    """One call's use of one process."""

    def __init__(self, slot: Slot, session: Session, *, reused: bool) -> None:
        self.slot = slot
        self.session = session
        #: It was started before the call came, and so may have died unnoticed.
        self.reused = reused
        self.warm = session.init is not None
        self.cold_reason = "" if self.warm else "no process was ready"


class Pool:
    def __init__(self, settings: Settings, spawner: Spawner, *, keep_spares: bool) -> None:
        self._settings = settings
        self._spawner = spawner
        spares = settings["spareProcesses"] if keep_spares else 0
        self._limits = Limits(int(settings["maxProcesses"]), int(spares), settings["idleTimeoutMs"] / 1000)
        self._sessions: dict[Slot, Session] = {}
        self._keepers: dict[Slot, asyncio.Task[None]] = {}
        self._queue: dict[Want, tuple[Call, asyncio.Future[Lease]]] = {}
        self._spare_launch: Launch | None = None
        self._spares_follow = ""
        #: The latest spares that nobody used, each with the conversation that it was started after.
        self._blanks: dict[Session, str] = {}
        self._spares_until = 0.0
        self._spare_starts_left = 0
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False

    async def acquire(self, call: Call, *, fresh: bool) -> Lease:
        """Wait in line for a process. `release` must follow."""
        if self._closed:
            raise closing()
        resume = call.resume or Conversation("")
        want = Want(call.launch, resume.id, resume.turn, fresh or call.latest)
        granted: asyncio.Future[Lease] = asyncio.get_running_loop().create_future()
        self._queue[want] = (call, granted)
        self._rebalance()
        try:
            return await granted
        except asyncio.CancelledError:
            if granted.done() and not granted.cancelled() and not granted.exception():
                self.release(granted.result(), None)
            else:
                self._queue.pop(want, None)
            raise

    def release(self, lease: Lease, keep_at: Conversation | None) -> None:
        """Let the process wait at this point of its conversation, or end it."""
        slot = lease.slot
        if keep_at and not lease.session.ended:
            slot.state, slot.conversation, slot.turn = State.IDLE, keep_at.id, keep_at.turn
            slot.since = asyncio.get_running_loop().time()
        else:
            self._retire(slot, lease.session)
        self._rebalance()

    def expect(self, launch: Launch, after: str = "") -> None:
        """Keep spares with this launch from now until the idle timeout."""
        if self._limits.spares and not self._closed:
            loop = asyncio.get_running_loop()
            self._spare_launch, self._spares_follow = launch, after
            self._spares_until = loop.time() + self._limits.idle_seconds
            self._spare_starts_left = self._limits.spares + _REPLACEMENTS
            loop.call_soon(self._rebalance)

    def meant_by_latest(self, lease: Lease) -> str:
        """The conversation to resume by id, if the one that `--continue` chose will not do.

        agy may choose a spare's empty conversation, or one that another process of ours holds.
        """
        chosen = lease.slot.conversation
        for session, followed in self._blanks.items():
            if session.init and session.init.conversation_id == chosen:
                return followed
        shared = any(slot.conversation == chosen for slot in self._sessions if slot is not lease.slot)
        return chosen if shared else ""

    def drop(self, conversation: str) -> None:
        for slot, session in self._sessions.items():
            if slot.state is State.IDLE and slot.conversation == conversation:
                self._retire(slot, session)

    def stopping(self, conversation: str) -> list[asyncio.Task[None]]:
        """The tasks that are stopping a process of this conversation."""
        ending = (slot for slot, session in self._sessions.items() if session.ended)
        return [self._keepers[slot] for slot in ending if slot.conversation == conversation]

    def close(self) -> None:
        """End every process and fail every call. The spawner waits for them to be gone."""
        self._closed = True
        if self._timer:
            self._timer.cancel()
        for _, granted in self._queue.values():
            if not granted.done():
                granted.set_exception(closing())
        self._queue.clear()
        for session in self._sessions.values():
            session.end(closing())

    def _rebalance(self) -> None:
        if self._closed:
            return
        loop = asyncio.get_running_loop()
        now = loop.time()
        spare_launch = self._spare_launch if now < self._spares_until else None
        queue = [want for want, (_, granted) in self._queue.items() if not granted.done()]
        plan = decide(list(self._sessions), queue, spare_launch, self._limits, now)
        for slot in plan.retire:
            self._retire(slot, self._sessions[slot])
        for want, found in plan.serve:
            call, granted = self._queue.pop(want)
            slot = found or self._start(Slot(want.launch, State.BUSY, now, want.conversation), call.latest)
            slot.state = State.BUSY
            self._blanks.pop(self._sessions[slot], None)
            granted.set_result(Lease(slot, self._sessions[slot], reused=found is not None))
        for _ in range(min(plan.new_spares, self._spare_starts_left)):
            self._spare_starts_left -= 1
            spare = self._sessions[self._start(Slot(spare_launch, State.SPARE, now), latest=False)]
            self._blanks = dict([*self._blanks.items(), (spare, self._spares_follow)][-_BLANKS:])
        if self._timer:
            self._timer.cancel()
        if resting := [slot.since for slot in self._sessions if slot.state in (State.SPARE, State.IDLE)]:
            self._timer = loop.call_at(min(resting) + self._limits.idle_seconds, self._rebalance)

    def _start(self, slot: Slot, latest: bool) -> Slot:
        session = self._sessions[slot] = Session(self._spawner, self._settings, cast(Launch, slot.launch))
        self._keepers[slot] = self._spawner.own(self._keep(slot, session, latest))
        return slot

    def _retire(self, slot: Slot, session: Session) -> None:
        slot.state = State.CLOSING
        session.end()

    async def _keep(self, slot: Slot, session: Session, latest: bool) -> None:
        try:
            await session.live(slot.conversation, latest=latest)
        finally:
            if slot.state is State.SPARE and not session.init:
                # The next start would fail in the same way. A call will find out why.
                self._spare_starts_left = 0
            slot.state = State.CLOSING
            try:
                await session.stop()
            finally:
                del self._sessions[slot], self._keepers[slot]
                self._rebalance()
