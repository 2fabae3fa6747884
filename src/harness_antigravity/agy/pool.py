"""The live agy processes of one row. It carries out what `allocation.decide` says.

Each process has a task here that stops it, so releasing one never waits and is safe under cancellation.
"""

import asyncio
import sys
import time
from collections import deque
from typing import cast

from harness import RouteError
from harness_antigravity.agy.allocation import Limits, Slot, SlotState, Want, decide
from harness_antigravity.agy.budget import Budget
from harness_antigravity.agy.call import Call, Conversation
from harness_antigravity.agy.diagnosis import closing
from harness_antigravity.agy.forecast import Forecast
from harness_antigravity.agy.launch import Launch, SavedRules
from harness_antigravity.agy.session import AgySession
from harness_antigravity.agy.settings import Settings
from harness_antigravity.agy.spawner import Spawner
from harness_antigravity.agy.workspace import check_folders, saved_rules

#: How many unused spares are remembered, in case `--continue` chooses the empty conversation of one.
_BLANKS = 32
#: A spare that is younger than this was started for the very call that takes it.
_JUST_STARTED_SECONDS = 0.1


class Lease:
    """One call's use of one process."""

    def __init__(self, slot: Slot, session: AgySession, cold_reason: str, *, reused: bool) -> None:
        self.slot = slot
        self.session = session
        #: It was started before the call came, and so may have died unnoticed.
        self.reused = reused
        #: Why the call has to wait for agy's start. Empty when it does not.
        self.cold_reason = cold_reason
        self.warm = not cold_reason


class Pool:
    """Gives each call a process, and keeps spares and idle conversations within the budget."""

    def __init__(self, settings: Settings, spawner: Spawner, *, keep_spares: bool) -> None:
        self._settings = settings
        self._spawner = spawner
        self._idle_seconds = settings["idleTimeoutMs"] / 1000
        spares = int(min(settings["spareProcesses"], settings["maxProcesses"])) if keep_spares else 0
        self._keeps_spares = spares > 0
        self._forecast = Forecast(spares, self._idle_seconds)
        self._budget = Budget(int(settings["maxIdleProcesses"]), spawner.private_folder)
        self._wanted = 0
        self._rules: SavedRules | None = None
        self._sessions: dict[Slot, AgySession] = {}
        self._keepers: dict[Slot, asyncio.Task[None]] = {}
        self._queue: dict[Want, tuple[Call, asyncio.Future[Lease]]] = {}
        #: The conversation that last had a turn in each of the latest workspaces.
        self._latest: dict[str, str] = {}
        #: The latest spares that nobody used.
        self._blanks: deque[AgySession] = deque(maxlen=_BLANKS)
        self._timer: asyncio.TimerHandle | None = None
        self._pending = False
        self._closed = False

    async def acquire(self, call: Call, *, fresh: bool) -> Lease:
        """Wait in line for a process. `release` must follow."""
        if self._closed:
            raise closing()
        resume = call.resume or Conversation("")
        want = Want(call.launch, resume.id, resume.turn, fresh or call.latest)
        granted: asyncio.Future[Lease] = asyncio.get_running_loop().create_future()
        self._queue[want] = (call, granted)
        self._budget.mark_used()
        self._check_rules()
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
            slot.state, slot.conversation, slot.turn = SlotState.IDLE, keep_at.id, keep_at.turn
            slot.since, slot.tokens = _now(), keep_at.tokens
        else:
            self._retire(slot, lease.session)
        self._budget.mark_used()
        # Not at once, so that the answer does not wait for a spare to be started.
        self._rebalance_soon()

    def expect(self, launch: Launch, spares: int) -> None:
        """Keep spares with this launch from now until the idle timeout."""
        if self._keeps_spares:
            self._forecast.expect(launch, spares, _now())
            self._budget.mark_used()
            self._rebalance_soon()

    def begun(self, call: Call, conversation: str) -> None:
        """Note that a call's process is ready, so that spares like it are worth starting."""
        workspace = call.launch.workspace
        self._latest.pop(workspace, None)
        self._latest = dict([*self._latest.items(), (workspace, conversation)][-_BLANKS:])
        if call.spare:
            self.expect(call.launch, 1)
        self._forecast.note_call(call.launch)

    def awaits_tools(self, conversation: str) -> None:
        """Rank the process that waits in a conversation above those of finished ones."""
        for slot in self._idle_in(conversation):
            slot.awaits_tools = True

    def meant_by_latest(self, lease: Lease) -> str:
        """The conversation to resume by id, if the one that `--continue` chose will not do.

        agy may choose a spare's empty conversation, or one that another process of ours holds.
        """
        chosen = lease.slot.conversation
        if any(blank.init and blank.init.conversation_id == chosen for blank in self._blanks):
            return self._latest.get(cast(Launch, lease.slot.launch).workspace, "")
        shared = any(slot.conversation == chosen for slot in self._sessions if slot is not lease.slot)
        return chosen if shared else ""

    def drop(self, conversation: str) -> None:
        """End the process that waits in a conversation."""
        for slot in self._idle_in(conversation):
            self._retire(slot, self._sessions[slot])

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

    def _idle_in(self, conversation: str) -> list[Slot]:
        idle = (slot for slot in self._sessions if slot.state is SlotState.IDLE)
        return [slot for slot in idle if slot.conversation == conversation]

    def _check_rules(self) -> None:
        """Mark every process as outdated if the user's saved rules have changed: agy reads them once."""
        if (rules := saved_rules()) != self._rules:
            self._rules = rules
            for slot in self._sessions:
                slot.outdated = True

    def _tick(self) -> None:
        """Notice what sends no event: other pools' claims, changed rules, a ready spare and idle timeouts."""
        self._timer = None
        self._budget.exchange(self._wanted)
        self._check_rules()
        for slot, session in self._sessions.items():
            if slot.state is SlotState.SPARE and session.init:
                self._forecast.note_ready(cast(Launch, slot.launch))
        self._rebalance()

    def _rebalance_soon(self) -> None:
        if not self._pending:
            self._pending = True
            asyncio.get_running_loop().call_soon(self._rebalance)

    def _rebalance(self) -> None:
        self._pending = False
        if self._closed:
            return
        now = _now()
        queue = [want for want, (_, granted) in self._queue.items() if not granted.done()]
        limits = Limits(int(self._settings["maxProcesses"]), self._budget.allowance(), self._idle_seconds)
        demands = self._forecast.demands(now)
        plan = decide(list(self._sessions), queue, demands, limits, now)
        for slot in plan.retire:
            self._retire(slot, self._sessions[slot])
        for want, found in plan.serve:
            self._grant(want, found, now)
        for launch in plan.new_spares:
            self._start_spare(cast(Launch, launch), now)
        self._wanted = plan.wanted
        if plan.wanted and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(self._budget.interval(), self._tick)

    def _grant(self, want: Want, found: Slot | None, now: float) -> None:
        call, granted = self._queue.pop(want)
        cold_reason = self._cold_reason(call, want, found, now)
        if cold_reason and not (want.conversation or want.fresh):
            self._forecast.note_miss(call.launch, now)
        slot = found or self._start(
            Slot(want.launch, SlotState.BUSY, now, want.conversation, want.turn), call.latest
        )
        slot.state, slot.awaits_tools = SlotState.BUSY, False
        if self._sessions[slot] in self._blanks:
            self._blanks.remove(self._sessions[slot])
        granted.set_result(Lease(slot, self._sessions[slot], cold_reason, reused=found is not None))

    def _cold_reason(self, call: Call, want: Want, found: Slot | None, now: float) -> str:
        if found and self._sessions[found].init:
            return ""
        if found and now > found.since + _JUST_STARTED_SECONDS:
            return "the spare process was still starting"
        if want.conversation or call.latest:
            return "no process was waiting in this conversation"
        return "the spare process had died" if want.fresh else self._forecast.why_none(call.launch)

    def _start_spare(self, launch: Launch, now: float) -> None:
        self._check_rules()
        try:
            # Since the last call, the folder may have gained a hook that agy would run at its start.
            check_folders(launch)
        except RouteError:
            self._forecast.note_failure(launch)
        else:
            self._blanks.append(self._sessions[self._start(Slot(launch, SlotState.SPARE, now), latest=False)])

    def _start(self, slot: Slot, latest: bool) -> Slot:
        session = self._sessions[slot] = AgySession(self._spawner, self._settings, cast(Launch, slot.launch))
        self._keepers[slot] = self._spawner.own(self._keep(slot, session, latest))
        return slot

    def _retire(self, slot: Slot, session: AgySession) -> None:
        slot.state = SlotState.CLOSING
        session.end()

    async def _keep(self, slot: Slot, session: AgySession, latest: bool) -> None:
        """Run one process from its start until it is gone."""
        try:
            await session.live(slot.conversation, latest=latest)
        finally:
            launch = cast(Launch, slot.launch)
            if slot.state is not SlotState.CLOSING and not session.init:
                # The next start would fail in the same way. A call will find out why.
                self._forecast.note_failure(launch)
            elif slot.state is SlotState.SPARE:
                self._forecast.note_death(launch)
            slot.state = SlotState.CLOSING
            try:
                await session.stop()
            finally:
                del self._sessions[slot], self._keepers[slot]
                self._rebalance()


def _now() -> float:
    """Seconds by a clock that cannot be set and that counts sleep, so no process waits through a night."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    if sys.platform == "darwin":
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    return time.monotonic()
