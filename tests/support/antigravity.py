"""The Antigravity route in this process, and the requests that its tests share."""

import json
from contextlib import asynccontextmanager
from dataclasses import replace

import anyio

from harness import Answer, Message, Request, Text, ToolSpec, open_host

READ = ToolSpec(
    "read",
    "Reads a file.",
    {
        "type": "object",
        "properties": {"path": {"type": "string"}, "from": {"type": "number"}},
        "required": ["path"],
    },
)
NOW = ToolSpec("now", "Tells the time.", {"type": "object"})


@asynccontextmanager
async def hosting(long_lived=False, **settings):
    """A host on the default profile, with these settings on the route's row."""
    async with open_host(overrides={"llm-antigravity": settings}, long_lived=long_lived) as host:
        yield host


def route_of(host):
    return host.routes_by_row()["llm-antigravity"]


def asking(text, **fields):
    return Request((Message.user(text),), **fields)


def going_on(request, answer, *texts):
    """The next request: a text for each of the answer's tool calls, or else the user's next message."""
    results = [
        Message("tool", (Text(text),), call.id) for call, text in zip(answer.tool_calls, texts, strict=False)
    ]
    return replace(
        request, messages=(*request.messages, answer.message, *(results or map(Message.user, texts)))
    )


def how(answer):
    """The one note that says how the request reached the model."""
    (note,) = [each for each in answer.finish.notes if each.kind in ("continued", "new", "replayed", "cold")]
    return note


def conversations(user):
    """For each message that agy got, the number of its conversation."""
    ids = [message["conversation"] for message in user.agy.messages]
    return [list(dict.fromkeys(ids)).index(each) for each in ids]


async def answer_to(host, request):
    """The answer, also where it failed."""
    return Answer.of([chunk async for chunk in host.stream(request)])


async def error_of(host, request):
    error = (await answer_to(host, request)).finish.error
    assert error, "the call did not fail"
    return error


async def until(condition):
    with anyio.fail_after(20):
        while not (value := condition()):
            await anyio.sleep(0.01)
    return value


async def settled(user, *engines):
    """Wait until the pools have made every start and stop that they mean to, and each process is ready.

    Only then does "no more processes" prove anything. It runs each pool's periodic decision itself.
    """

    def is_settled():
        sessions = []
        for pool in (engine._pool for engine in engines):
            if pool._timer:
                pool._timer.cancel()
            pool._tick()
            sessions += pool._sessions.values()
        return len(user.agy.alive()) == len(sessions) and all(
            each.init and not each.ended for each in sessions
        )

    await until(is_settled)


def flags(start):
    """The flags of a run by name, each with all its values."""
    found = {}
    for word in start["argv"]:
        name, _, value = word.removeprefix("--").partition("=")
        found.setdefault(name, []).append(json.loads(value) if name == "settings" else value)
    return found
