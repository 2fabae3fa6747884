"""`harness models`: every route's catalog, and the aliases."""

import argparse
import json
import sys
from dataclasses import replace
from typing import NamedTuple

from harness import Host, Invocation, Model, PluginContext, RouteError, format_table
from harness.builtins.routing.failures import report_failures
from harness.builtins.routing.listed import ListedModels


class _Entry(NamedTuple):
    """A model of a route, or an alias, which has members and no route."""

    route: str | None
    model: Model
    members: tuple[str, ...] = ()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--refresh", action="store_true", help="ask each route again, however fresh its list")
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    async def work(context: PluginContext) -> int:
        catalogs, failures = await context.host.query_models(refresh=args.refresh)
        status = report_failures(failures)
        ListedModels(context).remember(catalogs)
        entries = [_Entry(route, model) for route, models in catalogs.items() for model in models]
        for alias in context.host.aliases:
            try:
                entries.append(_alias_entry(context.host, alias, entries))
            except RouteError as error:
                print(f"error: alias {alias}: {error}", file=sys.stderr)
                status = 1
        if args.json:
            print(json.dumps([*map(_as_json, entries)], ensure_ascii=False, indent=2), file=invocation.stdout)
        elif entries:
            rows = [("MODEL", "NAME", "CONTEXT", "EFFORTS"), *map(_as_row, entries)]
            print(format_table(rows), file=invocation.stdout)
        return status

    return invocation.run(work)


def _alias_entry(host: Host, alias: str, listed: list[_Entry]) -> _Entry:
    members, model = tuple(host.expand(alias)), host.describe(alias)
    # A route need not know, without waiting, the windows that it has just listed.
    windows = (it.model.window for it in listed if f"{it.route}/{it.model.id}" in members)
    window = min(filter(None, (model.window, *windows)), default=None)
    label = f"alias of {members[0].rstrip('/')}" + (f" and {len(members) - 1} more" if members[1:] else "")
    return _Entry(None, replace(model, id=alias, label=label, context_window=window), members)


def _as_row(entry: _Entry) -> tuple[str, ...]:
    route, model, _ = entry
    window = f"{model.window:,}" if model.window else ""
    return f"{route}/{model.id}" if route else model.id, model.label, window, " ".join(model.efforts)


def _as_json(entry: _Entry) -> dict[str, object]:
    route, model, members = entry
    return {
        "route": route,
        "id": model.id,
        "label": model.label,
        "contextWindow": model.window,
        "efforts": model.efforts,
        **({"members": members} if members else {}),
    }
