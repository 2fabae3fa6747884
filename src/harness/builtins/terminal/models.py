"""`harness models`: every route's catalog."""

import argparse
import json
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout

from harness import Invocation
from harness.builtins.terminal.display import print_table
from harness.builtins.terminal.survey import survey
from harness.cli.running import run_with_host
from harness.host.host import Host
from harness.llm.route import Model


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--refresh", action="store_true", help="ask each route again, however fresh its list")
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    with redirect_stdout(invocation.stdout):
        return _run(args)


def _run(args: argparse.Namespace) -> int:
    async def work(host: Host) -> int:
        catalogs, status = await survey(host, lambda route: route.models(refresh=args.refresh))
        (_print_json if args.json else print_catalogs)(catalogs)
        return status

    return run_with_host(args, work)


def print_catalogs(catalogs: Mapping[str, Sequence[Model]]) -> None:
    rows = [
        (
            f"{route}/{it.id}",
            it.label,
            f"{it.context_window:,}" if it.context_window else "",
            " ".join(it.efforts),
        )
        for route, models in catalogs.items()
        for it in models
    ]
    if rows:
        print_table([("MODEL", "NAME", "CONTEXT", "EFFORTS"), *rows])


def _print_json(catalogs: Mapping[str, Sequence[Model]]) -> None:
    models = [
        {
            "route": route,
            "id": it.id,
            "label": it.label,
            "contextWindow": it.context_window,
            "efforts": it.efforts,
        }
        for route, models in catalogs.items()
        for it in models
    ]
    print(json.dumps(models, ensure_ascii=False, indent=2))
