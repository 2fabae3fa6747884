"""A bundle from another repository adds a command, an endpoint and a redactor, on the hooks that ours use."""

import pytest

from support import dsh
from support.bundles import Bundle
from support.gateway import Gateway
from support.mcp_client import Server

PLUGIN = """
from dataclasses import replace

from harness import BlockWriter, Command, Endpoint, EndpointCall, Finish, Message, Model, Request, Route
from harness import Text, Tool, ToolResult, hookimpl


class Echo(Route):
    name = label = "echo"

    async def models(self, *, refresh=False):
        return [Model("one", "One")]

    async def stream(self, request):
        blocks = BlockWriter()
        said = " ".join(message.text for message in request.messages if "code is" in message.text)
        for chunk in (*blocks.text(said or "OK"), *blocks.close(), Finish("stop")):
            yield chunk


async def redact(request, call_next):
    def cleaned(block):
        return Text(block.text.replace("hunter2", "[hidden]")) if isinstance(block, Text) else block

    messages = (replace(each, content=tuple(map(cleaned, each.content))) for each in request.messages)
    async for chunk in call_next(replace(request, messages=tuple(messages))):
        yield chunk


def request(text, model):
    return Request((Message.user(text),), model=model)


@hookimpl
def register_routes(context):
    return [Echo()]


@hookimpl
def register_middleware(context):
    return [redact]


@hookimpl
def register_commands(context):
    return [Command("relay", "ask a route", "guard.plugin")]


@hookimpl
def register_endpoints(context):
    def read(http):
        asked = request(http.body.need("text", str), http.body.need("model", str))
        return EndpointCall(asked, lambda answer, model: {"said": answer.text})

    return [Endpoint("/v1/relay", read)]


@hookimpl
def register_tools(context):
    async def relay(arguments, progress):
        return ToolResult((await context.host.ask(request(**arguments))).text)

    properties = {"text": {"type": "string"}, "model": {"type": "string"}}
    return [Tool("relay", "Ask a route.", {"type": "object", "properties": properties}, relay)]


def configure(parser):
    parser.add_argument("words", nargs=2)


def run(args, invocation):
    async def work(context):
        print((await context.host.ask(request(*args.words))).text, file=invocation.stdout)
        return 0

    return invocation.run(work)
"""
PROMPT, REDACTED = "The code is hunter2.", "The code is [hidden]."
MODELS = {"antigravity-local/gemini-3.8-flash-low": "llm-antigravity", "echo/one": "guard"}


@pytest.fixture(autouse=True)
def guard(user):
    bundle = Bundle("guard", extra={"guard/plugin.py": PLUGIN})
    user.run("plugin", "add", bundle.repository(user.root / "guard"))
    user.agy.when(r"The code is \S+\.", {"expand": r"\g<0>"})
    yield
    assert user.agy.messages
    assert not [message for message in user.agy.messages if "hunter2" in message["text"]]


def test_the_redaction_holds_through_the_terminal_the_gateway_and_the_tools(user):
    with Gateway(user) as gateway, Server(user) as server:
        for model in MODELS:
            answers = [
                user.run("ask", "-m", model, PROMPT).stdout,
                user.run("relay", PROMPT, model).stdout,
                gateway.create(PROMPT, model=model).choices[0].message.content,
                gateway.http.post("/relay", json={"text": PROMPT, "model": model}).json()["said"],
                server.text("relay", text=PROMPT, model=model),
            ]
            assert [answer.strip() for answer in answers] == [REDACTED] * 5
        # Our own tools drive agy directly, and a job does so from another process.
        assert REDACTED in server.text("ask-antigravity", prompt=PROMPT)
        job = server.data("bg-antigravity", action="start", prompt=PROMPT)["task"]["taskId"]
        assert REDACTED in server.text("bg-antigravity", action="wait", taskId=job)


@pytest.mark.real_dsh
def test_the_redaction_holds_inside_dsh(user):
    client = dsh.Dsh(user)
    for model, row in MODELS.items():
        client.connect("--row", row)
        assert client.run(PROMPT, model=model).stdout.strip() == REDACTED
