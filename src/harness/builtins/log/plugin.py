"""The plugin `harness-call-log`: one record of each call, from every front end."""

from harness import Command, Middleware, PluginContext, hookimpl


@hookimpl
def register_commands() -> list[Command]:
    return [
        Command("logs", "list the calls that were made", "harness.builtins.log.logs"),
        Command("usage", "sum calls and tokens by day, model and caller", "harness.builtins.log.usage"),
    ]


@hookimpl
def register_middleware(context: PluginContext) -> list[Middleware]:
    from harness.builtins.log.recorder import Recorder
    from harness.builtins.log.store import CallStore
    from harness.builtins.log.writer import Writer

    writer = Writer(CallStore.of(context))
    context.cleanup.push_async_callback(writer.aclose)
    return [Recorder(context.host, writer.add)]
