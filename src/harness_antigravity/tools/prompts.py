"""The MCP prompts: each asks the client's model to call the tool of the same name."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from harness import PluginContext, Prompt, PromptArgument
from harness_antigravity.tools.definitions import DEFINITIONS, Definition, Schema

_WITHOUT_PROMPT = (
    "plan-antigravity",
    "bg-antigravity",
    "digest-antigravity",
    "delegate-antigravity",
    "metrics",
)


def prompts(context: PluginContext) -> Iterator[Prompt]:
    for tool in DEFINITIONS:
        if tool.name not in _WITHOUT_PROMPT:
            arguments = tuple(
                PromptArgument(
                    name,
                    schema["description"],
                    name in tool.arguments["required"],
                    partial(_models, context) if name == "model" else partial(_values, schema),
                )
                for name, schema in tool.arguments["properties"].items()
            )
            yield Prompt(tool.name, tool.description, arguments, partial(_render, tool))


async def _models(context: PluginContext) -> Sequence[str]:
    from harness_antigravity.tools.calls.context import using_route

    with using_route(context) as route:
        models = await route.models()
    return list(dict.fromkeys([*(model.label for model in models), *(model.id for model in models)]))


async def _values(schema: Schema) -> Sequence[str]:
    return ("true", "false") if schema["type"] == "boolean" else tuple(schema.get("enum", ()))


def _render(tool: Definition, given: Mapping[str, str]) -> str:
    """The message for a prompt. Its values come as text, blank ones too, and the tool needs them typed."""
    arguments = {}
    for name, schema in tool.arguments["properties"].items():
        if text := given.get(name):
            arguments[name] = text
            if schema["type"] != "string":
                with suppress(ValueError, RecursionError):
                    arguments[name] = json.loads(text)
    listed = json.dumps(arguments, ensure_ascii=False, indent=2)
    return f"Call the {tool.name} tool" + (f" with these arguments:\n{listed}" if arguments else ".")
