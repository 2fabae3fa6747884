"""The plugin `harness-gateway`."""

from harness import Command, hookimpl


@hookimpl
def register_commands() -> list[Command]:
    return [
        Command("serve", "serve the routes to HTTP clients on loopback", "harness.builtins.gateway.serve"),
    ]
