"""`harness serve`: the routes behind the profile's endpoints, on loopback."""

from __future__ import annotations

import argparse
import logging
import shlex
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from harness import HarnessError

if TYPE_CHECKING:
    from harness import Host, Invocation, PluginContext
    from harness.builtins.gateway.access import Key

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=_port, metavar="N", help="default: the setting gateway.port; 0 takes a free one"
    )


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    return invocation.run(lambda context: _serve(context, args.port, invocation.stdout), long_lived=True)


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"a port is a number from 0 to 65535, not {text!r}")
    return int(text)


async def _serve(context: PluginContext, port: int | None, stdout: TextIO) -> int:
    import asyncio

    from harness.builtins.gateway.access import Key
    from harness.builtins.gateway.app import Gateway
    from harness.builtins.gateway.responder import warn_once
    from harness.builtins.gateway.server import listen, origin_of, serving

    host = context.host
    if not host.routes:
        raise HarnessError(host.why_no_route())
    key = Key.find(context.state_dir)
    gateway = Gateway(context, key)
    configured = gateway.settings["port"]

    def notice_new_port() -> None:
        if port is None and gateway.settings["port"] != configured:
            log.warning("gateway.port has changed; restart `harness serve` to use it")

    with listen(configured if port is None else port) as listener:
        async with serving(gateway, listener, drain=True):
            host.on_change.append(notice_new_port)
            _prepare_default_model(host)
            print(_directions(host, origin_of(listener), key), file=stdout, flush=True)
            rules, _ = await host.query_routes(lambda route: route.usage_rule())
            for rule in filter(None, rules.values()):
                warn_once(rule)
            await asyncio.Event().wait()
    return 0


def _prepare_default_model(host: Host) -> None:
    from harness import Request, RouteError

    with suppress(RouteError):  # The first request will say what is wrong.
        host.prepare(Request((), nearest_effort=True, caller="gateway"))


def _directions(host: Host, origin: str, key: Key) -> str:
    """How to point each kind of client here. It says where the key is, so no log or screenshot holds it."""
    from harness.builtins.gateway.access import KEY_VARIABLE

    if sys.platform == "win32":
        quoted = str(key.file).replace("'", "''")
        secret = f"Get-Content -LiteralPath '{quoted}'" if key.file else f"$env:{KEY_VARIABLE}"
        template = "    $env:{} = '{}'\n    $env:{} = {}"
    else:
        secret = f"$(cat {shlex.quote(str(key.file))})" if key.file else f"${KEY_VARIABLE}"
        template = '    export {}={}\n    export {}="{}"'
    paragraphs = [f"Serving {', '.join(host.routes)} at {origin}/v1"]
    if "POST /v1/messages" in host.endpoints:
        variables = template.format("ANTHROPIC_BASE_URL", origin, "ANTHROPIC_AUTH_TOKEN", secret)
        paragraphs += ["Point an Anthropic client here:", variables]
    if host.endpoints.keys() & {"POST /v1/chat/completions", "POST /v1/responses"}:
        variables = template.format("OPENAI_BASE_URL", f"{origin}/v1", "OPENAI_API_KEY", secret)
        paragraphs += ["Point an OpenAI client here:", variables]
    paragraphs.append("For Claude Code, Codex, opencode or pi, `harness launch` does all the set-up.")
    return "\n\n".join(paragraphs)
