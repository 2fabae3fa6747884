"""The plugin `harness-terminal`."""

from harness import Command, hookimpl


@hookimpl
def register_commands() -> list[Command]:
    return [
        Command("ask", "get one answer, streamed", "harness.builtins.terminal.ask"),
        Command("chat", "hold a conversation in the terminal", "harness.builtins.terminal.chat"),
        Command("models", "list every route's models", "harness.builtins.terminal.models"),
        Command("quota", "show the quota that is left", "harness.builtins.terminal.quota"),
    ]
