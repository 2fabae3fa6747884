import json
import sys
from pathlib import Path

import pytest

SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "provider": {"type": "string", "default": "parrot"},
        "word": {"type": "string", "default": "hello"},
        "models": {"type": "array", "default": ["grey"]},
    },
}
MODULES = {
    "parrot": Path(__file__).with_name("parrot.py").read_text(),
    "unimportable": "import a_library_that_is_missing",
    "misspelt": "import harness\n@harness.hookimpl\ndef register_route(context): ...",
    "unmarked": "def register_routes(context): ...",
    "meddler": Path(__file__).with_name("meddler.py").read_text(),
    "lostguard": "import a_library_that_is_missing\ndef register_middleware(context): ...",
    "plural": "import harness\n@harness.hookimpl\ndef register_middlewares(context): ...",
    "renamed": "import harness\n@harness.hookimpl(specname='register_middleware')\ndef mine(): return [1]",
    "oddity": Path(__file__).with_name("oddity.py").read_text(),
}


@pytest.fixture
def rows(user, monkeypatch):
    """Installs the plugins above, and gives a function that sets the rows of an otherwise bare profile."""
    site = user.root / "site"
    for name, source in MODULES.items():
        user.write(site / f"{name}_plugin" / "__init__.py", source)
        user.write(site / f"{name}_plugin" / "schema" / f"{name}.json", json.dumps(SCHEMA))
    info = site / "birds-1.dist-info"
    user.write(info / "METADATA", "Metadata-Version: 2.1\nName: birds\nVersion: 1\n")
    entries = "".join(f"{name} = {name}_plugin\n" for name in MODULES)
    user.write(info / "entry_points.txt", f"[harness.plugins]\n{entries}")
    user.write("profiles/birds/profile.yml", "bundles: [harness-base]\n")
    user.env |= {"PYTHONPATH": str(site), "HARNESS_PROFILE": "birds"}
    user.take_over(monkeypatch)
    monkeypatch.syspath_prepend(site)

    def rows(*patches, **inserted):
        insert = [{"id": row_id, "name": "parrot", **row} for row_id, row in inserted.items()]
        return user.write("profiles/birds/cordis.patch.yml", json.dumps([{"insert": insert}, *patches]))

    yield rows
    for name in MODULES:
        sys.modules.pop(f"{name}_plugin", None)
