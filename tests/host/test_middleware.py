"""Middleware: its order, what it may do to a call, and that no call skips it."""

import asyncio
import json
import sys

import pytest

import harness
from support.user import eventually

pytestmark = pytest.mark.anyio


def meddler(word):
    return {"name": "meddler", "config": {"word": word}}


async def test_middleware_runs_in_row_order_and_sees_the_name_as_it_was_typed(rows):
    rows(route={}, outer=meddler("<"), inner=meddler(">"))
    async with harness.open_host() as host:
        answer = await host.ask(harness.Request((harness.Message.user('["hi"]'),), model="grey"))
    # The whole block follows the edited deltas, so a front end that does not stream gets the edit too.
    assert answer.text == "hi><"
    assert (answer.finish.route, answer.finish.model, answer.usage) == ("parrot", "grey", harness.Usage(3, 4))
    seen = sys.modules["meddler_plugin"].seen
    assert seen == [("<", "grey"), (">", "grey"), (">", "done"), ("<", "done")]


async def test_middleware_may_return_the_stream_of_a_changed_request(rows):
    rows(route={}, guard=meddler("hand_on"))
    async with harness.open_host() as host:
        assert (await host.ask('["{model}"]')).text == "other"


@pytest.mark.parametrize(
    ("word", "prompt", "text"),
    [("retry", '["a", {"fail": "SERVER"}]', "again"), ("censor", '["a sec", "ret"]', "a ***")],
)
async def test_middleware_may_try_again_or_hold_text_back(rows, word, prompt, text):
    rows(route={}, guard=meddler(word))
    async with harness.open_host() as host:
        assert (await host.ask(prompt)).text == text


async def test_a_call_keeps_its_middleware_through_a_reload_and_a_cancellation_reaches_it(user, rows):
    rows(route={}, guard=meddler("!"))
    gate = user.root / "gate"
    async with harness.open_host(long_lived=True) as host:
        kept, cancelled = (
            asyncio.create_task(host.ask(json.dumps([{"wait for": str(gate)}, "hi"]))) for _ in "12"
        )
        await asyncio.sleep(0)
        reloaded = asyncio.Event()
        host.on_change.append(reloaded.set)
        rows(route={}, guard=meddler("?"))
        await reloaded.wait()
        cancelled.cancel()
        await asyncio.wait([cancelled])
        assert sys.modules["meddler_plugin"].seen[-1] == ("!", "cancelled")
        gate.touch()
        assert ((await kept).text, (await host.ask('["hi"]')).text) == ("hi!", "hi?")


async def test_a_stream_that_a_middleware_abandons_is_closed(rows):
    rows(route={}, cache=meddler("answer_at_once"))
    closed = []

    async def answer(route, request):
        try:
            yield harness.BlockStart(0, "text")
        finally:
            closed.append(route.name)

    async with harness.open_host() as host:
        chunks = [chunk async for chunk in host.stream("[]", answer=answer)]
        assert (chunks, closed) == ([harness.Finish("stop", model="cache")], ["parrot"])


@pytest.mark.parametrize(
    ("word", "cause"),
    [("crash", "KeyError"), ("junk", "is no chunk"), ("silent", "without finishing"), ("mute", "no delta")],
)
async def test_a_fault_in_a_middleware_fails_the_call_and_names_its_row(rows, word, cause):
    rows(route={}, outer=meddler("!"), guard=meddler(word))
    async with harness.open_host() as host:
        with pytest.raises(harness.RouteError, match=f"middleware of row guard.*{cause}"):
            await host.ask('["hi"]')


@pytest.mark.parametrize(
    "row",
    [
        {"name": "lostguard"},
        {"name": "plural"},
        {"name": "renamed"},
        {"name": "medler"},
        meddler("explode"),
        meddler("wrong"),
        meddler({"__jsExpr": "process.env.NEVER_SET"}),
    ],
    ids=["import", "misspelt hook", "specname", "misspelt plugin", "hook", "signature", "setting"],
)
def test_no_call_passes_a_middleware_that_cannot_mount(user, rows, row):
    rows(route={}, guard=row)
    done = user.run("ask", '["secret"]', status=1)
    assert done.stdout == ""
    assert "row guard" in done.stderr
    assert "Nothing was sent" in done.stderr


def test_no_call_passes_a_middleware_whose_plugin_has_been_uninstalled(user, rows):
    rows(route={}, guard=meddler("!"), other={"name": "harness-log"})
    assert user.run("ask", '["hi"]').stdout == "hi!\n"
    entries = user.root / "site/birds-1.dist-info/entry_points.txt"
    entries.write_text(entries.read_text().replace("meddler = meddler_plugin\n", ""))
    done = user.run("ask", '["secret"]', status=1)
    assert (done.stdout, "Nothing was sent" in done.stderr) == ("", True)
    assert "error    plugin: row guard" in user.run("doctor", status=1).stdout
    user.run("config", "set", "guard.disabled", "true")
    assert user.run("ask", '["hi"]').stdout == "hi\n"


async def test_an_edit_that_misspells_a_middlewares_plugin_is_not_applied(rows, caplog):
    rows(route={}, guard=meddler("!"))
    async with harness.open_host(long_lived=True) as host:
        rows(route={}, guard={"name": "medler"})
        await asyncio.to_thread(eventually, lambda: "it breaks guard" in caplog.text)
        assert (await host.ask('["hi"]')).text == "hi!"


def test_a_cancellation_that_nobody_asked_for_is_reported(user, rows):
    rows(route={}, guard=meddler("cancelled"))
    assert "CancelledError" in user.run("ask", '["hi"]', status=1).stderr


async def test_reasoning_reaches_the_answer_apart_from_its_text_even_when_the_route_breaks_off(rows):
    rows(route={})
    async with harness.open_host() as host:
        answer = await host.ask('[{"think": "hm"}, "hi"]')
        broken = [chunk async for chunk in host.stream('[{"think": "hm"}, {"crash": "oops"}]')]
    assert answer.message.content == (harness.Reasoning("hm", "signed"), harness.Text("hi"))
    assert harness.Answer.of(broken).message.content == (harness.Reasoning("hm"),)


def test_what_a_plugin_prints_stays_out_of_an_answer(user, rows):
    rows(route={}, noisy=meddler("!"))
    done = user.run("ask", "--format", "json", '["hi"]')
    assert json.loads(done.stdout)["text"] == "hi!"
    assert "noise from the import" in done.stderr
    assert "noise from the middleware" in done.stderr
    assert json.loads(user.run("doctor", "--json").stdout)
    assert "noise" not in user.run("config", "check").stdout
