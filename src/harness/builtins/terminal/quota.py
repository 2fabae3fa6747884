"""`harness quota`: what is left to spend, from the routes that report it."""

import argparse
import json
import sys
from contextlib import redirect_stdout

from harness import Invocation
from harness.builtins.terminal.display import print_table
from harness.builtins.terminal.survey import survey
from harness.cli.running import run_with_host
from harness.host.host import Host
from harness.llm.route import Quota


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    with redirect_stdout(invocation.stdout):
        return _run(args)


def _run(args: argparse.Namespace) -> int:
    async def work(host: Host) -> int:
        answers, status = await survey(host, lambda route: route.quota())
        quotas = [(route, quota) for route, found in answers.items() for quota in found or ()]
        if args.json:
            print(json.dumps([_as_json(*entry) for entry in quotas], ensure_ascii=False, indent=2))
        elif quotas:
            print_table([("ROUTE", "MODELS", "WINDOW", "LEFT", "RESETS"), *(_as_row(*it) for it in quotas)])
        elif answers:
            print(f"No quota is reported by {', '.join(answers)}.", file=sys.stderr)
        return status

    return run_with_host(args, work)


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
