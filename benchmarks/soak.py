"""Send mixed requests through the three protocols of `harness serve` and through `harness mcp`, with faults.

    python benchmarks/soak.py [--requests 5000] [--seed 0]

Clients cancel and disconnect; agy is killed, hangs, crashes and prints garbage; the config is edited. The
exit status is 1 after a wrong answer, a failure that no fault explains, or growth of the servers at rest.
"""

import argparse
import itertools
import json
import random
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, NamedTuple

import anthropic
import httpx2
import openai
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from harness import write_atomically
from support.agy import inline
from support.gateway import Gateway
from support.mcp_client import Server, text_of
from support.user import User, eventually

CLIENTS = 8
ROUNDS = 10
TIMEOUT_MS = 6000
WORD = r"word\d+x"
ANY_OBJECT = {"type": "object"}
GARBAGE = 'not JSON\n{"event": 5}\n[1, 2\n\x00\x1b[31m\n{"event": "step_update", "step_update": null}\n'
#: How often each kind of request comes, through each server that has it.
WEIGHTS = {
    "ask": 25,
    "conversation": 8,
    "tool_loop": 6,
    "listing": 6,
    "bad_request": 4,
    "abandon": 6,
    "crash": 3,
    "garbage": 3,
    "long_line": 1,
    "hang": 0.5,
    "kill": 1,
    "edit": 0.5,
}


class Failed(Exception):
    """The server reported an error."""


class Rest(NamedTuple):
    """What a server holds when it has nothing to do."""

    megabytes: float
    descriptors: int
    children: int


#: Bounded caches fill, and the allocator may keep what one 10 MB line took.
SLACK = Rest(megabytes=10, descriptors=0, children=0)


class Http:
    """One protocol of `harness serve`, through its official SDK.

    A kind of request in WEIGHTS is a method of the front, or of `Soak` where all fronts share it. A protocol
    gives `path`, `tool`, `turn` and `result`.
    """

    def __init__(self, soak, gateway):
        self.soak, self.gateway, self.process = soak, gateway, psutil.Process(gateway.process.pid)

    def say(self, prompt, history=None):
        history = [] if history is None else history
        history.append({"role": "user", "content": prompt})
        return self.complete(history)[0].strip()

    def complete(self, history, **options):
        """Add the model's turn to the history. Gives its text, and the id and arguments of each call."""
        try:
            return self.turn(history, streamed=self.soak.count() % 2 == 0, **options)
        except (openai.APIConnectionError, anthropic.APIConnectionError):
            raise
        except (openai.APIError, anthropic.APIError) as error:
            raise Failed(error) from None

    def new_conversation(self):
        return []

    def tool_loop(self):
        word, result = self.soak.word(), self.soak.word()
        history = [{"role": "user", "content": inline({"call": "note", "args": {"word": word}})}]
        _, [(call_id, arguments)] = self.complete(history, tools=[self.tool])
        expect(arguments, {"word": word})
        history.append(self.result(call_id, result + inline({"recall": WORD})))
        expect(set(self.complete(history, tools=[self.tool])[0].split()), {word, result})

    def listing(self):
        self.soak.count()
        expect(bool(self.gateway.client.models.list().data), True)

    def bad_request(self):
        self.soak.count()
        history = [{"role": "nobody"}]
        expect(
            self.gateway.http.post(self.path, json={"messages": history, "input": history}).status_code, 400
        )

    def abandon(self):
        # Before agy has started, before its first text, or after it.
        number, prompt = self.soak.count(), inline({"sleep": 0.1}, "Some text.", {"hang": True})
        body = self.gateway.body(prompt, input=prompt, stream=number % 2 == 0)
        with (
            suppress(httpx2.TimeoutException),
            self.gateway.http.stream(
                "POST", self.path, json=body, timeout=0.01 + number % 7 / 20
            ) as response,
        ):
            next(response.iter_bytes())


class Chat(Http):
    name, path = "chat", "/chat/completions"
    tool: ClassVar = {"type": "function", "function": {"name": "note", "parameters": ANY_OBJECT}}

    def turn(self, history, streamed, **options):
        body, completions = self.gateway.body(history, **options), self.gateway.client.chat.completions
        if streamed:
            with completions.stream(**body) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = completions.create(**body).choices[0].message
        history.append(message)
        return message.content, [(c.id, json.loads(c.function.arguments)) for c in message.tool_calls or ()]

    def result(self, call_id, text):
        return {"role": "tool", "tool_call_id": call_id, "content": text}


class Messages(Http):
    name, path = "messages", "/messages"
    tool: ClassVar = {"name": "note", "input_schema": ANY_OBJECT}

    def turn(self, history, streamed, **options):
        body, messages = (
            self.gateway.body(history, max_tokens=999, **options),
            self.gateway.anthropic.messages,
        )
        if streamed:
            with messages.stream(**body) as stream:
                blocks = stream.get_final_message().content
        else:
            blocks = messages.create(**body).content
        history.append({"role": "assistant", "content": blocks})
        text = "".join(block.text for block in blocks if block.type == "text")
        return text, [(block.id, block.input) for block in blocks if block.type == "tool_use"]

    def result(self, call_id, text):
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": text}]}


class Responses(Http):
    name, path = "responses", "/responses"
    tool: ClassVar = {"type": "function", "name": "note", "parameters": ANY_OBJECT}

    def turn(self, history, streamed, **options):
        """The gateway keeps this history: each request names the response before it."""
        previous = history[-2].id if len(history) > 1 else None
        reply = self.gateway.client.responses.create(
            model="", input=history[-1:], previous_response_id=previous, stream=streamed, **options
        )
        response = list(reply)[-1].response if streamed else reply
        if response.error:
            raise Failed(response.error.message)
        expect(response.status, "completed")
        history.append(response)
        calls = [item for item in response.output if item.type == "function_call"]
        return response.output_text, [(call.call_id, json.loads(call.arguments)) for call in calls]

    def result(self, call_id, text):
        return {"type": "function_call_output", "call_id": call_id, "output": text}


class Mcp:
    name = "mcp"

    def __init__(self, soak, server):
        self.soak, self.server, self.process = soak, server, server.process

    def say(self, prompt, session=None):
        self.soak.count()
        options = {"sessionId": session} if session else {}
        result = self.server.begin("ask-antigravity", prompt=prompt, timeout=TIMEOUT_MS, **options).result()
        if result.is_error:
            raise Failed(text_of(result))
        return " ".join(re.findall(WORD, text_of(result)))

    def new_conversation(self):
        return f"session-{self.soak.number()}"

    def listing(self):
        self.soak.count()
        expect("gemini" in self.server.text("list-models"), True)

    def bad_request(self):
        self.soak.count()
        expect("prompt" in self.server.error("ask-antigravity", prompt=5), True)

    def abandon(self):
        call = self.server.begin("ask-antigravity", prompt=inline("Some text.", {"hang": True}))
        time.sleep(self.soak.count() % 7 / 20)
        call.cancel()


class Soak:
    def __init__(self, user, seed):
        self.user = user
        self.random = random.Random(seed)
        self.number = itertools.count().__next__
        self.sent = 0
        self.outcomes = Counter()
        self.faults = []
        self._kills = Counter()
        self._lock = threading.Lock()

    def count(self):
        with self._lock:
            self.sent += 1
            return self.sent

    def word(self):
        return f"word{self.number()}x"

    def play(self, front, kind):
        outcome = "as expected"
        try:
            getattr(front, kind)() if hasattr(front, kind) else getattr(self, kind)(front)
        except Exception as error:
            if isinstance(error, Failed) and "killed by signal 9" in str(error) and self._take_kill(front):
                outcome = "failed, as its agy was killed"
            else:
                outcome = "FAULT"
                self.faults.append(f"{front.name} {kind}: {type(error).__name__}: {str(error)[:400]}")
        with self._lock:
            self.outcomes[front.name, kind, outcome] += 1

    def _take_kill(self, front):
        """One kill explains one failure at most."""
        with self._lock:
            self._kills[front.process.pid] -= 1
            return self._kills[front.process.pid] >= 0

    def ask(self, front, *first):
        word = self.word()
        expect(front.say(inline(*first, word)), word)

    def conversation(self, front):
        """The model must remember all of this conversation's words, and no other's."""
        conversation, words = front.new_conversation(), []
        for _ in range(5):
            words.append(self.word())
            answer = front.say(f"{words[-1]} {inline({'recall': WORD})}", conversation)
            expect(set(answer.split()), set(words))

    def garbage(self, front):
        self.ask(front, {"stdout": GARBAGE}, {"stderr": "noise\n", "repeat": 20_000})

    def long_line(self, front):
        self.ask(front, {"stdout": "ten bytes.", "repeat": 1_000_000}, {"stdout": "\n"})

    def crash(self, front):
        self._must_fail(front, {"crash": 3}, "exited with 3")

    def hang(self, front):
        self._must_fail(front, {"hang": True}, "TIMEOUT")

    def _must_fail(self, front, step, cause):
        try:
            answer = front.say(inline(self.word(), step))
        except Failed as error:
            if cause not in str(error):
                raise
        else:
            raise AssertionError(f"half an answer passed for a whole one: {answer!r}")

    def kill(self, front):
        with suppress(psutil.Error, IndexError):
            victim = self.random.choice(self._agys(front.process))
            with self._lock:
                self._kills[front.process.pid] += 1
            victim.kill()

    def edit(self, front=None):
        """Three edits in four remount the route; the fourth is invalid."""
        number = self.number()
        config = {"timeoutMs": TIMEOUT_MS, "idleTimeoutMs": 1000, "defaultContextWindow": 200_000 + number}
        config |= {"textOnly": "perhaps"} if front and number % 4 == 0 else {}
        patch = json.dumps([{"id": "llm-antigravity", "config": config}])
        write_atomically(self.user.config / "cordis.patch.yml", patch.encode(), durable=False)

    def at_rest(self, front):
        # A route holds more once it has been used, so the last edit must apply and be followed by a call.
        time.sleep(0.7)
        self.play(front, "ask")
        process = front.process
        try:
            eventually(lambda: not self._agys(process))
        except AssertionError:
            self.faults.append(f"{front.name}: agy is still running long after the last request")
        time.sleep(0.3)  # for the pipes of the last agy to close
        # The client's pooled connections come and go by its own rules.
        pooled = sum(link.status == psutil.CONN_ESTABLISHED for link in process.net_connections("tcp"))
        descriptors = process.num_fds() - pooled
        return Rest(process.memory_info().rss / 2**20, descriptors, len(process.children(recursive=True)))

    def _agys(self, server):
        found = []
        for child in server.children(recursive=True):
            with suppress(psutil.Error):
                found += [child] if str(self.user.agy.command) in child.cmdline() else []
        return found


def expect(found, wanted):
    if found != wanted:
        raise AssertionError(f"got {found!r}, not {wanted!r}")


def run_round(soak, fronts, until):
    """Every kind once, then kinds by their weights until this many requests have been sent."""
    kinds = [(f, kind) for f in fronts for kind in WEIGHTS if hasattr(f, kind) or hasattr(soak, kind)]
    weights = [WEIGHTS[kind] for _, kind in kinds]
    pending = sorted(kinds, key=lambda pair: WEIGHTS[pair[1]], reverse=True)

    def client(_):
        with suppress(IndexError):
            while True:
                soak.play(*pending.pop())
        while soak.sent < until:
            soak.play(*soak.random.choices(kinds, weights)[0])

    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(client, range(CLIENTS)))


def growth(name, rests):
    """The last third of the run against the first. Lows count, since a 10 MB line may await collection."""
    third = max(len(rests) // 3, 1)
    for what, slack, series in zip(Rest._fields, SLACK, zip(*rests, strict=True), strict=True):
        before, after = min(series[:third]), min(series[-third:])
        if after > before + slack:
            yield f"{name}: {what} grew from {before:.0f} to {after:.0f}"


def run(scratch, requests, seed, rounds):
    """Print what happened, and return the faults."""
    user = User(scratch)
    temporary = scratch / "tmp"
    temporary.mkdir()
    user.env["TMPDIR"] = str(temporary)
    user.agy.configure(record_messages=False)
    soak = Soak(user, seed)
    soak.edit()
    with Gateway(user) as gateway, Server(user) as server:
        fronts = [*(protocol(soak, gateway) for protocol in (Chat, Messages, Responses)), Mcp(soak, server)]
        rests = {"serve": [], "mcp": []}
        for number in range(1, rounds + 1):
            run_round(soak, fronts, requests * number // rounds)
            for (name, seen), front in zip(rests.items(), fronts[-2:], strict=True):
                seen.append(rest := soak.at_rest(front))
                shown = ", ".join(f"{value:.0f} {what}" for what, value in rest._asdict().items())
                print(f"after {soak.sent:5} requests, {name:5} rests with {shown}", flush=True)
    for name, seen in rests.items():
        soak.faults += growth(name, seen)
    soak.faults += [f"process {pid} outlived the servers" for pid in user.agy.survivors()]
    soak.faults += [f"{file.name} was left in the temporary folder" for file in temporary.iterdir()]
    for (front, kind, outcome), count in sorted(soak.outcomes.items()):
        print(f"{front:9} {kind:12} {count:5} {outcome}")
    return soak.faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument(
        "--rounds", type=int, default=ROUNDS, help="how often the servers rest and are measured"
    )
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="harness-soak-") as scratch:
        faults = run(Path(scratch), args.requests, args.seed, args.rounds)
    print(*faults, f"{len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
