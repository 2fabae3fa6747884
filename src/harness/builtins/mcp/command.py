"""`harness mcp`: serve the plugins' tools on stdio."""

import argparse
import gc
import sys

from harness import Invocation, PluginContext, Wire, __version__


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", default="harness", help="the server's name, as clients see it")


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    wire = Wire.claim(invocation.stdout)

    # The SDK builds hundreds of models as it loads. Searching them for garbage costs a tenth of the start.
    gc.disable()
    from harness.builtins.mcp.server import serve

    gc.freeze()
    gc.enable()

    # Tools read files in threads. A request then waits this long for the interpreter, at every step.
    sys.setswitchinterval(0.0005)

    async def work(context: PluginContext) -> int:
        await serve(context, args.name, __version__, wire)
        return 0

    return invocation.run(work, long_lived=True)
