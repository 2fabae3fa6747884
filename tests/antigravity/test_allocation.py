"""The pool's decisions, under any order of arrivals, endings and deaths."""

import itertools
import time
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_antigravity.agy.allocation import Demand, Limits, Slot, SlotState, Want, decide
from harness_antigravity.agy.budget import Budget, Claim, share
from harness_antigravity.agy.forecast import Forecast
from harness_antigravity.agy.launch import Containment, Launch

RESTING = (SlotState.SPARE, SlotState.IDLE)


class World:
    """Carries out each plan as the pool does, and checks it."""

    def __init__(self, limits):
        self.limits = limits
        self.slots, self.queue = [], []
        self.demands, self.now = [], 0
        self.ids = (f"c{number}" for number in itertools.count())

    def act(self, action, number):
        def some(*states):
            found = [slot for slot in self.slots if slot.state in states]
            return found[number % len(found)] if found else None

        if action == "new":
            self.queue.append(Want("abc"[number % 3], fresh=number > 20))
        elif (
            action == "follow"
            and (slot := some(SlotState.IDLE, SlotState.BUSY, SlotState.CLOSING))
            and slot.conversation
        ):
            self.queue.append(Want(slot.launch, slot.conversation, slot.turn + (number > 16)))
        elif action == "answer" and (slot := some(SlotState.BUSY)):
            slot.state, slot.since, slot.turn = SlotState.IDLE, self.now, slot.turn + 1
            slot.tokens, slot.awaits_tools = 10 ** (number % 4), number % 3 == 0
            others = [demand for demand in self.demands if demand.launch != slot.launch]
            self.demands = [Demand(slot.launch, number % 5), *others]
        elif action == "outdate":
            for slot in self.slots:
                slot.outdated = True
        elif action == "share":
            self.limits = replace(self.limits, idle=number % 8)
        elif action == "die" and (slot := some(SlotState.BUSY, *RESTING)):
            slot.state = SlotState.CLOSING
        elif action == "gone" and (slot := some(SlotState.CLOSING)):
            self.slots.remove(slot)
        elif action == "cancel" and self.queue:
            del self.queue[number % len(self.queue)]
        elif action == "wait":
            self.now += number
            self.demands = self.demands[: number % 4]
        self.rebalance()

    def rebalance(self):
        plan = decide(self.slots, self.queue, self.demands, self.limits, self.now)
        touched = plan.retire + [slot for _, slot in plan.serve if slot]
        assert len(set(touched)) == len(touched)
        assert all(slot.state in RESTING for slot in touched), "a process at work is left alone"
        for slot in plan.retire:
            slot.state = SlotState.CLOSING
        for want, slot in plan.serve:
            self.serve(want, slot)
        self.slots += [Slot(launch, SlotState.SPARE, self.now) for launch in plan.new_spares]
        self.check()
        again = decide(self.slots, self.queue, self.demands, self.limits, self.now)
        assert (again.retire, again.new_spares) == ([], []), "a plan leaves nothing to undo"

    def serve(self, want, slot):
        passed = [other for other in self.queue[: self.queue.index(want)] if not other.conversation]
        leaving = sum(each.state is SlotState.CLOSING for each in self.slots)
        assert len(passed) <= (leaving if slot else 0), (
            "nobody is overtaken unless room is being made for them"
        )
        self.queue.remove(want)
        assert not (slot and slot.outdated)
        if slot:
            assert (slot.launch, slot.conversation, slot.turn, False) == (
                want.launch,
                want.conversation,
                want.turn,
                want.fresh,
            )
        else:
            self.slots.append(slot := Slot(want.launch, SlotState.BUSY, self.now, turn=want.turn))
        slot.state, slot.conversation = SlotState.BUSY, want.conversation or next(self.ids)

    def check(self):
        states = Counter(slot.state for slot in self.slots)
        assert len(self.slots) <= self.limits.processes
        assert states[SlotState.SPARE] + states[SlotState.IDLE] <= self.limits.idle
        held = [slot.conversation for slot in self.slots if slot.conversation]
        assert len(set(held)) == len(held), "two processes share a conversation"
        assert all(
            self.now - slot.since < self.limits.idle_seconds
            for slot in self.slots
            if slot.state is SlotState.IDLE
        )
        spares = {slot.launch for slot in self.slots if slot.state is SlotState.SPARE}
        assert spares <= {demand.launch for demand in self.demands}
        assert not self.queue or states[SlotState.BUSY] or states[SlotState.CLOSING], (
            "a call waits for nothing"
        )


ACTIONS = 3 * ["new", "follow", "answer", "answer", "gone"] + ["die", "cancel", "wait", "outdate", "share"]


@settings(max_examples=150)
@given(st.builds(Limits, st.integers(1, 8), st.integers(0, 7), st.just(30)), st.randoms(use_true_random=True))
def test_limits_and_fairness_hold_and_every_call_is_served(limits, random):
    world = World(limits)
    for _ in range(120):
        world.act(random.choice(ACTIONS), random.randrange(24))
    for _ in range(3 * len(world.queue) + limits.processes):
        world.act("answer", 0)
        world.act("gone", 0)
    assert not world.queue


def idle(name, since, turn=1, tokens=10_000, **fields):
    return Slot("a", SlotState.IDLE, since, name, turn, tokens, **fields)


def test_room_is_made_from_a_spare_first_and_from_a_wanted_conversation_last():
    wanted, other, spare = idle("x", 0), idle("y", 1), Slot("a", SlotState.SPARE, 2)
    follow_up = Want("a", "x", 1)
    queue = [Want("b"), Want("b"), follow_up]
    plan = decide([wanted, other, spare], queue, [Demand("a", 1)], Limits(3, 6, 30), 3)
    assert (plan.retire, plan.serve) == ([spare, other], [(follow_up, wanted)])


@given(
    st.lists(st.tuples(st.booleans(), st.integers(1, 3), st.integers(0, 9999)), max_size=8), st.integers(0, 7)
)
def test_a_conversation_that_awaits_tools_outranks_every_finished_one(conversations, allowance):
    slots = [
        idle(str(since), since, turn, tokens, awaits_tools=awaits)
        for since, (awaits, turn, tokens) in enumerate(conversations)
    ]
    plan = decide(slots, [], [Demand("a", 4), Demand("b", 1)], Limits(8, allowance, 30), 9)
    kept_finished = [slot for slot in slots if not slot.awaits_tools and slot not in plan.retire]
    assert not (kept_finished and any(slot.awaits_tools for slot in plan.retire))


def test_tool_calls_that_were_never_answered_do_not_keep_out_a_conversation_in_use():
    abandoned, chat = [idle(name, 0, awaits_tools=True) for name in "xy"], idle("chat", 100)
    assert decide([*abandoned, chat], [], [], Limits(8, 2, 300), 101).retire == abandoned[:1]


def test_the_conversation_that_has_just_finished_outranks_older_ones_and_spares():
    older = [idle("parent", 0, awaits_tools=True), idle("x", 1, turn=5), idle("y", 2, turn=5)]
    newest = idle("small", 3, tokens=900)
    plan = decide([*older, newest], [], [Demand(launch, 4) for launch in "abcd"], Limits(8, 6, 30), 4)
    assert plan.retire == older[1:]


def test_an_earlier_side_call_gives_way_to_the_conversation_before_it_and_to_spares():
    main, side_calls = idle("main", 0), [idle(name, 1, tokens=900) for name in ("title", "tags")]
    plan = decide([main, *side_calls], [], [Demand("a", 4), Demand("b", 1)], Limits(8, 6, 30), 2)
    assert (plan.retire, plan.new_spares) == (side_calls[:1], list("abaa"))


def test_a_title_that_is_nearly_as_large_does_not_displace_a_conversation_that_has_gone_on():
    main, title = idle("main", 0, turn=3), idle("title", 1, tokens=9000)
    plan = decide([main, title], [], [Demand(launch, 4) for launch in "abc"], Limits(8, 6, 30), 2)
    assert (plan.retire, plan.new_spares) == ([], list("abca"))


def test_only_the_busiest_model_has_a_spare_for_images_until_another_gets_one():
    main, small = (Launch(Containment.TEXT_ONLY, model=model) for model in ("main", "small"))
    forecast = Forecast(1, 300)

    def for_images():
        return {each.launch.model for each in forecast.demands(0) if each.launch.attachments}

    for launch in (main, small):
        forecast.expect(replace(launch, attachments="folder"), 1, 0)
        forecast.expect(launch, 2, 0)
    assert for_images() == {"main"}
    forecast.note_call(small)
    assert for_images() == {"small"}
    forecast.note_call(replace(main, attachments="folder"))
    assert for_images() == {"main", "small"}


def test_neither_a_turn_in_progress_nor_two_models_in_turn_waste_a_spare():
    spares = [Slot(launch, SlotState.SPARE, 0) for launch in "aab"]
    conversation, limits = idle("x", 0, awaits_tools=True), Limits(8, 4, 30)
    for state, launches in itertools.product((SlotState.IDLE, SlotState.BUSY), ("ab", "ba")):
        conversation.state = state
        plan = decide([conversation, *spares], [], [Demand(launch, 4) for launch in launches], limits, 1)
        assert (plan.retire, plan.new_spares) == ([], [])


claims = st.lists(st.builds(Claim, st.integers(0, 9), st.integers(0, 400)), min_size=1, max_size=10)


def shares(budget, pools):
    return [
        min(pool.wanted, share(budget, pool.used_at, pools[:at] + pools[at + 1 :]))
        for at, pool in enumerate(pools)
    ]


@given(st.integers(0, 8), claims)
def test_pools_that_each_work_out_their_share_stay_within_the_budget_and_waste_none(budget, pools):
    assert sum(shares(budget, pools)) <= budget
    untied = [Claim(pool.wanted, pool.used_at + at / 100) for at, pool in enumerate(pools)]
    assert sum(shares(budget, untied)) == min(budget, sum(pool.wanted for pool in pools))


def test_pools_in_use_share_equally_and_an_unused_one_gives_way():
    divisions = [shares(6, [Claim(6, 0), Claim(6, later)]) for later in (1, 61, 181)]
    assert divisions == [[3, 3], [2, 4], [0, 6]]


@pytest.mark.parametrize("jump", [-3600, 3600])
def test_the_pool_in_use_has_the_last_place_after_the_clock_jumps(tmp_path, monkeypatch, jump):
    def pool(name):
        (tmp_path / name).mkdir()
        budget = Budget(1, lambda: tmp_path / name)
        budget.mark_used()
        budget.exchange(1)
        return budget

    earlier, real = pool("run-earlier"), time.time
    monkeypatch.setattr(time, "time", lambda: real() + jump)
    later = pool("run-later")
    earlier.exchange(1)
    assert (earlier.allowance(), later.allowance()) == (0, 1)


def test_an_unused_pool_wakes_less_often_and_keeps_its_share(tmp_path, monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    for name in ("run-a", "run-b"):
        (tmp_path / name).mkdir()
    one, other = Budget(1, lambda: tmp_path / "run-a"), Budget(1, lambda: tmp_path / "run-b")
    one.mark_used()
    in_use = one.interval()
    clock[0] += 60
    one.exchange(1)
    other.exchange(1)
    clock[0] += 2 * one.interval()
    other.exchange(1)
    assert (one.interval() > in_use, other.allowance()) == (True, 0)
