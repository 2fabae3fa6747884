"""Recorded sessions of real coding clients, replayed through `harness serve` beside one agy for each call.

The simulated agy takes 2 s to start and 0.5 s to its first token, so no driver can wait less than a fifth
of the peer's time. The replay pauses only where a person typed. Each session has a server and a new home
with no settings, and all run at once, since they mostly sleep.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from bench_route import PEER, BareAgy, since
from measure import Figure
from support.gateway import Gateway
from support.user import User

TRACES = Path(__file__).parents[2] / "shared" / "data" / "client-traces"
TIMING = {"startup": 2, "first_token": 0.5}
TYPING_SECONDS = 3


def run(scratch):
    if not (files := sorted(TRACES.glob("*.json"))):
        print(f"skipped: there are no traces in {TRACES}", file=sys.stderr)
        return
    with ThreadPoolExecutor(2 * len(files)) as threads:
        traces = {file.stem: load(file) for file in files}
        ours = {name: threads.submit(replay, User(scratch / name), trace) for name, trace in traces.items()}
        peers = {
            name: threads.submit(one_agy_each, User(scratch / f"{name}-peer"), trace)
            for name, trace in traces.items()
        }
        for name in traces:
            (waits, cold), peer_waits = ours[name].result(), peers[name].result()
            peer = sum(peer_waits[number] for number in waits)
            what = f"Total wait in the {len(waits)} calls of the {name} session"
            yield Figure(what, sum(waits.values()) / 1000, "s", peer / 1000, PEER, at_most=0.25)
            yield Figure("Of that, waiting for agy to start", sum(cold), "s")
            yield Figure("Calls that waited for a start", len(cold), "calls", len(waits), PEER)


def load(file):
    """The requests of a trace, with each reference to a blob replaced by the blob."""
    trace = json.loads(file.read_bytes())

    def expand(value):
        if isinstance(value, dict):
            if "$blob" in value:
                return expand(trace["blobs"][value["$blob"]])
            return {key: expand(each) for key, each in value.items()}
        return [expand(each) for each in value] if isinstance(value, list) else value

    requests = expand(trace["requests"])
    for number, request in enumerate(requests):
        if request["reply"] and request["path"].startswith("/v1/messages"):
            offer_called_tools(request, requests[number:])
    return requests


def offer_called_tools(request, from_here_on):
    """Offer a deferred tool that the recorded model called without loading it, as loading it would have.

    The route passes on no call of a tool that is not on offer.
    """
    tools = request["body"].get("tools", [])
    missing = {call["name"] for call in request["reply"]["calls"]} - {tool["name"] for tool in tools}
    loaded = [{"name": name, "input_schema": {"type": "object"}} for name in sorted(missing)]
    for later in from_here_on:
        if loaded and later["body"].get("tools") == tools:
            later["body"]["tools"] = tools + loaded


def replay(user, requests):
    """The milliseconds of each model call by its number, and the seconds of each wait for agy's start."""
    user.agy.configure(**TIMING)
    waits, cold, ids = {}, [], {}
    with Gateway(user) as gateway:
        for number, request in enumerate(requests):
            if request.get("newTurn"):
                time.sleep(TYPING_SECONDS)
            body, reply = json.dumps(request["body"]), request["reply"]
            for recorded, given in ids.items():
                body = body.replace(recorded, given)
            if reply:
                user.agy.configure(rules=[])
                user.agy.when("", *steps_of(reply))
            sent_at, began = time.time(), time.perf_counter()
            status, text = send(gateway, request, body)
            took = since(began)
            # Both sides leave out a call that needs a tool of the client's own vendor: it is refused.
            if not reply or (status == 400 and "web_search" in body):
                continue
            given = call_ids(text)
            assert (status, len(given), '"error":{' in text) == (200, len(reply["calls"]), False), text
            ids |= {call["id"]: new for call, new in zip(reply["calls"], given, strict=True)}
            waits[number] = took
            pid = user.agy.messages[-1]["pid"]
            [ready_at] = [event["time"] for event in user.agy.events("init") if event["pid"] == pid]
            cold += [ready_at - sent_at] if ready_at > sent_at else []
    return waits, cold


def steps_of(reply):
    """What the simulated model must do to give a recorded reply."""
    calls = [
        {
            "call": "__".join(filter(None, [call.get("namespace"), call["name"]])),
            "args": json.loads(call["arguments"]),
        }
        for call in reply["calls"]
    ]
    return [*filter(None, [reply["text"]]), *calls, *[{"hang": True}] * bool(reply.get("aborted"))]


def send(gateway, request, body):
    """The status and text of the response. A client that hung up does so at the reply's first word."""
    url = gateway.url.removesuffix("/v1") + request["path"]
    headers = request["headers"] | {"content-type": "application/json"}
    reply, text = request["reply"] or {}, ""
    with gateway.http.stream(request["method"], url, content=body, headers=headers) as response:
        for piece in response.iter_text():
            text += piece
            if reply.get("aborted") and reply["text"][:4] in text:
                break
    return response.status_code, text


def call_ids(text):
    """The ids of the tool calls in a response of any of the three protocols, streamed or not."""
    found = {}

    def note(value):
        is_call = value.get("type") in ("tool_use", "function") and "id" in value
        if given := value["id"] if is_call else value.get("call_id"):
            found[given] = None
        return value

    for line in text.split("\n"):
        with suppress(ValueError):
            json.loads(line.removeprefix("data:"), object_hook=note)
    return list(found)


def one_agy_each(user, requests):
    """The milliseconds of each model call by its number, when each starts an agy and sends it everything."""
    user.agy.configure(**TIMING, record_messages=False)
    waits = {}
    for number, request in enumerate(requests):
        if request["reply"]:
            began, bare = time.perf_counter(), BareAgy(user)
            bare.turn(json.dumps(request["body"]))
            waits[number] = since(began)
            bare.close()
    return waits
