"""The plugin `harness-terminal`."""

from harness import Command, hookimpl


@hookimpl
def register_commands() -> list[Command]:
    return [
        Command("ask", "get one answer, streamed", "harness.builtins.terminal.ask"),
        Command("chat", "hold a conversation in the terminal", "harness.builtins.terminal.chat"),
        Command(
            "conversations",
            "list, show or delete saved conversations",
            "harness.builtins.terminal.conversations",
        ),
    ]
