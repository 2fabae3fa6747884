"""Spares, the process limit, and that nothing is left running however a call or the host ends."""

import asyncio
import gc
import os
import random
import signal
from contextlib import aclosing, suppress
from pathlib import Path

import anyio
import psutil
import pytest

from harness import ErrorCode, TextDelta
from harness_antigravity.agy import session
from harness_antigravity.agy.call import Call, Conversation
from harness_antigravity.agy.launch import Containment, Launch
from harness_antigravity.route.reply import Reply
from support.agy import inline
from support.antigravity import (
    answer_to,
    asking,
    error_of,
    flags,
    going_on,
    hosting,
    route_of,
    settled,
    until,
)
from support.user import eventually

pytestmark = pytest.mark.anyio

COMMAND = inline({"tool": "run_command", "args": {"CommandLine": "exec env -i sleep 600"}})
RECALL = inline({"recall": r"fact-[\d.]+"})


def ready(user):
    return [event["pid"] for event in user.agy.events("init")]


async def test_a_spare_comes_after_first_use_and_serves_only_its_exact_launch(user):
    async with hosting(long_lived=True) as host:
        assert host.routes
        await settled(user, route_of(host).agy)
        assert not user.agy.starts
        await host.ask("first")
        await until(lambda: len(ready(user)) == 2)
        await host.ask("second")
        await until(lambda: len(ready(user)) == 3)
        await host.ask(asking("third", model="claude-sonnet-4-6"))
        await until(lambda: len(ready(user)) == 5)
    assert [message["pid"] for message in user.agy.messages] == [ready(user)[n] for n in (0, 1, 3)]
    assert flags(user.agy.starts[4])["model"] == ["claude-sonnet-4-6"]


async def test_a_hint_starts_the_process_that_the_call_then_uses(user):
    async with hosting(long_lived=True) as host:
        route_of(host).prepare(asking(""))
        (spare,) = await until(lambda: ready(user))
        await host.ask("hi")
    assert user.agy.messages[0]["pid"] == spare


async def test_a_dead_spare_is_replaced_unnoticed_but_not_for_ever(user):
    async with hosting(long_lived=True) as host:
        route_of(host).prepare(asking(""))
        for count in (1, 2, 3):
            await until(lambda count=count: len(ready(user)) == count)
            user.agy.alive()[0].kill()
        await until(lambda: not user.agy.alive())
        await settled(user, route_of(host).agy)
        assert len(user.agy.starts) == 3
        route_of(host).prepare(asking(""))
        await until(lambda: len(ready(user)) == 4)
        user.agy.alive()[0].kill()
        assert (await host.ask("hi")).text == "OK\n"


async def test_a_failing_start_is_not_retried(user):
    user.agy.configure(account="signed-out")
    async with hosting(long_lived=True) as host:
        route_of(host).prepare(asking(""))
        await until(lambda: user.agy.starts and not user.agy.alive())
        assert (await error_of(host, "hi")).code == ErrorCode.AUTH
        await settled(user, route_of(host).agy)
    assert len(user.agy.starts) <= 2


async def test_idle_processes_are_few_and_all_retire(user):
    async with hosting() as host:
        for number in range(8):
            await host.ask(str(number))
        await until(lambda: [process.pid for process in user.agy.alive()] == ready(user)[2:])
    async with hosting(long_lived=True, idleTimeoutMs=300) as host:
        await host.ask("hi")
        await until(lambda: len(user.agy.starts) == 10 and not user.agy.alive())
        await until(lambda: not list(user.config.rglob("*.log")))


async def test_calls_past_the_limit_are_served_in_order_or_time_out_waiting(user):
    async with hosting(maxProcesses=1) as host:
        await asyncio.gather(*(host.ask(str(number)) for number in range(4)))
        assert [message["text"] for message in user.agy.messages] == list("0123")
        blocking = asyncio.create_task(answer_to(host, inline({"hang": True})))
        await until(lambda: len(user.agy.messages) == 5)
        late = await route_of(host).agy.outcome(Call(Launch(Containment.TEXT_ONLY), "hi", 50))
    assert (late.error.code, "`maxProcesses`" in late.error.message) == (ErrorCode.TIMEOUT, True)
    assert (await blocking).finish.kind == "aborted"


async def test_a_start_that_hangs_has_a_deadline_of_its_own(user, monkeypatch):
    monkeypatch.setattr(session, "START_SECONDS", 0.2)
    user.agy.configure(hang_at_start=True)
    async with hosting() as host:
        assert "did not start" in (await error_of(host, "hi")).message


async def test_a_cancel_scope_ends_agy_and_its_command_while_the_host_lives(user):
    async with hosting(textOnly=False, skipPermissions=True) as host:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(host.ask, COMMAND)
            await until(lambda: user.agy.events("child"))
            tasks.cancel_scope.cancel()
        assert not await asyncio.to_thread(user.agy.survivors)


async def test_a_child_that_holds_the_pipes_of_a_crashed_agy_is_neither_awaited_nor_left(user):
    user.agy.configure(hold_stdout=True)
    async with hosting() as host:
        answer = await answer_to(host, inline("half", {"crash": 7}))
        assert (answer.text, "exited with 7" in answer.finish.error.message) == ("half", True)
        assert not await asyncio.to_thread(user.agy.survivors)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL, "timeout"])
def test_a_deaf_agy_and_its_children_are_gone_3_seconds_after(user, ending):
    user.agy.configure(ignore_signals=True, hold_stdout=True)
    user.configure(
        textOnly=False,
        skipPermissions=True,
        printTimeout="0",
        timeoutMs=1500 if ending == "timeout" else 60_000,
    )
    with user.start("ask", "--format", "ndjson", COMMAND) as harness:
        eventually(lambda: len(user.agy.events("child")) == 2)
        if ending == "timeout":
            assert any("TIMEOUT" in line for line in iter(harness.stdout.readline, ""))
        else:
            harness.send_signal(ending)
        assert not user.agy.survivors(within=3)
    eventually(lambda: not Path(flags(user.agy.starts[0])["log-file"][0]).parent.exists())


def test_an_agy_that_hangs_after_its_answer_does_not_hang_us(user):
    user.agy.configure(hang_at_exit=True)
    assert user.run("ask", "Reply with exactly: pong").stdout == "pong\n"
    assert "62.5%" in user.run("quota").stdout
    assert not user.agy.alive()


async def test_a_caller_can_wait_until_a_cancelled_conversation_is_free(user):
    user.agy.configure(ignore_signals=True)
    async with hosting() as host:
        agy = route_of(host).agy
        async with aclosing(
            agy.run(Call(Launch(Containment.AGENT), inline("a", {"hang": True}), 20_000))
        ) as events:
            started, _ = await anext(events), await anext(events)
        assert user.agy.alive()
        await agy.closed(started.conversation_id)
        assert not user.agy.alive()


async def test_an_ended_call_is_freed_without_a_collection(user):
    def held():
        return sum(type(it) in (session.AgySession, Reply) for it in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = held()
        async with hosting() as host:
            await error_of(host, inline({"fail": "quota"}))
        assert held() <= before
    finally:
        gc.enable()


async def test_a_signal_from_elsewhere_aborts_the_call(user):
    async with hosting() as host:
        async for chunk in host.stream(inline("half", {"hang": True})):
            if isinstance(chunk, TextDelta):
                user.agy.alive()[0].terminate()
    assert chunk.kind == "aborted"


async def test_a_process_that_has_missed_a_turn_is_retired_before_the_resume(user):
    launch = Launch(Containment.AGENT, str(user.cwd))
    async with hosting() as here, hosting() as elsewhere:

        async def turn(host, prompt, resume):
            return await route_of(host).agy.outcome(Call(launch, prompt, 20_000, resume, keep=True))

        first = await turn(here, "fact-1", None)
        second = await turn(elsewhere, "fact-2", first.conversation)
        third = await turn(here, RECALL, second.conversation)
        fourth = await turn(here, RECALL, third.conversation)
        lost = await turn(here, "never sent", Conversation("unknown"))
    assert [(each.text, each.warm) for each in (third, fourth)] == [
        ("fact-1 fact-2\n", warm) for warm in (False, True)
    ]
    assert (lost.lost, len(user.agy.messages)) == (True, 4)


@pytest.mark.parametrize("spare_is_newer", [True, False])
async def test_the_latest_conversation_is_never_a_spares_nor_shared(user, spare_is_newer):
    launch = Launch(Containment.AGENT, str(user.cwd))
    async with hosting(long_lived=True) as host:
        agy = route_of(host).agy
        first = await agy.outcome(Call(launch, "fact-1", 20_000, keep=True))
        await until(lambda: len(ready(user)) == 2)
        (user.agy.folder / "conversations" / user.agy.events("init")[spare_is_newer]["conversation"]).touch()
        latest = await agy.outcome(Call(launch, RECALL, 20_000, latest=True))
    assert [message["pid"] for message in user.agy.messages] == [ready(user)[0]] * 2
    assert (latest.text, latest.conversation.id) == ("fact-1\n", first.conversation.id)


async def test_two_programs_that_continue_the_latest_conversation_at_once_lose_no_turn(user):
    launch = Launch(Containment.AGENT, str(user.cwd))
    async with hosting() as host:
        await route_of(host).agy.outcome(Call(launch, "fact-1", 20_000))
    async with hosting() as one, hosting() as other:
        calls = [
            route_of(host).agy.outcome(
                Call(
                    launch,
                    f"fact-{number} {inline({'sleep': 0.3}, {'recall': 'fact-[0-9]'})}",
                    20_000,
                    latest=True,
                )
            )
            for number, host in enumerate([one, other], 2)
        ]
        outcomes = await asyncio.gather(*calls)
    assert sorted(len(outcome.text.split()) for outcome in outcomes) == [2, 3]


async def test_64_conversations_with_cancels_and_kills_each_get_their_own_answers(user):
    chance, most, survived = random.Random(5), 0, 0
    user.agy.configure(first_token=0.01, token_delay=0.002, delta_chars=8)

    async def converse(host, number):
        nonlocal survived
        facts = [f"fact-{number}.{turn}" for turn in range(3)]
        request = asking(f"{facts[0]} {RECALL}")
        for turn in range(3):
            while True:
                with anyio.move_on_after(chance.uniform(0, 0.1) if chance.random() < 0.15 else 120):
                    if not (answer := await answer_to(host, request)).finish.error:
                        break
                    assert answer.finish.error.code == ErrorCode.SERVER
                survived += 1
            # A replayed history also holds the facts in the earlier answers.
            assert list(dict.fromkeys(answer.text.split())) == facts[: turn + 1]
            request = going_on(request, answer, f"fact-{number}.{turn + 1} {RECALL}")

    async def harass():
        nonlocal most
        while True:
            await asyncio.sleep(0.03)
            running = []
            for child in psutil.Process().children():
                with suppress(psutil.Error):
                    if str(user.agy.command) in child.cmdline():
                        running.append(child)
            most = max(most, len(running))
            if running and chance.random() < 0.3:
                with suppress(psutil.Error):
                    chance.choice(running).kill()

    descriptors = psutil.Process().num_fds()
    async with hosting(long_lived=True) as host, anyio.create_task_group() as tasks:
        tasks.start_soon(harass)
        await asyncio.gather(*(converse(host, number) for number in range(64)))
        tasks.cancel_scope.cancel()
    assert (1 < most <= 8, survived > 5, user.agy.alive()) == (True, True, [])
    await until(lambda: psutil.Process().num_fds() <= descriptors)


async def test_a_private_folder_that_a_power_cut_left_goes_after_a_week(user):
    old, recent = (user.write(f"cache/antigravity/run-{name}/1.log", "me@example.com") for name in "ab")
    os.utime(old.parent, (0, 0))
    async with hosting() as host:
        await host.ask("hi")
    assert (old.parent.exists(), recent.exists()) == (False, True)


def test_a_one_off_question_loads_no_library_for_locks_or_for_finding_processes(user):
    result = user.run("ask", "hi", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.stdout, loaded & {"asyncio", "filelock", "psutil"}) == ("OK\n", {"asyncio"})
