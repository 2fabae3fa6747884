"""`harness launch`: run a coding client against a private gateway."""

import argparse
import logging
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from harness import HarnessError, Host, Invocation, PluginContext, Request
from harness.builtins.gateway.server import private_gateway
from harness.builtins.launch.child import output_to_log, run_client
from harness.builtins.launch.clients import Client
from harness.builtins.launch.terms import require_consent

#: What clients keep free for an answer, unless the window is small.
_OUTPUT_TOKENS = 32_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "harness launch CLIENT [-m MODEL] [--small MODEL] [--accept-terms] [-- ARGS]"
    parser.add_argument("client", metavar="CLIENT", help="claude, codex, opencode, pi, or one that you added")
    parser.add_argument("-m", "--model", default="", metavar="MODEL", help="see `harness models`")
    parser.add_argument("--small", default="", metavar="MODEL", help="for titles and light subagents")
    parser.add_argument(
        "--accept-terms", action="store_true", help="go on, unasked, despite a provider's rule on such use"
    )
    parser.epilog = "The ARGS after -- go to the client unchanged."
    parser.set_defaults(passed_on=[])


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    return invocation.run(lambda context: _launch(context, args, invocation), long_lived=True)


async def _launch(context: PluginContext, args: argparse.Namespace, invocation: Invocation) -> int:
    host, logs = context.host, logging.getLogger()
    level = logs.level
    logs.setLevel(logging.WARNING)  # A server's opening lines are for the log.
    client = Client.named(args.client, context.config["clients"])
    executable = client.executable()
    model = await _name_for_client(host, args.model)
    small = await _name_for_client(host, args.small) if args.small else model
    names = dict.fromkeys(name.partition("/")[0] for name in (*host.expand(model), *host.expand(small)))
    await require_consent(
        [host.routes[name] for name in names], context.plugin_dir, accepted=args.accept_terms
    )
    for name in dict.fromkeys((model, small)):
        host.prepare(Request((), model=name, nearest_effort=True, caller="gateway"))
    window = host.describe(model).window or context.config["defaultWindow"]
    key = f"hk-{secrets.token_urlsafe(32)}"
    with (
        tempfile.TemporaryDirectory(prefix="harness-launch-") as folder,
        output_to_log(context.plugin_dir / "launch.log") as stderr,
    ):
        logs.setLevel(level)
        async with private_gateway(host, key) as url:
            sizes = {"window": window, "output": min(_OUTPUT_TOKENS, window // 4)}
            values = {"url": url, "model": model, "small": small, "folder": folder, **sizes}
            client.write_files(values, Path(folder))
            argv = [executable, *client.arguments(values, args.passed_on)]
            return await run_client(argv, client.environment(values, key), invocation.stdout, stderr)


async def _name_for_client(host: Host, wanted: str) -> str:
    """A name that keeps its meaning for the whole session, and that the client can show."""
    members = host.expand(wanted)
    for name in members:
        route, _, model = name.partition("/")
        if not host.routes[route].describe(model).window:
            with suppress(HarnessError):  # The catalog may have the window. A call will report the failure.
                await host.routes[route].models()
    if len(members) == 1 and wanted not in host.aliases:
        return members[0].removesuffix("/")
    return wanted or next((alias for alias in host.aliases if host.expand(alias) == members), members[0])
