"""`harness quota`: what is left to spend, from the routes that report it."""

import argparse
import json
import sys

from harness import Invocation, PluginContext, Quota, format_table
from harness.builtins.routing.failures import report_failures
from harness.builtins.routing.quota_memory import QuotaMemory


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    parser.add_argument("--forget", action="store_true", help="first forget that any quota was spent")


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    async def work(context: PluginContext) -> int:
        routes, memory = context.host.routes, QuotaMemory(context)
        for route in routes.values() if args.forget else ():
            memory.forget(route)
        reports, failures = await context.host.query_quotas()
        status = report_failures(failures)
        quotas = [(name, quota) for name, report in reports.items() for quota in report or ()]
        if args.json:
            entries = [_as_json(*entry) for entry in quotas]
            print(json.dumps(entries, ensure_ascii=False, indent=2), file=invocation.stdout)
        elif quotas:
            rows = [("ROUTE", "MODELS", "WINDOW", "LEFT", "RESETS"), *(_as_row(*entry) for entry in quotas)]
            print(format_table(rows), file=invocation.stdout)
        elif reports:
            print(f"No quota is reported by {', '.join(reports)}.", file=sys.stderr)
        for name, route in routes.items():
            if report := reports.get(name):
                memory.forget(route, unless_empty_in=report)
            for _, spent in memory.of(route):
                print(f"Calls are held back, because {spent}.", file=sys.stderr)
        return status

    return invocation.run(work)


def _as_row(route: str, quota: Quota) -> tuple[str, ...]:
    resets = f"{quota.resets_at.astimezone():%Y-%m-%d %H:%M %Z}" if quota.resets_at else ""
    return route, quota.group, quota.window, f"{quota.remaining:.1%}", resets


def _as_json(route: str, quota: Quota) -> dict[str, object]:
    return {
        "route": route,
        "group": quota.group,
        "window": quota.window,
        "remaining": quota.remaining,
        "resetsAt": quota.resets_at and quota.resets_at.isoformat(),
    }
