"""`harness connect dsh`: put a route, and our tools, into a DeepSeek Harness profile."""

from __future__ import annotations

import argparse
import logging
import sys
from typing import TYPE_CHECKING, TextIO

from harness import HarnessError, describe

if TYPE_CHECKING:
    from harness import DshProfile, Host, Invocation, PluginContext, Route


def configure(parser: argparse.ArgumentParser) -> None:
    clients = parser.add_subparsers(dest="client", metavar="CLIENT", required=True)
    dsh = clients.add_parser("dsh", help="DeepSeek Harness", description="Put a route into a dsh profile.")
    dsh.add_argument("--dsh-profile", required=True, metavar="NAME", help="dsh's profile, such as `web`")
    dsh.add_argument("--row", metavar="ID", help="the route's row, when there are several")
    dsh.add_argument(
        "--tools", action="store_true", help="add our MCP tools, which act outside dsh's sandbox"
    )
    dsh.add_argument("--remove", action="store_true", help="undo it all; with --row or --tools, only that")
    clients.add_parser("dsh-relay")  # What the shim starts. With no `help`, it is not listed.


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    if args.client == "dsh-relay":
        return _relay(invocation)
    from harness import DshProfile

    dsh = DshProfile.find(args.dsh_profile)
    # Removing never loads our profile, so that it works when the route is gone or the config is broken.
    if args.remove:
        return _remove(dsh, args, invocation.stdout)
    return invocation.run(lambda context: _connect(context.host, dsh, args, invocation.stdout))


def _relay(invocation: Invocation) -> int:
    from harness import Wire
    from harness.builtins.dsh.link import read_opening
    from harness.builtins.dsh.relay import Relay

    wire = Wire.claim(invocation.stdout)
    version, row, config = read_opening(wire.incoming)

    async def relay(context: PluginContext) -> int:
        logging.getLogger().setLevel(logging.WARNING)  # this log goes to dsh's own terminal
        await Relay(context.host, row, version, wire).run()
        return 0

    return invocation.run(relay, long_lived=True, overrides={row: config} if config else None)


async def _connect(host: Host, dsh: DshProfile, args: argparse.Namespace, stdout: TextIO) -> int:
    from harness.builtins.dsh.link import StartCommand
    from harness.builtins.dsh.rows import connect
    from harness.config.scalars import write_flow
    from harness.config.values import shorten

    row, route = _choose(host, args.row)
    if args.tools and not host.tools:
        raise HarnessError(
            f"profile {host.profile.name} has no tools. Enable their row, or leave out --tools."
        )
    changed = connect(dsh, row, route, StartCommand.of(args.selection), tools=args.tools)
    what = f"{route.label} ({row}){' and the MCP tools' if args.tools else ''}"
    state = "Connected" if changed else "There is nothing to change: you have connected"
    print(f"{state} {what} to dsh's profile {dsh.name}.", file=stdout, flush=True)
    if place := dsh.disabled_at(row):
        print(f"warning: {place}: `disabled: true` keeps the row off in dsh. Delete it.", file=sys.stderr)
    if rule := await route.usage_rule():
        print(f"warning: {rule}", file=sys.stderr)
    default = host.resolve(route.name)[1] or await _first_model(route)
    print(
        f"Choose a model in dsh's picker. To make one the default, add this to {shorten(dsh.patch)}:\n",
        "- id: agent-default-model\n  config:",
        f"    provider: {write_flow(route.name)}",
        f"    model: {write_flow(default)}  # `harness models` lists them",
        sep="\n",
        file=stdout,
    )
    return 0


async def _first_model(route: Route) -> str:
    """The route's first model. Asking also fills its cache for dsh's picker, and shows a failure now."""
    try:
        return next((model.id for model in await route.models()), "MODEL")
    except HarnessError as error:
        print(f"warning: the route lists no models yet: {describe(error)}", file=sys.stderr)
        return "MODEL"


def _choose(host: Host, row: str | None) -> tuple[str, Route]:
    routes = host.routes_by_row()
    if not routes:
        raise HarnessError(host.why_no_route())
    if row is None and len(routes) == 1:
        (row,) = routes
    if row is None or row not in routes:
        problem = "has several routes" if row is None else f"has no route in row {row}"
        raise HarnessError(f"profile {host.profile.name} {problem}. Give --row one of: {', '.join(routes)}.")
    return row, routes[row]


def _remove(dsh: DshProfile, args: argparse.Namespace, stdout: TextIO) -> int:
    from harness.builtins.dsh.rows import disconnect

    removed, warnings = disconnect(dsh, args.row, tools=args.tools)
    done = f"Removed {', '.join(removed)}" if removed else "There is nothing to remove"
    print(f"{done} from dsh's profile {dsh.name}.", file=stdout)
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return 0
