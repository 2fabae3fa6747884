"""`harness mcp` beside the npm server that it replaces, and beside a bare server of the SDK that it uses.

The client is a few lines of JSON-RPC, so that its own cost hides no difference. agy is the simulator.
"""

import itertools
import json
import os
import queue
import random
import shutil
import statistics
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from functools import partial
from operator import itemgetter

import psutil

from measure import Figure, milliseconds, side_by_side, timed_command
from support.user import BIN, User

PEER = "@trishchuk/antigravity-mcp-server@0.2.0"
REPOMIX = "repomix@1.19.0"
NPM, BARE = "npm server", "bare SDK server"
FILES = 5000
BARE_SERVER = """
import asyncio
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

async def list_tools(context, params):
    return types.ListToolsResult(tools=[types.Tool(name="ping", input_schema={"type": "object"})])

async def call_tool(context, params):
    return types.CallToolResult(content=[types.TextContent(type="text", text="Pong!")])

async def main():
    server = Server("bare", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

asyncio.run(main())
"""


class Client:
    def __init__(self, argv, user, **env):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(argv, env=user.env | env, cwd=user.cwd, **pipes)
        #: When the npm server logged that it starts agy on a prompt too long for argv, as a digest's is.
        self.gathered = queue.SimpleQueue()
        self._ids = itertools.count(1)
        self._replies = {}
        threading.Thread(target=self._read_log, daemon=True).start()
        client = {"name": "benchmark", "version": "1"}
        self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        self._write({"method": "notifications/initialized"})
        assert self.request("tools/list")["tools"]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait()

    def send(self, method, **params):
        number = next(self._ids)
        self._write({"id": number, "method": method, "params": params})
        return number

    def has_answered(self, number):
        return number in self._replies

    def line(self, number):
        """The reply, unparsed, so that a long one does not delay the replies behind it."""
        while number not in self._replies:
            line = self.process.stdout.readline()
            assert line, "the server has ended"
            for piece in (line[:40], line[-40:]):
                if (digits := piece.partition(b'"id":')[2].split(b",")[0].rstrip(b"}\n")).isdigit():
                    self._replies[int(digits)] = line
        return self._replies.pop(number)

    def result(self, number):
        result = json.loads(self.line(number))["result"]
        assert not result.get("isError"), result
        return result

    def request(self, method, **params):
        return self.result(self.send(method, **params))

    def text(self, tool, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments)["content"][0]["text"]

    def ask(self, **arguments):
        """The milliseconds of one answer. Each is new, because the npm server deletes a repeated one."""
        wanted, started = os.urandom(4).hex(), time.perf_counter()
        answer = self.text("ask-antigravity", prompt=f"Reply with exactly: {wanted}", **arguments)
        assert answer == wanted, answer
        return (time.perf_counter() - started) * 1000

    def _write(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def _read_log(self):
        for line in self.process.stderr:
            if b"Starting: agy" in line and line.rstrip().endswith(b'"-p"'):
                self.gathered.put(time.perf_counter())


def npm_server(scratch):
    """Install it, and return its command."""
    install = [shutil.which("npm"), "install", "--silent", "--prefix", scratch / "peer", PEER]
    subprocess.run(install, check=True)
    return [shutil.which("node"), (scratch / "peer/node_modules/.bin/antigravity-mcp").resolve()]


def repomix(scratch, folder, user):
    """Install it, and return a contender that packs a folder, with its scan for secrets."""
    subprocess.run(
        [shutil.which("npm"), "install", "--silent", "--prefix", scratch / "packer", REPOMIX], check=True
    )
    script = (scratch / "packer/node_modules/.bin/repomix").resolve()
    argv = [shutil.which("node"), script, "--quiet", "--output", scratch / "packed.xml"]
    return timed_command(argv, cwd=folder, env=user.env)


def run(scratch):
    user = User(scratch / "user")
    user.agy.configure(record_messages=False)
    user.env["AGY_ADC_AUTH"] = "true"  # so that no answer comes with the notice for personal plans
    commands = {
        "ours": [BIN / "antigravity-mcp"],
        NPM: npm_server(scratch),
        BARE: [sys.executable, "-c", BARE_SERVER],
    }
    yield from start_up(commands, user)
    with ExitStack() as stack:
        ours, npm, bare = (stack.enter_context(Client(argv, user)) for argv in commands.values())
        yield from overhead(ours, npm, bare)
        lenient = stack.enter_context(Client(commands[NPM], user, PATH=lenient_agy(user)))
        tree = make_tree(scratch / "tree", FILES)
        yield from digest(ours, lenient, repomix(scratch, tree, user), tree)
        user.agy.configure(startup=2, first_token=0.5)
        yield from warm_answers(ours, npm)


def lenient_agy(user):
    """A PATH for the npm server's digest, whose bare `-p` agy would refuse."""
    script = user.write(user.root / "lenient/agy", f'#!/bin/sh\nexec "{user.agy.command}"\n')
    script.chmod(0o755)
    return f"{script.parent}{os.pathsep}{user.env['PATH']}"


def start_up(commands, user):
    memory = {name: [] for name in commands}

    def start(name):
        started = time.perf_counter()
        with Client(commands[name], user) as client:
            elapsed = (time.perf_counter() - started) * 1000
            time.sleep(0.3)
            memory[name].append(psutil.Process(client.process.pid).memory_info().rss / 1e6)
        return elapsed

    times = side_by_side(*(partial(start, name) for name in commands), rounds=7)
    sizes = [statistics.median(each) for each in memory.values()]
    for what, unit, (ours, npm, bare) in (("spawn to tools/list", "ms", times), ("idle memory", "MB", sizes)):
        yield Figure(f"{what}", ours, unit, bare, BARE, at_most=1.15)
        yield Figure(f"{what}", ours, unit, npm, NPM)


def overhead(ours, npm, bare):
    """Whole calls, so the simulator's own turn counts against us, and its start against the npm server."""
    live, nothing = side_by_side(
        partial(ours.ask, sessionId="live"), lambda: milliseconds(partial(bare.text, "ping")), rounds=300
    )
    yield Figure("ask on a live session, instant agy, above a bare SDK call", live - nothing, "ms", at_most=2)
    live, peer = side_by_side(
        partial(ours.ask, sessionId="live"), partial(npm.ask, sessionId="live"), rounds=30
    )
    yield Figure("ask on a live session, instant agy", live, "ms", peer, NPM, at_most=0.5)


def warm_answers(ours, npm):
    """Our spare starts while the npm server answers, as it would while a user reads."""
    for what, arguments in (
        ("follow-up in a session", {"sessionId": "slow"}),
        ("new ask after the first", {}),
    ):
        mine, peer = side_by_side(partial(ours.ask, **arguments), partial(npm.ask, **arguments), rounds=3)
        yield Figure(f"{what}, 2 s start-up and 0.5 s answer", mine, "ms", peer, NPM, at_most=0.25)


def make_tree(folder, files):
    """A committed project of source files, 1.5 KB on average."""
    chance = random.Random(files)
    for number in range(files):
        file = folder / f"src/package{number % 10}/module{number // 200}/file{number}.ts"
        file.parent.mkdir(parents=True, exist_ok=True)
        lines = (
            f"export const value{line} = {chance.getrandbits(40)};\n" for line in range(chance.randint(5, 75))
        )
        file.write_text("".join(lines))
    author = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")
    for command in (("init", "--quiet"), ("add", "."), ("commit", "--quiet", "--message=Start")):
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        subprocess.run(["git", *author, *command], cwd=folder, env=env, check=True)
    return folder


def digest(ours, npm, pack, folder):
    """We and repomix scan for secrets, and the npm server does not."""
    arguments = {"question": "What is it?", "paths": ["."], "workingDir": str(folder)}

    def begin(client, **more):
        return client.send("tools/call", name="digest-antigravity", arguments=arguments | more)

    def gather_ours():
        """To the refusal that says how many model calls the prompts that it has built would take."""
        started, call = time.perf_counter(), begin(ours, maxCalls=1)
        assert b"model calls, and maxCalls is 1" in ours.line(call)
        return (time.perf_counter() - started) * 1000

    def gather_npm():
        """To the line that it logs when it has read the files and built its prompt."""
        started, call = time.perf_counter(), begin(npm)
        elapsed = (npm.gathered.get(timeout=60) - started) * 1000
        npm.result(call)
        return elapsed

    def pings(client, **more):
        """The milliseconds of each, from just after the digest's start to its end."""
        call, times = begin(client, **more), []
        while not client.has_answered(call):
            time.sleep(0.005)
            times.append(milliseconds(partial(client.request, "ping")))
        data = client.result(call)["structuredContent"]
        assert data.get("fullLengths", {}).get("ingested", len(data["ingested"])) == FILES
        return times

    what = f"gathering {FILES:,} files for a digest, scanned for secrets"
    mine, peer = side_by_side(gather_ours, gather_npm, rounds=11)
    yield Figure(what, mine, "ms", peer, NPM, at_most=1.5)
    mine, peer = side_by_side(gather_ours, pack, rounds=3)
    yield Figure(what, mine, "ms", peer, "repomix, a whole process", at_most=0.2)
    mine, peer = zip(*((pings(ours, maxCalls=100), pings(npm)) for _ in range(3)), strict=True)
    for what, pick, target in (
        ("ping as it gathers", itemgetter(0), 0.1),
        ("slowest ping of all", max, None),
    ):
        figures = [statistics.median(map(pick, runs)) for runs in (mine, peer)]
        yield Figure(f"during that digest: {what}", figures[0], "ms", figures[1], NPM, at_most=target)
