"""Every decision of the pool, as one pure function: which process serves a call, and which ones wait."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

#: How many conversations outrank even the first spare.
_BEFORE_SPARES = 4
#: A first turn counts as a side call, such as one for a title, beside a conversation this many times larger.
_SIDE_CALL_RATIO = 4
#: Tool results that take longer may never come, and beside such a wait a new process costs little.
_TOOL_SECONDS = 60


class SlotState(Enum):
    """What a process is doing."""

    #: Started for a conversation that has yet to come.
    SPARE = auto()
    BUSY = auto()
    #: Between two turns of its conversation.
    IDLE = auto()
    #: It counts against the limit, and holds its conversation, until it is gone.
    CLOSING = auto()


@dataclass(eq=False, slots=True)
class Slot:
    """One process."""

    launch: Hashable
    state: SlotState
    #: When it became spare or idle.
    since: float
    conversation: str = ""
    turn: int = 0
    tokens: int = 0
    #: A client is running the tools that its last turn called.
    awaits_tools: bool = False
    #: The user has changed agy's rules since it started, so it may take no further turn.
    outdated: bool = False


@dataclass(eq=False, slots=True)
class Want:
    """A call that waits for a process."""

    launch: Hashable
    #: Empty for a new conversation.
    conversation: str = ""
    turn: int = 0
    #: Only a process that is started for it will do.
    fresh: bool = False

    def fits(self, slot: Slot) -> bool:
        state = SlotState.IDLE if self.conversation else SlotState.SPARE
        same_point = (slot.conversation, slot.turn) == (self.conversation, self.turn)
        return slot.state is state and same_point and not self.fresh and slot.launch == self.launch


class Demand(NamedTuple):
    """The spares that one kind of launch should have."""

    launch: Hashable
    spares: int


@dataclass(frozen=True, slots=True)
class Limits:
    """How many processes the pool may have, how many of them may wait, and for how long."""

    processes: int
    idle: int
    idle_seconds: float


@dataclass(slots=True)
class Plan:
    """What the pool should do now."""

    retire: list[Slot] = field(default_factory=list)
    #: Each call that can go on, with its process, or with None where one is to be started.
    serve: list[tuple[Want, Slot | None]] = field(default_factory=list)
    #: The launch of each spare to start.
    new_spares: list[Hashable] = field(default_factory=list)
    #: How many processes would wait if `Limits.idle` allowed any number.
    wanted: int = 0


def decide(
    slots: Sequence[Slot], queue: Sequence[Want], demands: Sequence[Demand], limits: Limits, now: float
) -> Plan:
    """Serve the queue in order, then spend what room is left on idle conversations and spares.

    `demands` has the most recently used launch first.
    """
    plan = Plan()
    in_demand = [demand.launch for demand in demands]
    resting: list[Slot] = []
    for slot in sorted(slots, key=lambda slot: slot.since):
        if slot.state in (SlotState.SPARE, SlotState.IDLE):
            is_spare = slot.state is SlotState.SPARE
            is_needed = slot.launch in in_demand if is_spare else now < slot.since + limits.idle_seconds
            (resting if is_needed and not slot.outdated else plan.retire).append(slot)
    free = _serve(plan, slots, resting, queue, demands, limits.processes - len(slots), now)

    busy = [slot.turn for slot in slots if slot.state is SlotState.BUSY] + [
        want.turn for want, _ in plan.serve
    ]
    ranked = _ranked(resting, demands, now)[: max(limits.processes - len(busy), 0)]
    kept = ranked[: limits.idle]
    plan.retire += [slot for slot in resting if slot not in kept]
    # A conversation in mid-turn is about to want its place back. A spare started there would be wasted.
    returning = sum(turn > 0 for turn in busy)
    missing = [place for place in kept[: max(limits.idle - returning, 0)] if isinstance(place, Demand)]
    still_queued = len(queue) - len(plan.serve)
    plan.new_spares = [demand.launch for demand in missing[: max(free - still_queued, 0)]]
    plan.wanted = len(ranked) + returning
    return plan


def _serve(
    plan: Plan,
    slots: Sequence[Slot],
    resting: list[Slot],
    queue: Sequence[Want],
    demands: Sequence[Demand],
    free: int,
    now: float,
) -> int:
    """Find each call a process, or make room for one. Returns how many more processes may start."""

    def retire(leaving: Sequence[Slot]) -> None:
        for slot in leaving:
            resting.remove(slot)
            plan.retire.append(slot)

    # The slots on their way out that an earlier call already waits for.
    claimed: set[Slot] = set()
    in_use = {slot.conversation for slot in slots if slot.state is SlotState.BUSY}
    for want in queue:
        if want.conversation and want.conversation in in_use:
            continue
        in_use.add(want.conversation)
        if match := next(filter(want.fits, resting), None):
            resting.remove(match)
            plan.serve.append((want, match))
        elif holders := [slot for slot in slots if want.conversation == slot.conversation != ""]:
            # agy does not lock a conversation, so the old process must be gone before the next starts.
            retire([slot for slot in holders if slot in resting])
            claimed.update(holders)
        elif free > 0:
            free -= 1
            plan.serve.append((want, None))
        elif (
            leaving := {*plan.retire, *(slot for slot in slots if slot.state is SlotState.CLOSING)} - claimed
        ):
            claimed.add(next(slot for slot in slots if slot in leaving))
        elif resting:
            worst_first = [each for each in _ranked(resting, demands, now)[::-1] if isinstance(each, Slot)]
            victim = min(worst_first, key=lambda slot: any(other.fits(slot) for other in queue))
            retire([victim])
            claimed.add(victim)
        else:
            break
    return free


def _ranked(resting: Sequence[Slot], demands: Sequence[Demand], now: float) -> list[Slot | Demand]:
    """Order the waiting processes by their worth, the best first. `resting` has the oldest first.

    A `Demand` stands for a spare that has yet to be started.
    """
    conversations = [slot for slot in reversed(resting) if slot.state is SlotState.IDLE]
    largest = max((slot.tokens for slot in conversations), default=0)
    awaiting = [slot for slot in conversations if slot.awaits_tools and now < slot.since + _TOOL_SECONDS]
    continued = [slot for slot in conversations if slot.turn > 1]
    main = [slot for slot in conversations if slot.turn > 1 or slot.tokens * _SIDE_CALL_RATIO >= largest]
    # Whatever it looks like, the conversation that has just had a turn may have the next at once.
    likely = list(dict.fromkeys([*(awaiting or [*main[:1], *continued[:1]]), *conversations[:1]]))
    older = [slot for slot in main if slot not in likely]
    # Beyond the newest, a conversation that has been continued before is the likelier to go on.
    older[1:] = sorted(older[1:], key=lambda slot: slot.turn < 2)
    side_calls = [slot for slot in conversations if slot not in main and slot not in likely]

    # The first spare of each launch, then the second of each, and so on.
    rounds: list[list[Slot | Demand]] = [[] for _ in range(max([3, *(each.spares for each in demands)]))]
    surplus: list[Slot] = []
    for demand in demands:
        spares = [slot for slot in resting if slot.state is SlotState.SPARE and slot.launch == demand.launch]
        for number in range(demand.spares):
            rounds[number].append(spares[number] if number < len(spares) else demand)
        surplus += spares[demand.spares :]
    for later in rounds[1:]:
        # Else two launches that are used in turn would stop and start each other's spare at every call.
        later.sort(key=lambda place: isinstance(place, Demand))
    first, second, third, *further = rounds
    return [
        *likely[:_BEFORE_SPARES],
        *first[:1],
        *likely[_BEFORE_SPARES:],
        *first[1:],
        *second,
        *third,
        *older[:1],
        *(place for later in further for place in later),
        *older[1:],
        *side_calls,
        *surplus,
    ]
