"""The plugin `harness-mcp`."""

from harness import Command, hookimpl


@hookimpl
def register_commands() -> list[Command]:
    return [
        Command("mcp", "serve the plugins' tools to an MCP client on stdio", "harness.builtins.mcp.command"),
    ]
