"""The plugin `harness-launch`."""

from harness import Command, hookimpl


@hookimpl
def register_commands() -> list[Command]:
    return [
        Command(
            "launch",
            "run Claude Code, Codex, opencode or pi on your routes",
            "harness.builtins.launch.command",
        )
    ]
