"""Each protocol of `harness serve` through llm-openai to one mock, beside LiteLLM and claude-code-router.

It needs Linux and Node. The peers are installed in the folder that HARNESS_BENCH_PEERS names, which keeps
them for the next run, or else in a temporary one. Everything then runs in a network namespace with only
loopback.
"""

import asyncio
import dataclasses
import http.client
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import httpx2
import psutil

from measure import Figure, side_by_side
from mock_upstream import DELTA
from support.gateway import Gateway
from support.user import BIN, REPOSITORY, User, eventually

LITELLM, ROUTER = "LiteLLM 1.108.36", "claude-code-router 2.0.0"
#: The namespace is empty, so these are free.
MOCK_PORT, LITELLM_PORT, ROUTER_PORT = 9001, 9002, 9003
UPSTREAM = f"http://127.0.0.1:{MOCK_PORT}/v1"
KEY = "sk-benchmark"
CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
#: What marks a text delta in each protocol.
DELTA_MARKS = {CHAT: b'"content"', MESSAGES: b'"text_delta"', RESPONSES: b'"response.output_text.delta"'}
PROSE = "The function reads a file, checks each line against the rule, and reports what does not fit.\n"


def body_of(path, prompt, tool_count=0, call_count=0):
    """One session in a protocol's spelling: tools, calls with their results, and a last prompt."""
    fields = {name: {"type": "string", "description": PROSE} for name in ("path", "pattern", "mode")}
    schema, arguments = {"type": "object", "properties": fields}, {"path": "src/main.py"}
    tools = [{"name": f"tool_{number}", "description": PROSE * 8} for number in range(tool_count)]
    system, history = PROSE * 4 * tool_count or "Be brief.", []
    for number in range(call_count):
        key, result, function = (
            f"call_{number}",
            PROSE * 20,
            {"name": "tool_0", "arguments": json.dumps(arguments)},
        )
        if path == CHAT:
            call = {"id": key, "type": "function", "function": function}
            history.append({"role": "assistant", "content": None, "tool_calls": [call]})
            history.append({"role": "tool", "tool_call_id": key, "content": result})
        elif path == MESSAGES:
            call = {"type": "tool_use", "id": key, "name": "tool_0", "input": arguments}
            history.append({"role": "assistant", "content": [call]})
            history.append(
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": key, "content": result}]}
            )
        else:
            history.append({"type": "function_call", "call_id": key, **function})
            history.append({"type": "function_call_output", "call_id": key, "output": result})
    history = (
        [{"role": "user", "content": "Begin."}] * bool(history)
        + history
        + [{"role": "user", "content": prompt}]
    )
    if path == CHAT:
        functions = [{"type": "function", "function": {**tool, "parameters": schema}} for tool in tools]
        body = {"messages": [{"role": "system", "content": system}, *history], "tools": functions}
    elif path == MESSAGES:
        described = [{**tool, "input_schema": schema} for tool in tools]
        body = {"system": system, "messages": history, "tools": described, "max_tokens": 32_000}
    else:
        functions = [{"type": "function", **tool, "parameters": schema} for tool in tools]
        # As Codex sends it. The peers store no responses either.
        body = {"instructions": system, "input": history, "tools": functions, "store": False}
    return json.dumps(
        {key: value for key, value in body.items() if value != []} | {"model": "mock", "stream": True}
    ).encode()


def agent_sized(path):
    """About 100 KB: 25 tools and 60 messages."""
    return body_of(path, "Go on.", tool_count=25, call_count=29)


def stream(connection, path, body, count=1):
    """The milliseconds to the first token and to the end of a reply, which must hold `count` deltas."""
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    start = time.perf_counter()
    connection.request("POST", path, body, headers)
    response, received = connection.getresponse(), b""
    assert response.status == 200, response.read()
    while DELTA.encode() not in received:
        received += (piece := response.read1())
        assert piece, received
    first = time.perf_counter()
    received += response.read()
    last = time.perf_counter()
    deltas = sum(DELTA_MARKS[path] in line and DELTA.encode() in line for line in received.splitlines())
    assert deltas == count, (connection.port, deltas, received[-2000:])
    return (first - start) * 1000, (last - start) * 1000


def added_latencies(mock, servers, path, body):
    """What each server adds to the first token, over a call of the mock itself."""
    with ExitStack() as stack:

        def first_token(server, path):
            connection, data = stack.enter_context(server.connect()), body(path)
            return lambda: stream(connection, path, data)[0]

        contenders = [first_token(mock, CHAT), *(first_token(server, path) for server in servers)]
        direct, *times = side_by_side(*contenders, rounds=61)
    return [each - direct for each in times]


@dataclasses.dataclass
class Server:
    name: str
    port: int
    pid: int
    paths: tuple
    #: The most that it held straight after a load.
    megabytes: float = 0

    def connect(self):
        """A connection for many requests, as an agent keeps one."""
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def delta_rate(self, path, count):
        with self.connect() as connection:
            return count / stream(connection, path, body_of(path, f"Write {count} deltas."), count)[1] * 1000

    def request_rate(self, path):
        """Agent-sized requests a second from 16 clients, over about five seconds."""
        body, process, start = agent_sized(path), psutil.Process(self.pid), time.perf_counter()

        def client(_):
            sent = 0
            with self.connect() as connection:
                while time.perf_counter() < start + 5:
                    stream(connection, path, body)
                    sent += 1
            return sent

        with ThreadPoolExecutor(16) as clients:
            rate = sum(clients.map(client, range(16))) / (time.perf_counter() - start)
        held = sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
        self.megabytes = max(self.megabytes, held / 2**20)
        return rate


async def floor_rate(count):
    """Deltas a second for a gateway that did nothing but read them with llm-openai's HTTP client."""
    async with httpx2.AsyncClient(trust_env=False) as http:
        start, body = time.perf_counter(), body_of(CHAT, f"Write {count} deltas.")
        response = await http.post(f"{UPSTREAM}/chat/completions", content=body)
        events = [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: {")]
        assert len(events) > count
        return count / (time.perf_counter() - start)


@contextmanager
def started(name, port, paths, command, home, **env):
    def listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    log = home / f"{port}.log"
    env |= {"HOME": str(home), "TMPDIR": str(home), "PATH": os.environ["PATH"]}
    with (
        log.open("w") as out,
        subprocess.Popen(command, env=env, cwd=home, stdout=out, stderr=out) as process,
    ):
        try:
            eventually(listening, timeout=180)
            yield Server(name, port, process.pid, paths)
        finally:
            process.kill()


def litellm(peers, home):
    model = {"model": "openai/mock", "api_base": UPSTREAM, "api_key": KEY, "use_chat_completions_api": True}
    config = {
        "model_list": [{"model_name": "mock", "litellm_params": model}],
        "litellm_settings": {"use_chat_completions_url_for_anthropic_messages": True},
        "general_settings": {"master_key": KEY},
    }
    (home / "litellm.yaml").write_text(json.dumps(config))
    command = [peers / "litellm/bin/litellm", "--config", "litellm.yaml", "--telemetry", "False"]
    command += ["--host", "127.0.0.1", "--port", str(LITELLM_PORT)]
    return started(LITELLM, LITELLM_PORT, (*DELTA_MARKS,), command, home, LITELLM_LOCAL_MODEL_COST_MAP="True")


def router(peers, home):
    provider = {
        "name": "up",
        "api_base_url": f"{UPSTREAM}/chat/completions",
        "api_key": KEY,
        "models": ["mock"],
    }
    config = {"HOST": "127.0.0.1", "PORT": ROUTER_PORT, "APIKEY": KEY, "LOG": False}
    (home / ".claude-code-router").mkdir()
    config |= {"Providers": [provider], "Router": {"default": "up,mock"}}
    (home / ".claude-code-router/config.json").write_text(json.dumps(config))
    return started(ROUTER, ROUTER_PORT, (MESSAGES,), [peers / "ccr/node_modules/.bin/ccr", "start"], home)


def compare(path, mock, ours, peers):
    """Our figures on one protocol, each beside the best of the peers that speak it."""

    def beside(best, what, unit, values, **target):
        theirs, name = best(zip(values[1:], (peer.name for peer in peers), strict=True))
        return Figure(f"{path}: {what}", values[0], unit, theirs, name, **target)

    servers = [ours, *peers]
    sizes = (
        ("one line", partial(body_of, prompt="Hi."), {}),
        ("agent-sized", agent_sized, {"at_most": 0.25}),
    )
    for size, body, target in sizes:
        yield beside(
            min, f"added latency, {size}", "ms", added_latencies(mock, servers, path, body), **target
        )
    # LiteLLM would take a quarter of a minute for the long stream.
    counts = [1000 if server.name == LITELLM else 20_000 for server in servers]
    rates = side_by_side(
        *(partial(s.delta_rate, path, n) for s, n in zip(servers, counts, strict=True)), rounds=3
    )
    yield beside(max, "one long stream", "deltas/s", rates, at_least=1 if path == MESSAGES else None)
    rates = [server.request_rate(path) for server in servers]
    yield beside(max, "agent-sized, 16 clients", "requests/s", rates)


def measure(scratch, peers):
    user, home = User(scratch / "user"), scratch / "peer-home"
    home.mkdir()
    user.env |= {"HARNESS_HOME": str(scratch / "installer/harness-home"), "HARNESS_API_KEY": KEY}
    with ExitStack() as stack:
        command = [sys.executable, Path(__file__).with_name("mock_upstream.py"), str(MOCK_PORT)]
        mock = stack.enter_context(started("mock", MOCK_PORT, (CHAT,), command, home))
        others = [stack.enter_context(start(peers, home)) for start in (litellm, router)]
        with Gateway(user):
            pass  # The first start after an edit composes the config, and keeps those libraries: 6 MB more.
        gateway = stack.enter_context(Gateway(user))
        ours = Server("harness", gateway.port, gateway.process.pid, (*DELTA_MARKS,))
        # LiteLLM loads so much for a path's first requests that it would time out a kept connection.
        for server in (ours, *others):
            for path in server.paths * 2:
                server.delta_rate(path, 1)
        for path in ours.paths:
            yield from compare(path, mock, ours, [peer for peer in others if path in peer.paths])
        ours_alone = partial(ours.delta_rate, MESSAGES, 20_000)
        rate, floor = side_by_side(ours_alone, lambda: asyncio.run(floor_rate(20_000)), rounds=3)
        yield Figure(
            f"{MESSAGES}: one long stream", rate, "deltas/s", floor, "the floor: httpx2 and json alone"
        )
        theirs, name = min((peer.megabytes, peer.name) for peer in others)
        yield Figure("memory after load", ours.megabytes, "MB", theirs, name, at_most=0.25)


def install(scratch, peers):
    if not (peers / "litellm/bin/litellm").exists():
        subprocess.run([BIN / "uv", "venv", "-q", "--python", sys.executable, peers / "litellm"], check=True)
        pip = [BIN / "uv", "pip", "install", "-q", "--python", peers / "litellm/bin/python"]
        subprocess.run([*pip, "litellm[proxy]==1.108.36"], check=True)
    if not (peers / "ccr/node_modules/.bin/ccr").exists():
        npm = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", peers / "ccr"]
        subprocess.run([*npm, "@musistudio/claude-code-router@2.0.0"], check=True)
    user = User(scratch / "installer")
    user.run("plugin", "add", REPOSITORY / "bundle/llm-openai")
    rows = [{"id": name, "disabled": True} for name in ("llm-antigravity", "tools-antigravity")]
    user.write("cordis.patch.yml", json.dumps([*rows, {"id": "llm-openai", "config": {"baseURL": UPSTREAM}}]))


def run(scratch):
    peers = Path(os.environ.get("HARNESS_BENCH_PEERS", scratch / "peers")).absolute()
    install(scratch, peers)
    command = [REPOSITORY / "scripts/only-loopback", sys.executable, __file__, scratch, peers]
    env = os.environ | {"PYTHONPATH": str(REPOSITORY / "tests")}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as inside:
        yield from (Figure(**json.loads(line)) for line in inside.stdout)
    assert inside.returncode == 0


if __name__ == "__main__":
    for figure in measure(*map(Path, sys.argv[1:])):
        print(json.dumps(dataclasses.asdict(figure)), flush=True)
