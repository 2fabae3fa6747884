"""A stranger's middleware and command. It prints wherever it can, and its `word` picks how it behaves."""

import asyncio
import atexit
import subprocess
import sys
from dataclasses import replace

import harness

print("noise from the import")
seen = []


async def tag(word, request, call_next):
    print("noise from the middleware")
    seen.append((word, request.model))
    try:
        async for chunk in call_next(request):
            yield replace(chunk, text=chunk.text + word) if isinstance(chunk, harness.TextDelta) else chunk
    except asyncio.CancelledError:
        seen.append((word, "cancelled"))
        raise
    seen.append((word, "done"))


async def crash(request, call_next):
    raise KeyError("oops")
    yield


async def junk(request, call_next):
    yield "text"


async def silent(request, call_next):
    async for chunk in call_next(request):
        if not isinstance(chunk, harness.Finish):
            yield chunk


async def mute(request, call_next):
    async for chunk in call_next(request):
        if not isinstance(chunk, harness.TextDelta):
            yield chunk


async def retry(request, call_next):
    chunks = [chunk async for chunk in call_next(request)]
    if chunks[-1].error:
        chunks = [
            chunk
            async for chunk in call_next(replace(request, messages=(harness.Message.user('["again"]'),)))
        ]
    for chunk in chunks:
        yield chunk


async def censor(request, call_next):
    async for chunk in call_next(request):
        if isinstance(chunk, harness.BlockEnd):
            yield harness.TextDelta(chunk.index, chunk.block.text.replace("secret", "***"))
        if not isinstance(chunk, harness.TextDelta):
            yield chunk


async def cancelled(request, call_next):
    raise asyncio.CancelledError


async def hand_on(request, call_next):
    return call_next(replace(request, model="parrot/other"))


async def answer_at_once(request, call_next):
    await anext(call_next(request))
    yield harness.Finish("stop", model="cache")


@harness.hookimpl
def register_middleware(context):
    word = context.config["word"]
    if word == "explode":
        raise RuntimeError("no rules file")
    if word == "wrong":
        return [lambda request: None]
    return [globals().get(word) or (lambda request, call_next: tag(word, request, call_next))]


@harness.hookimpl
def register_commands(context):
    if not context.host.long_lived:  # which it is only inside pytest's own process
        atexit.register(print, "noise from the exit")
    if context.config["word"] == "computed":
        return [harness.Command("-".join("ab"), "a name that no source shows", __name__)]
    return [harness.Command("meddle", help="say 100% of the word", module="meddler_plugin")]


def configure(parser):
    parser.add_argument("--crash", action="store_true")
    parser.set_defaults(passed_on=[])


def run(args, invocation):
    async def work(context):
        subprocess.run([sys.executable, "-c", "print('noise from a child')"], check=True)
        if args.crash:
            raise KeyError("oops")
        print(context.config["word"], context.plugin_dir, *args.passed_on, file=invocation.stdout)
        return 7

    return invocation.run(work)
