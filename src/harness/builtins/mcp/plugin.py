"""The plugin `harness-mcp`."""

from collections.abc import AsyncIterator

from harness import Check, Command, Finding, PluginContext, hookimpl


@hookimpl
def register_commands() -> list[Command]:
    return [
        Command("mcp", "serve the plugins' tools to an MCP client on stdio", "harness.builtins.mcp.command"),
    ]


@hookimpl
def register_checks(context: PluginContext) -> list[Check]:
    async def misspelt_names() -> AsyncIterator[Finding]:
        """A misspelt name would leave its tool switched on."""
        from difflib import get_close_matches

        for name in context.config["disabledTools"]:
            known = [*context.host.tools, *context.host.prompts]
            if name not in known:
                nearest = get_close_matches(name, known, 1)
                fix = f"Did you mean {nearest[0]}?" if nearest else "Remove it from the list."
                yield Finding("disabledTools", "warning", f"no tool or prompt is named {name}.", fix)

    return [Check(misspelt_names, offline=True)]
