"""The plugin `harness-dsh`."""

from harness import Command, hookimpl


@hookimpl
def register_commands() -> list[Command]:
    return [
        Command("connect", "put a route into DeepSeek Harness", "harness.builtins.dsh.command"),
    ]
