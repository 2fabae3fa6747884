"""Writes docs/settings.md from the plugins' schemas."""

import json
from pathlib import Path

from harness.config.read import read_file
from harness.config.scalars import write_flow
from harness.config.schema import Schema

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "settings.md"
HEAD = """\
# Settings

Every setting of the plugins in this repository. Change one with `harness config set ROW.KEY VALUE`, or in a
[patch file](configuration.md). `harness config explain ROW` shows the same for any installed plugin.

This page is generated from the schemas by `python scripts/settings_reference.py`.
"""
BOUNDS = {"minimum": "from {}", "exclusiveMinimum": "above {}", "maximum": "up to {}"}


def page():
    patches = [ROOT / "cordis.patch.yml", *sorted(ROOT.glob("bundle/*/**/cordis.patch.yml"))]
    files = {
        file.stem: file
        for pattern in ("schema/**/*.json", "bundle/*/**/schema/*.json")
        for file in ROOT.glob(pattern)
    }
    rows = (row for file in patches for patch in read_file(file) for row in patch.get("insert", ()))
    schemas = ((row, Schema(json.loads(files[row["name"]].read_bytes()))) for row in rows)
    return "\n".join([HEAD, *(section(row, schema) for row, schema in schemas if schema.keys(()))])


def section(row, schema):
    about = f"Plugin `{row['name']}`. {schema.root.get('description', '')}".strip()
    head = [f"## `{row['id']}`", "", about, "", "| Key | Values | Default | Meaning |", "|---|---|---|---|"]
    return "\n".join([*head, *table(schema, ()), ""])


def table(schema, route):
    for key in schema.keys(route):
        here = (*route, key)
        default = schema.default(here, missing=...)
        meaning = (schema.word(here, "description") or "") + (" Secret." if schema.is_secret(here) else "")
        cells = [
            f"`{'.'.join(here)}`",
            values(schema, here),
            "" if default is ... else f"`{write_flow(default)}`",
            meaning,
        ]
        yield "| " + " | ".join(cell.replace("|", "\\|").replace("\n", " ") for cell in cells) + " |"
        yield from table(schema, here)


def values(schema, route):
    if choices := schema.word(route, "enum"):
        return ", ".join(f"`{write_flow(choice)}`" for choice in choices)
    kind = " or ".join(schema.types(route)).replace("array", "list").replace("object", "mapping") or "any"
    if kind == "list" and schema.at((*route, 0)):
        return f"list of {values(schema, (*route, 0))}"
    limits = ((words, schema.word(route, keyword)) for keyword, words in BOUNDS.items())
    return " ".join([kind, *(words.format(limit) for words, limit in limits if limit is not None)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
