"""`harness serve`, beside hermes-antigravity-bridge on the same simulated agy."""

import http.client
import itertools
import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from measure import Figure, milliseconds, side_by_side
from support.agy import Agy
from support.gateway import Gateway
from support.scripted_route import Scripted
from support.user import BIN, User, eventually

PEER = "hermes-antigravity-bridge"
MODEL = "gemini-3.8-flash-high"
STARTUP, FIRST_TOKEN = 2, 0.5
_numbers = itertools.count()


class Client:
    """The standard library's client for both servers: it adds least to what is measured."""

    def __init__(self, port, key, agy):
        self.port, self.agy = port, agy
        self.headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    @contextmanager
    def post(self, body):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("POST", "/v1/chat/completions", body, self.headers)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            yield response

    def stream(self, messages):
        """The deltas, and the milliseconds to the first and to the last."""
        body = json.dumps({"model": MODEL, "messages": messages, "stream": True}).encode()
        deltas, times, start = [], [], time.perf_counter()
        with self.post(body) as response:
            for line in response:
                if line.startswith(b"data: [DONE]"):
                    break
                if line.startswith(b"data:") and (
                    text := json.loads(line[5:])["choices"][0]["delta"].get("content")
                ):
                    deltas.append(text)
                    times.append(time.perf_counter())
        return deltas, (times[0] - start) * 1000, (times[-1] - start) * 1000

    def ask(self, history):
        """Add a turn to `history`, check the answer, and return the milliseconds to its first token."""
        number = next(_numbers)
        word = f"answer-{number}"
        history.append({"role": "user", "content": f"question-{number}"})
        deltas, first, _ = self.stream(history)
        assert "".join(deltas).strip() == word, deltas
        history.append({"role": "assistant", "content": word})
        return first


@contextmanager
def peer(scratch):
    site, home, agy = scratch / "peer", scratch / "peer-home", Agy(scratch / "peer-agy")
    install = [BIN / "uv", "pip", "install", "-q", "--python", sys.executable, "--target", site]
    subprocess.run([*install, "--compile-bytecode", f"{PEER}==0.1.0"], check=True)
    agy.configure(version="1.1.28", record_messages=False)  # the only one that it accepts
    settings = home / ".gemini/antigravity-cli/settings.json"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"toolPermission": "strict"}')
    (home / "config.toml").write_text("[antigravity]\nmodel_cache_ttl_seconds = 3600\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    key = "k" * 32
    env = {"PYTHONPATH": site, "HOME": home, "AGY_HOME": home, "AGY_RUNTIME_DIR": home / "run"}
    env |= {"AGY_BINARY": agy.command, "AGY_BRIDGE_PORT": str(port), "AGY_BRIDGE_TOKEN": key}
    log = home / "log"
    command = [sys.executable, "-m", "hermes_antigravity_bridge", "--config", home / "config.toml", "serve"]
    with log.open("w") as output, subprocess.Popen(command, env=env, stderr=output) as process:
        try:
            eventually(lambda: "listening" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield Client(port, key, agy)
        finally:
            process.terminate()


def first_tokens(clients):
    for client in clients:
        client.agy.configure(startup=STARTUP, first_token=FIRST_TOKEN)

    def follow_up(client):
        history = []
        return lambda: client.ask(history)

    def new_conversation(client):
        def ask():
            time.sleep(1)  # With the other's turn, a user's pause: long enough for a spare to start.
            return client.ask([])

        return ask

    for what, contender in (("a follow-up", follow_up), ("a new conversation", new_conversation)):
        ours, theirs = side_by_side(*map(contender, clients), rounds=3)
        yield Figure(f"first token of {what} (2 s start, 0.5 s to answer)", ours, "ms", theirs, PEER, 0.25)
    for client in clients:
        client.agy.configure(startup=0, first_token=0)
    ours, theirs = side_by_side(*map(follow_up, clients), rounds=31)
    yield Figure("first token of a follow-up, instant agy", ours, "ms", theirs, PEER, at_most=0.5)


def delta_rates(clients):
    def rate(client, count):
        def measure():
            deltas, _, last = client.stream([{"role": "user", "content": f"Write {count} deltas."}])
            # A gateway may join deltas that have piled up.
            assert "".join(deltas).strip() == "sixteen letters." * count, len(deltas)
            return count / last * 1000

        client.agy.when(f"Write {count} deltas", "sixteen letters." * count)
        return measure

    for count in (5_000, 50_000):
        ours, theirs = side_by_side(*(rate(client, count) for client in clients), rounds=3)
        yield Figure(f"one stream of {count:,} deltas", ours, "deltas/s", at_least=10_000)
        yield Figure("the same, beside the peer", ours, "deltas/s", theirs, PEER)


def crowd(client):
    def ask():
        with ThreadPoolExecutor(32) as threads:
            list(threads.map(lambda _: client.ask([]), range(32)))

    [ours] = side_by_side(lambda: milliseconds(ask), rounds=5)
    yield Figure("32 new conversations at once, each answer checked", ours, "ms")


def large_bodies(scratch):
    """The gateway alone, over a route that does nothing. The peer cuts a prompt at 64,000 characters."""
    user = User(scratch / "large")
    Scripted(user).configure(journal="")
    with Gateway(user) as gateway:
        client = Client(gateway.port, gateway.key, None)

        def sending(turns):
            text = "Some prose, 一些中文, and `code` on a line.\n" * 20
            messages = [
                {"role": ("user", "assistant")[n % 2], "content": f"{n} {text}"} for n in range(turns)
            ]
            body = json.dumps({"messages": messages}, ensure_ascii=False).encode()

            def send():
                with client.post(body) as response:
                    response.read()

            return lambda: milliseconds(send)

        tiny, small, large = side_by_side(sending(1), sending(1_001), sending(10_001))
    yield Figure("a request of one message, the gateway alone", tiny, "ms")
    yield Figure("a 1 MB body of 1,000 messages", small, "ms")
    yield Figure("a 10 MB body of 10,000 messages", large, "ms", small, "the 1 MB body", at_most=12)


def run(scratch):
    user = User(scratch / "user")
    user.agy.configure(record_messages=False)
    with Gateway(user) as gateway, peer(scratch) as theirs:
        clients = Client(gateway.port, gateway.key, user.agy), theirs
        for client in clients:
            client.agy.when(r"(?s)\A.*question-(\d+)", {"expand": r"answer-\1"})
        yield from first_tokens(clients)
        yield from crowd(clients[0])
        yield from delta_rates(clients)
    yield from large_bodies(scratch)
