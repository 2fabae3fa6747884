"""`harness usage`: calls and tokens, summed by day, model and caller."""

import argparse
import json
import sys
from contextlib import closing
from typing import Any

from harness import Invocation, PluginContext, format_table
from harness.builtins.log.filters import add_filters, conditions
from harness.builtins.log.record import STARTS, camel_cased
from harness.builtins.log.store import SUMS, CallStore, start_of_day

#: What the calls can be grouped by, as SQL.
_GROUPS = {
    "day": "date(hour, 'unixepoch', 'localtime')",
    "model": "trim(route || '/' || model, '/')",
    "caller": "caller",
    "profile": "profile",
}
_COLUMNS = {
    "CALLS": "calls",
    "FAILED": "failed",
    "IN": "input_tokens",
    "CACHED": "cache_read_tokens",
    "OUT": "output_tokens",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The sums are of whole days, so --since counts all of its first day."
    parser.add_argument(
        "--by",
        type=_groups,
        default=["day", "model", "caller"],
        metavar="WHAT",
        help=f"any of {', '.join(_GROUPS)}, with commas between (default: day,model,caller)",
    )
    add_filters(parser)
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    async def work(context: PluginContext) -> int:
        with closing(CallStore.of(context)) as store:
            groups = _sums(store, args)
        if args.json:
            entries = [camel_cased(group | {"warm_share": _warm_share(group)}) for group in groups]
            lines = ",".join(f"\n{json.dumps(entry, ensure_ascii=False)}" for entry in entries)
            print(f"[{lines}\n]", file=invocation.stdout)
        elif groups:
            total = {name: sum(group[name] for group in groups) for name in SUMS} | {args.by[0]: "total"}
            header = (*map(str.upper, args.by), *_COLUMNS, "WARM")
            rows = (_as_row(group, args.by) for group in (*groups, total))
            print(format_table([header, *rows]), file=invocation.stdout)
        else:
            print("No such call is in the log.", file=sys.stderr)
        return 0

    return invocation.run(work)


def _sums(store: CallStore, args: argparse.Namespace) -> list[dict[str, Any]]:
    found, values = conditions(args)
    keys = ", ".join(_GROUPS[name] for name in args.by)
    rows = store.select(
        f"SELECT {keys}, {', '.join(f'sum({name})' for name in SUMS)} FROM totals "
        f"WHERE {' AND '.join([*found, 'hour >= ?'])} GROUP BY {keys} ORDER BY {keys}",
        [*values, args.since and start_of_day(args.since)],
    )
    return [dict(zip((*args.by, *SUMS), row, strict=True)) for row in rows]


def _warm_share(group: dict[str, Any]) -> float | None:
    """Of the calls whose route said how they began, the share that did not wait for a process to start."""
    known = sum(group[f"{start}_calls"] for start in STARTS)
    return group["warm_calls"] / known if known else None


def _as_row(group: dict[str, Any], by: list[str]) -> tuple[str, ...]:
    warm = _warm_share(group)
    counts = (f"{group[name]:,}" for name in _COLUMNS.values())
    names = (group[name] or "(none)" if name in group else "" for name in by)
    return *names, *counts, "" if warm is None else f"{warm:.0%}"


def _groups(text: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    if unknown := [name for name in names if name not in _GROUPS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(_GROUPS)}")
    return names
