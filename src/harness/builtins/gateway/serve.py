"""`harness serve`: the routes behind an OpenAI-compatible endpoint on loopback."""

from __future__ import annotations

import argparse
import logging
import shlex
import sys
from typing import TYPE_CHECKING, TextIO

from harness.errors import HarnessError

if TYPE_CHECKING:
    from harness import Invocation, PluginContext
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
    from harness.builtins.gateway.access import Key
    from harness.builtins.gateway.app import Gateway
    from harness.builtins.gateway.server import ADDRESS, listen, serve

    host = context.host
    if not host.routes:
        raise HarnessError(host.why_no_route())
    key = Key.find()
    gateway = Gateway(context, key)
    configured = gateway.settings["port"]

    def notice_new_port() -> None:
        if port is None and gateway.settings["port"] != configured:
            log.warning("gateway.port has changed; restart `harness serve` to use it")

    host.on_change.append(notice_new_port)
    with listen(configured if port is None else port) as listener:
        url = f"http://{ADDRESS}:{listener.getsockname()[1]}/v1"
        print(f"Serving {', '.join(host.routes)} at {url}\n\nPoint an OpenAI client here:\n", file=stdout)
        print(*_client_settings(url, key), sep="\n", file=stdout, flush=True)
        await serve(gateway, listener)
    return 0


def _client_settings(url: str, key: Key) -> list[str]:
    """Lines for the user's shell. They say where the key is, so that no log or screenshot holds it."""
    from harness.builtins.gateway.access import KEY_VARIABLE

    if sys.platform == "win32":
        quoted = str(key.file).replace("'", "''")
        value = f"Get-Content -LiteralPath '{quoted}'" if key.file else f"$env:{KEY_VARIABLE}"
        return [f"    $env:OPENAI_BASE_URL = '{url}'", f"    $env:OPENAI_API_KEY = {value}"]
    value = f"$(cat {shlex.quote(str(key.file))})" if key.file else f"${KEY_VARIABLE}"
    return [f"    export OPENAI_BASE_URL={url}", f'    export OPENAI_API_KEY="{value}"']
