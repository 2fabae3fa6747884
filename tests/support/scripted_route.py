"""A plugin whose route does what the last message says, for tests of the fronts alone."""

import asyncio
import dataclasses
import itertools
import json
import os
import shutil
from pathlib import Path

import harness

SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "provider": {"type": "string", "default": "scripted"},
        "greeting": {"type": "string", "default": "hello"},
        "audience": {"type": "string", "default": "world"},
        "journal": {"type": "string", "default": ""},
        "rule": {"type": "string", "default": ""},
        "catalogFails": {"type": "boolean", "default": False},
    },
}
MODELS = [
    harness.Model("small", "Small", 32_000),
    harness.Model("org/large", "Large", 900_000, ("low", "high"), "high", compact_within=500_000),
]


def script(*steps):
    """A message for this route. A step is text to say, or `[name, *arguments]`: see `_chunks` and `act`."""
    return f"script {json.dumps(steps)}"


class Scripted:
    """The test's handle: installs the plugin for a user, and reads what its route was asked."""

    def __init__(self, user):
        self._user = user
        self._journal = user.root / "scripted.ndjson"
        self._journal.touch()
        site = user.root / "site"
        (site / "scripted/schema").mkdir(parents=True)
        shutil.copy(__file__, site / "scripted/__init__.py")
        user.write(site / "scripted/schema/scripted.json", json.dumps(SCHEMA))
        user.write(
            site / "scripted-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: scripted\nVersion: 1\n"
        )
        user.write(site / "scripted-1.dist-info/entry_points.txt", "[harness.plugins]\nscripted = scripted\n")
        user.env["PYTHONPATH"] = str(site)
        self.configure()

    def configure(self, *patches, **config):
        """Make this the only route, with these settings and any further patches."""
        row = {"id": "llm-scripted", "name": "scripted", "config": {"journal": str(self._journal), **config}}
        off = [{"id": name, "disabled": True} for name in ("llm-antigravity", "tools-antigravity")]
        # A scripted spent quota is meant for one call.
        off.append({"id": "spent-quota", "config": {"remember": False}})
        self._user.write("cordis.patch.yml", json.dumps([*off, {"insert": [row]}, *patches]))

    def events(self, kind):
        lines = self._journal.read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    @property
    def requests(self):
        return self.events("request")


class Route(harness.Route):
    label = "Scripted"
    reads_reasoning = True

    def __init__(self, config):
        self.name = config["provider"]
        self.config = config

    def note(self, event, **fields):
        with open(self.config["journal"], "a") as journal:
            journal.write(json.dumps({"event": event, "pid": os.getpid(), **fields}, default=str) + "\n")

    def known_models(self):
        return MODELS

    async def models(self, *, refresh=False):
        if self.config["catalogFails"]:
            raise harness.RouteError(harness.ErrorCode.TRANSPORT, "the catalog is out of reach")
        return MODELS

    async def usage_rule(self):
        return self.config["rule"]

    def prepare(self, request):
        if self.config["journal"]:
            self.note("prepare", model=request.model)

    async def stream(self, request):
        if self.config["journal"]:
            self.note("request", **dataclasses.asdict(request))
        scripts = [m.text.removeprefix("script ") for m in request.messages if m.text.startswith("script ")]
        steps = json.loads(scripts[-1]) if scripts else ["{greeting} {audience}".format(**self.config)]
        blocks, kind = harness.BlockWriter(), "stop"
        try:
            for step in steps:
                if step[:1] == ["finish"]:
                    kind = step[1]
                    break
                if step[:1] in (["call"], ["interleave"]):
                    kind = "tool-calls"
                for chunk in _chunks(step, blocks):
                    yield chunk
                await self.act(step)
        except asyncio.CancelledError:
            self.note("cancelled")
            raise
        for chunk in (*blocks.close(), harness.Finish(kind)):
            yield chunk

    async def act(self, step):
        match step:
            case ["wait", file]:
                while not Path(file).exists():
                    await asyncio.sleep(0.01)
            case ["fail", code, retry, message]:
                raise harness.RouteError(harness.ErrorCode(code), message, retry)
            case ["fail", code, *retry]:
                raise harness.RouteError(harness.ErrorCode(code), "as scripted", *retry)
            case ["print", text]:
                print(text, flush=True)
            case ["once", file, first] if not Path(file).exists():
                Path(file).touch()
                await self.act(first)
            case ["die"]:
                await asyncio.sleep(0.1)  # so that what was said is on its way
                os._exit(9)


def _chunks(step, blocks):
    match step:
        case str():
            return blocks.text(step)
        case ["think", *text_and_data]:
            return blocks.reasoning(*text_and_data)
        case ["call", index, name, *pieces]:
            return [*blocks.close(), *_call(index, name, pieces)]
        case ["interleave", *calls]:
            turns = itertools.zip_longest(*(_call(index, name, pieces) for index, name, *pieces in calls))
            return [*blocks.close(), *filter(None, itertools.chain(*turns))]
        case ["whole", index, text]:
            return [*blocks.close(), harness.BlockEnd(index, harness.Text(text))]
        case ["usage", *counts]:
            return [harness.Usage(*counts)]
    return []


def _call(index, name, pieces):
    call = harness.ToolCall(f"call_{index}", name, "".join(pieces))
    yield harness.BlockStart(index, "tool-call")
    for number, piece in enumerate(pieces):
        yield harness.ToolCallDelta(index, call.id, "" if number else name, piece)
    yield harness.BlockEnd(index, call)


@harness.hookimpl
def register_routes(context):
    return [Route(context.config)]


@harness.hookimpl
def register_tools(context):
    async def greet(arguments, progress):
        return harness.ToolResult(context.config["greeting"])

    return [harness.Tool(f"greet-{context.config['provider']}", "Greets.", {"type": "object"}, greet)]
