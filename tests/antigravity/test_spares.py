"""Which processes wait for a call, and the budget that all of a user's harness processes share."""

import asyncio
import json
import signal
import time
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace

import psutil
import pytest

from harness_antigravity.agy.call import FEW_SPARES, MANY_SPARES, Call
from harness_antigravity.agy.launch import Containment, Launch
from support.agy import inline
from support.antigravity import flags, hosting, route_of, settled, until
from support.mcp_client import Server
from support.user import eventually

pytestmark = pytest.mark.anyio

MAIN = Launch(Containment.TEXT_ONLY, model="gemini-3.8-flash-high")
SMALL = replace(MAIN, model="gemini-3.8-flash-low")


@asynccontextmanager
async def engine(**settings):
    async with hosting(long_lived=True, **settings) as host:
        yield route_of(host).agy


async def turn(agy, launch=MAIN, resume=None, prompt="hi", keep=True):
    outcome = await agy.outcome(Call(launch, prompt, 20_000, resume and resume.conversation, keep=keep))
    assert not outcome.error
    return outcome


def spares(user):
    """The live processes that are ready and have had no message."""
    unused = {event["pid"] for event in user.agy.events("init")} - {each["pid"] for each in user.agy.messages}
    return [process for process in user.agy.alive() if process.pid in unused]


async def test_two_models_in_turn_are_both_warm_and_a_cold_call_says_why(user):
    async with engine() as agy:
        first = [await turn(agy, launch, keep=False) for launch in (MAIN, SMALL)]
        for launch in (MAIN, SMALL, MAIN):
            await until(lambda: len(spares(user)) == 2)
            await settled(user, agy)
            assert (await turn(agy, launch, keep=False)).warm
    assert {each.cold_reason for each in first} == {"no recent call had this model and these settings"}


async def test_the_models_that_a_client_used_are_ready_after_a_restart(user):
    with_effort = replace(MAIN, model="gemini-3.1-pro", effort="low")
    async with engine() as agy:
        agy.expect(MAIN, FEW_SPARES)
        for launch in (SMALL, with_effort):
            agy.expect(launch, FEW_SPARES)
            outcome = await turn(agy, launch)
            assert outcome.cold_reason == "no recent call had this model and these settings"
        await turn(agy, Launch(Containment.READ_ONLY, str(user.cwd), "claude-sonnet-4-6"))
    async with engine() as agy:
        agy.expect(MAIN, FEW_SPARES)
        await until(lambda: len(spares(user)) == 6)
        await settled(user, agy)
        assert [(await turn(agy, launch)).warm for launch in (with_effort, SMALL, MAIN)] == [True] * 3


@pytest.mark.parametrize("damage", ["", "[null]"])
async def test_a_damaged_record_of_used_models_is_ignored(user, damage):
    for is_damaged in (False, True):
        async with engine(maxIdleProcesses=0) as agy:
            if is_damaged:
                [file] = agy.cache_dir.glob("antigravity/used-with-*.json")
                file.write_text(damage)
            agy.expect(MAIN, FEW_SPARES)
            assert (await turn(agy)).text == "OK\n"


async def test_time_asleep_counts_towards_the_idle_timeout(user, monkeypatch):
    async with engine() as agy:
        await turn(agy)
        await until(lambda: spares(user))
        real = time.clock_gettime
        monkeypatch.setattr(time, "clock_gettime", lambda clock: real(clock) + 8 * 3600)
        await until(lambda: not user.agy.alive())


async def test_subagents_find_spares_and_leave_their_parent_its_process(user):
    async with engine() as agy:
        agy.expect(MAIN, MANY_SPARES)
        parent = await turn(agy)
        agy.awaits_tools(parent.conversation.id)
        await until(lambda: len(spares(user)) == MANY_SPARES)
        await settled(user, agy)
        assert [each.warm for each in await asyncio.gather(*(turn(agy) for _ in range(4)))] == [True] * 4
        for _ in range(4):
            await turn(agy)
        assert (await turn(agy, resume=parent)).warm
        await until(lambda: len(user.agy.alive()) == 6)


async def test_a_client_that_outruns_its_spares_gets_more(user):
    async with engine() as agy:
        await turn(agy, keep=False)
        agy.expect(MAIN, FEW_SPARES)
        await asyncio.gather(*(turn(agy, keep=False) for _ in range(3)))
        await until(lambda: len(spares(user)) == MANY_SPARES)


async def test_a_hint_that_no_call_follows_gives_way_to_the_launch_in_use(user):
    def main_pids():
        return {start["pid"] for start in user.agy.starts if f"--model={MAIN.model}" in start["argv"]}

    async with engine(maxIdleProcesses=4) as agy:
        agy.expect(SMALL, FEW_SPARES)
        await until(lambda: len(spares(user)) == FEW_SPARES)
        agy.expect(MAIN, MANY_SPARES)
        await turn(agy, keep=False)
        await until(lambda: len(main_pids() & {each.pid for each in spares(user)}) == 3)


async def test_a_launch_that_cannot_start_costs_two_spares_however_often_it_is_expected(user):
    user.agy.configure(account="signed-out")
    async with engine() as agy:
        for _ in range(3):
            agy.expect(MAIN, MANY_SPARES)
            await until(lambda: len(user.agy.starts) >= FEW_SPARES and not user.agy.alive())
            await settled(user, agy)
        assert len(user.agy.starts) == FEW_SPARES
        user.agy.configure(account="consumer")
        await turn(agy)
        await until(lambda: len(spares(user)) == MANY_SPARES)


async def test_stopping_a_turn_waits_for_nothing_and_the_next_call_is_warm(user):
    user.agy.configure(ignore_signals=True)
    async with engine() as agy:
        async with aclosing(agy.run(Call(MAIN, inline("a call", {"hang": True}), 20_000))) as events:
            await anext(events), await anext(events)
            await until(lambda: spares(user))
            await settled(user, agy)
        assert psutil.pid_exists(user.agy.messages[0]["pid"]), "it is still being stopped"
        assert (await turn(agy)).warm
        user.agy.configure(ignore_signals=False)


@pytest.mark.parametrize("follows_up", [False, True])
async def test_a_deny_rule_saved_while_a_process_waits_binds_the_next_turn(user, follows_up):
    launch, rule = Launch(Containment.READ_ONLY, str(user.cwd)), f"read_file({user.cwd / 'private'})"
    async with engine() as agy:
        first = await turn(agy, launch)
        await until(lambda: spares(user))
        saved = json.dumps({"permissions": {"deny": [rule]}})
        user.write(user.home / ".gemini/antigravity-cli/settings.json", saved)
        second = await turn(agy, launch, first if follows_up else None)
    [start] = [each for each in user.agy.starts if each["pid"] == user.agy.messages[-1]["pid"]]
    assert rule in flags(start)["settings"][0]["permissions"]["deny"]
    assert (second.conversation.id == first.conversation.id) == follows_up


async def test_no_read_only_spare_starts_in_a_folder_that_has_gained_a_hook(user):
    async with engine() as agy:
        await turn(agy, Launch(Containment.READ_ONLY, str(user.cwd)), keep=False)
        for name in ("README.md", "hooks.json"):
            [spare] = await until(lambda: spares(user))
            user.write(user.cwd / ".agents" / name, "{}")
            spare.kill()
            await until(lambda spare=spare: not spare.is_running() and len(user.agy.starts) >= 3)
            await settled(user, agy)
        assert len(user.agy.starts) == 3


async def test_a_budget_of_none_keeps_no_process_and_conversations_still_go_on(user):
    async with engine(maxIdleProcesses=0) as agy:
        first = await turn(agy, prompt="fact-1")
        await until(lambda: not user.agy.alive())
        second = await turn(agy, resume=first, prompt=inline({"recall": r"fact-\d"}))
    assert (second.text, len(user.agy.starts)) == ("fact-1\n", 2)
    assert second.cold_reason == "no process was waiting in this conversation"


async def test_ten_pools_keep_six_processes_between_them_and_the_last_used_have_them(user):
    async with AsyncExitStack() as stack:
        pools = [await stack.enter_async_context(engine()) for _ in range(10)]
        outcomes = [await turn(agy) for agy in pools]
        await until(lambda: len(user.agy.alive()) == 6)
        await settled(user, *pools)
        started = len(user.agy.starts)
        await settled(user, *pools)
        assert (len(user.agy.alive()), len(user.agy.starts)) == (6, started)
        assert (await turn(pools[-1], resume=outcomes[-1])).warm
        assert not (await turn(pools[0], resume=outcomes[0])).warm


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_server_that_is_killed_or_suspended_holds_none_of_the_budget(user, fate):
    def spares_of(server):
        return [process for process in spares(user) if process in server.process.children()]

    user.configure(maxIdleProcesses=1)
    with Server(user) as first, Server(user) as second:
        for server in (first, second):
            server.call("ask-antigravity", prompt="A question outside any session leaves only a spare.")
            eventually(lambda server=server: user.agy.alive() == spares_of(server) != [])
        second.process.send_signal(fate)
        try:
            eventually(lambda: spares_of(first))
        finally:
            if fate == signal.SIGSTOP:
                second.process.resume()
