"""One JSON Schema for a profile's patch files, for editors."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from harness.config.composed_config import ComposedConfig
from harness.config.schema import Schema

# What stands under these keywords is a user's value, not a schema.
_DATA = ("default", "const", "enum", "examples")
# The keys of these are names, which may happen to spell a keyword.
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_IDENTIFIERS = ("$id", "$schema", "$anchor")
# A `merge` names only some keys, and may give null for any.
_OF_THE_WHOLE = ("required", "dependentRequired", "minProperties", "if", "then", "else")
_OF_A_KEY = ("properties", "patternProperties", "additionalProperties")
_REFUSING_NULL = ("type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf", "not")


def patch_schema(composed: ComposedConfig, root: dict[str, Any]) -> dict[str, Any]:
    """Complete `root`, the schema of any patch file, with the settings of this profile's plugins.

    A row's settings are known by its `name`, and a patch's by the `id` that it targets.
    """
    definitions = root["$defs"]
    ids: dict[str, list[str]] = {}
    for row in composed.plugin_rows():
        if row.id in composed.tree.ids:
            ids.setdefault(row.name, []).append(row.id)
    for name in composed.plugins:
        with composed.blaming_schema(name):
            if validator := composed.validator(name):
                config = _define(definitions, f"plugin-{name}", validator.schema, for_merge=False)
                definitions["row"]["allOf"].append(_when("name", [name], config=config))
                if name in ids:
                    merge = _define(definitions, f"merge-{name}", validator.schema, for_merge=True)
                    definitions["patch"]["allOf"].append(_when("id", ids[name], config=config, merge=merge))
    definitions["patch"]["properties"]["id"]["examples"] = sorted(composed.tree.ids)
    definitions["row"]["properties"]["name"]["examples"] = sorted(composed.plugins)
    return root


def _define(definitions: dict[str, Any], key: str, schema: Schema, *, for_merge: bool) -> str:
    """Add a copy of the schema under `key`, and return its pointer."""
    pointer = f"#/$defs/{_escaped(key)}"
    # The copy for `merge` borrows its lists' items from the plain one, since a list is replaced whole.
    plain_pointer = pointer.replace("/merge-", "/plugin-", 1)
    paths = dict(_paths(schema.root, ""))

    def copy(part: Any) -> Any:
        if isinstance(part, list):
            return [*map(copy, part)]
        if not isinstance(part, dict):
            return part
        return {
            keyword: moved(part, keyword, value)
            for keyword, value in part.items()
            if keyword not in (*_IDENTIFIERS, *(_OF_THE_WHOLE if for_merge else ()))
        }

    def moved(part: dict[str, Any], keyword: str, value: Any) -> Any:
        if keyword == "$ref":
            # Few editors follow `$id` or `$anchor`, so each reference becomes a pointer.
            return pointer + paths.get(id(schema.targets[id(part)]), "")
        if keyword in _BY_NAME:
            return {name: nullable(copy(inner), keyword) for name, inner in value.items()}
        if for_merge and keyword == "items" and isinstance(value, dict):
            return {"$ref": plain_pointer + paths[id(value)]}
        return value if keyword in _DATA else nullable(copy(value), keyword)

    def nullable(part: Any, keyword: str) -> Any:
        if not (for_merge and keyword in _OF_A_KEY and isinstance(part, dict)):
            return part
        rules = {word: part.pop(word) for word in _REFUSING_NULL if word in part}
        return part | {"anyOf": [rules, {"type": "null"}]} if rules else part

    made = definitions[key] = copy(schema.root)
    if "required" in made:
        made["required"] = [name for name in made["required"] if name not in schema.fill(None)]
    return pointer


def _paths(part: Any, path: str) -> Iterator[tuple[int, str]]:
    """The JSON pointer of every mapping in a schema, by its `id()`."""
    if isinstance(part, dict):
        yield id(part), path
    if isinstance(part, dict | list):
        for step, inner in part.items() if isinstance(part, dict) else enumerate(part):
            yield from _paths(inner, f"{path}/{_escaped(str(step))}")


def _escaped(step: str) -> str:
    return quote(step.replace("~", "~0").replace("/", "~1"), safe="$")


def _when(key: str, values: list[str], **pointers: str) -> dict[str, Any]:
    settings = {name: {"anyOf": [{"$ref": pointer}, {"type": "null"}]} for name, pointer in pointers.items()}
    return {
        "if": {"properties": {key: {"enum": values}}, "required": [key]},
        "then": {"properties": settings},
    }
