import json

import pytest

DEMO_SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "host": {"type": "string", "default": "localhost", "description": "Where to connect."},
        "port": {"type": "integer", "default": 80, "minimum": 1},
        "verbose": {"type": "boolean", "default": False},
        "level": {"enum": ["low", "high"], "default": "low"},
        "apiKey": {"type": "string", "default": "", "writeOnly": True},
        "headers": {"type": "object", "additionalProperties": {"$ref": "#/$defs/secret"}},
        "retry": {"$ref": "#/$defs/retry"},
        "windows": {"type": "object", "default": {}, "additionalProperties": {"type": "integer"}},
        "args": {
            "type": "array",
            "default": [],
            "items": {
                "type": "string",
                "allOf": [{"not": {"const": "--port"}, "errorMessage": "Set `port`."}],
            },
        },
        "extra": {},
        "proxy": {"type": "string", "default": "", "x-guarded": True},
        "env": {"type": "object", "x-guarded": True},
    },
    "$defs": {
        "secret": {"type": "string", "writeOnly": True},
        "retry": {
            "type": "object",
            "additionalProperties": False,
            "properties": {
                "times": {"type": "integer", "default": 3},
                "waitMs": {"type": "number", "default": 0.5},
            },
        },
    },
}
DEMO_PATCH = """\
- insert:
    - id: demo
      name: demo-plugin
      config:
        host: bundled.example
        port: 8080
"""
ONLY_A_CHECK_RUNS_CODE = "import sys\nassert {'check', 'fix'} & {*sys.argv}, 'plugin code ran'"


class Site:
    """Installed bundles, whose code only a check may import, and profiles made of them."""

    def __init__(self, user):
        self.user = user
        self.folder = user.root / "site 包"
        self.folder.mkdir()
        self.profile_patch = user.config / "profiles/default/cordis.patch.yml"
        self.machine_patch = user.config / "cordis.patch.yml"

    def install(self, name, patch, schema=None):
        """Returns the package's folder. Its plugin is `<name>-plugin`."""
        package = self.folder / name
        self.user.write(package / "__init__.py", ONLY_A_CHECK_RUNS_CODE)
        self.user.write(package / "cordis.patch.yml", patch)
        if schema is not None:
            text = schema if isinstance(schema, str) else json.dumps(schema)
            self.user.write(package / f"schema/{name}-plugin.json", text)
        points = f"[harness.bundles]\n{name} = {name}:cordis.patch.yml\n"
        points += f"[harness.plugins]\n{name}-plugin = {name}\n"
        self.user.write(self.folder / f"{name}-1.dist-info/entry_points.txt", points)
        return package

    def profile(self, name, *bundles, patch=None):
        self.user.write(f"profiles/{name}/profile.yml", f"bundles: [{', '.join(bundles)}]\n")
        if patch is not None:
            self.user.write(f"profiles/{name}/cordis.patch.yml", patch)

    def patch(self, text):
        return self.user.write(self.profile_patch, text)

    def machine(self, text):
        return self.user.write(self.machine_patch, text)

    def rows(self, *options):
        return json.loads(self.user.run("--dump-config", "--format=json", *options).stdout)

    def written(self, *options):
        """The demo row's config without defaults."""
        rows = self.rows("--no-defaults", "--show-secrets", *options)
        return next(row for row in rows if row["id"] == "demo")["config"]


@pytest.fixture
def site(user, monkeypatch):
    """The default profile holds one bundle, `demo`, with one row of that id."""
    site = Site(user)
    site.install("demo", DEMO_PATCH, DEMO_SCHEMA)
    site.profile("default", "demo")
    user.env["PYTHONPATH"] = str(site.folder)
    monkeypatch.syspath_prepend(site.folder)
    return site
