"""`harness mcp`: serve the plugins' tools on stdio."""

import argparse
import sys

from harness import __version__
from harness.cli.running import run_with_host
from harness.host.host import Host
from harness.stdio import Wire


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", default="harness", help="the server's name, as clients see it")


def run(args: argparse.Namespace) -> int:
    # Before any plugin is imported, because one that prints would corrupt the protocol.
    wire = Wire.claim()

    from harness.builtins.mcp.server import serve

    # Tools read files in threads. A request then waits this long for the interpreter, at every step.
    sys.setswitchinterval(0.0005)

    async def work(host: Host) -> int:
        await serve(host, args.name, __version__, wire)
        return 0

    return run_with_host(args, work, long_lived=True)
