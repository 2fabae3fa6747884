"""A stranger's endpoints, and the names that the gateway offers."""

import json
import re
import subprocess
import sys

import pytest

from harness import Endpoint, HarnessError
from support.gateway import Gateway
from support.scripted_route import Scripted, script
from support.user import REPOSITORY, User, eventually

PLUGIN = """
import harness

class Lines(harness.EventWriter):
    media_type = "application/x-ndjson"

    def write(self, chunk):
        if getattr(chunk, "text", "") == "boom":
            raise KeyError("in write")
        return f"{chunk.text}\\n" if isinstance(chunk, harness.TextDelta) else ""

    def finish(self, answer, model):
        return f"by {model}\\n"

    def fail(self, error):
        return f"failed: {error.message}\\n"

def read(http):
    request = harness.Request((harness.Message.user(http.body.need("prompt", str)),), model="small")
    events = Lines() if http.body.get("stream", bool) else None
    return harness.EndpointCall(request, lambda answer, model: {"text": answer.text}, events)

@harness.hookimpl
def register_endpoints():
    return [
        harness.Endpoint("/v1/complete", read, lambda error: {"why": error.message}),
        harness.Endpoint("/v1/echo/{word}", lambda http: dict(http.params), method="GET"),
        harness.Endpoint("/v1/echo/raises", lambda http: 1 / 0),
        harness.Endpoint("/v1/echo/junk", lambda http: "junk", lambda error: {1, 2}),
    ]
"""
ROW = {"insert": [{"id": "my-row", "name": "mine"}]}
ALIASES = {"models": {"smart": ["scripted/small", "other/org/large"], "dead": "off/x"}}


def install(user, source):
    site = user.root / "site"
    user.write(site / "mine/__init__.py", source)
    user.write(site / "mine-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    user.write(site / "mine-1.dist-info/entry_points.txt", "[harness.plugins]\nmine = mine\n")
    user.env["PYTHONPATH"] = str(site)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("endpoints"))
    route = Scripted(user)
    install(user, PLUGIN)
    other = {"id": "llm-other", "name": "scripted", "config": {"provider": "other"}}
    off = {"id": "llm-off", "name": "scripted", "disabled": True, "config": {"provider": "off"}}
    patches = [ROW, {"insert": [other, off]}, {"id": "aliases", "config": ALIASES}]
    route.configure(*patches)
    with Gateway(user) as gateway:
        yield gateway, lambda *more: route.configure(*patches, *more)


@pytest.fixture
def gateway(served):
    return served[0]


def test_a_small_endpoint_gets_calls_streams_errors_and_the_key_check(gateway):
    def post(headers=None, **body):
        return gateway.http.post("/complete", json=body, headers=headers)

    assert post(prompt="hi").json() == {"text": "hello world"}
    streamed = post(prompt=script("a", "b"), stream=True)
    assert streamed.text == "a\nb\nby scripted/small\n"
    assert streamed.headers["content-type"].startswith("application/x-ndjson")
    refusals = [
        post(prompt=1),
        post(prompt=script(["fail", "QUOTA"])),
        post({"authorization": ""}, prompt="hi"),
    ]
    assert [(each.status_code, list(each.json())) for each in refusals] == [
        (s, ["why"]) for s in (400, 429, 401)
    ]
    assert gateway.http.get("/echo/héllo/").json() == {"word": "héllo"}


def test_an_endpoint_that_raises_fails_only_its_request_and_names_its_row(gateway, tmp_path):
    for path in ("/echo/raises", "/echo/junk"):
        response = gateway.http.post(path, json={})
        assert response.status_code == 500
        assert "of row my-row failed" in response.json()["error"]["message"]
    body = {"prompt": script("a", ["wait", str(tmp_path / "go")], "boom"), "stream": True}
    with gateway.http.stream("POST", "/complete", json=body) as response:
        lines = response.iter_lines()
        assert next(lines) == "a"
        (tmp_path / "go").touch()
        assert "of row my-row failed: KeyError" in next(lines)
    assert gateway.post("hi").status_code == 200


def test_an_alias_is_listed_and_the_reply_names_who_answered(gateway, tmp_path):
    listed = {model.id: model.context_length for model in gateway.client.models.list()}
    assert (listed["smart"], "dead" in listed) == (32_000, False)
    for number, path in enumerate(("/chat/completions", "/messages", "/responses") * 2):
        prompt = script(["once", str(tmp_path / str(number)), ["fail", "SERVER"]], "fine")
        reply = gateway.http.post(
            path, json=Gateway.body(prompt, input=prompt, model="smart", stream=number > 2)
        )
        assert reply.text.count('"model":') == reply.text.count('"model":"other/org/large"') > 0
    eventually(lambda: "-> other/org/large: stop" in gateway.log and "(fallback: " in gateway.log)


def test_endpoints_follow_a_reload_and_a_call_in_flight_ends_whole(served, tmp_path):
    gateway, reconfigure = served
    body = {"prompt": script("a", ["wait", str(tmp_path / "go")], "b"), "stream": True}
    with gateway.http.stream("POST", "/complete", json=body) as response:
        reconfigure({"id": "my-row", "disabled": True})
        eventually(lambda: gateway.http.get("/echo/x").status_code == 404)
        (tmp_path / "go").touch()
        assert response.read() == b"a\nb\nby scripted/small\n"
    reconfigure({"id": "gateway", "disabled": True})
    eventually(lambda: "the row gateway is off" in gateway.post("hi").text)
    reconfigure()
    eventually(lambda: gateway.http.get("/echo/x").status_code == 200)


@pytest.mark.parametrize(
    "fields",
    [
        {"path": "v1/x"},
        {"path": "/v1/x/"},
        {"path": "/{a}/{a}"},
        {"path": "/{a:b}"},
        {"method": "get"},
        {"read": 1},
    ],
    ids=str,
)
def test_an_endpoint_that_could_not_be_served_cannot_be_made(fields):
    with pytest.raises(HarnessError):
        Endpoint(**{"path": "/v1/x", "read": print} | fields)


def test_the_manuals_examples_work(user):
    page = (REPOSITORY / "docs/gateway.md").read_text(encoding="utf-8")
    client, plugin = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    install(user, plugin)
    user.write("cordis.patch.yml", json.dumps([ROW]))
    with Gateway(user) as gateway:
        exports = re.findall(r"^ +(export .*)", gateway.printed, re.M)
        command = ["sh", "-c", "\n".join([*exports, 'exec "$@"']), "sh", sys.executable, "-c", client]
        assert subprocess.check_output(command, env=user.env, text=True).split() == ["pong"] * 3
        reply = gateway.http.post("/complete", json={"prompt": "Reply with exactly: ping"})
        assert reply.json()["text"].strip() == "ping"
