"""A plugin for tests of several routes. Each does what a file says, which a test can change at any time."""

import asyncio
import dataclasses
import json
import shutil
from pathlib import Path

import harness

SCHEMA = {
    "type": "object",
    "properties": {
        "provider": {"type": "string", "default": "puppet"},
        "folder": {"type": "string", "default": ""},
        "broken": {"type": "boolean", "default": False},
    },
}
DEFAULTS = {
    # Each id, with further fields of its `Model`.
    "models": {"small": {}},
    # Whether `known_models()` gives them, or "raises" from its second call on.
    "known": True,
    # Text, or [name, *arguments]: see `Route.stream`.
    "steps": ["{route}:{model}"],
    "notes": [],
    "account": "",
    "quota": None,
}


class Puppets:
    """The test's handle: installs the plugin, sets what the routes do, and reads what they were asked."""

    def __init__(self, user, monkeypatch):
        self._user = user
        self._folder = user.root / "puppets"
        site = self._folder / "site"
        user.write(site / "puppet/schema/puppet.json", json.dumps(SCHEMA))
        shutil.copy(__file__, site / "puppet/__init__.py")
        user.write(site / "puppet-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: puppet\nVersion: 1\n")
        user.write(site / "puppet-1.dist-info/entry_points.txt", "[harness.plugins]\npuppet = puppet\n")
        user.env["PYTHONPATH"] = str(site)
        monkeypatch.syspath_prepend(site)
        self._behaviour = {}
        self.mount("one", "two")

    def mount(self, *names, off=(), broken=(), agy=False, **settings):
        """Make these the routes, after agy's if `agy`. `settings` are by row id, with `_` for `-`."""
        rows = [
            {
                "id": f"row-{name}",
                "name": "puppet",
                "disabled": name in off,
                "config": {"provider": name, "folder": str(self._folder), "broken": name in broken},
            }
            for name in names
        ]
        patches = [{"id": row, "disabled": not agy} for row in ("llm-antigravity", "tools-antigravity")]
        patches += [{"id": row.replace("_", "-"), "config": config} for row, config in settings.items()]
        self._user.write("cordis.patch.yml", json.dumps([{"insert": rows}, *patches]))

    def set(self, name, **behaviour):
        self._behaviour[name] = self._behaviour.get(name, {}) | behaviour
        self._user.write(self._folder / f"{name}.json", json.dumps(self._behaviour[name]))

    @property
    def requests(self):
        """Each request that reached a route, with the key `route`."""
        journal = self._folder / "journal.ndjson"
        return [*map(json.loads, journal.read_text().splitlines())] if journal.exists() else []

    @property
    def asked(self):
        return [request["route"] for request in self.requests]


class Route(harness.Route):
    reads_reasoning = True

    def __init__(self, config):
        self.name = config["provider"]
        self.folder = Path(config["folder"])
        self.mounted = False

    def __getitem__(self, key):
        file = self.folder / f"{self.name}.json"
        return (DEFAULTS | (json.loads(file.read_text()) if file.exists() else {}))[key]

    def catalog(self):
        return [harness.Model(name, name.title(), **fields) for name, fields in self["models"].items()]

    def known_models(self):
        mounted, self.mounted = self.mounted, True
        if self["known"] == "raises" and mounted:
            raise KeyError("a bug")
        return self.catalog() if self["known"] else []

    async def models(self, *, refresh=False):
        if not self["models"]:
            raise harness.RouteError(harness.ErrorCode.TRANSPORT, "no catalog")
        return self.catalog()

    async def quota(self):
        return self["quota"] and [harness.Quota(*quota) for quota in self["quota"]]

    def account(self):
        return self["account"]

    async def stream(self, request):
        with open(self.folder / "journal.ndjson", "a") as journal:
            journal.write(json.dumps({"route": self.name, **dataclasses.asdict(request)}, default=str) + "\n")
        blocks = harness.BlockWriter()
        for step in self["steps"]:
            chunks = []
            match step:
                case str():
                    chunks = blocks.text(step.format(route=self.name, model=request.model))
                case ["think", text, *data]:
                    chunks = blocks.reasoning(text, *data)
                case ["open"]:
                    chunks = [harness.BlockStart(0, "text"), harness.TextDelta(0, "")]
                case ["print", text]:
                    print(text, flush=True)
                case ["fail", code, *wait]:
                    raise harness.RouteError(harness.ErrorCode(code), f"{self.name} says no", *wait)
                case ["hang"]:
                    await asyncio.Event().wait()
            for chunk in chunks:
                yield chunk
        for chunk in (*blocks.close(), harness.Usage(10, 3, 1, 5)):
            yield chunk
        yield harness.Finish("stop", notes=tuple(harness.Note(*note) for note in self["notes"]))


@harness.hookimpl
def register_routes(context):
    if context.config["broken"]:
        raise RuntimeError("it is broken")
    return [Route(context.config)]
