"""`harness logs`: the latest calls, oldest first."""

import argparse
import asyncio
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime

from harness import Invocation, PluginContext, format_table
from harness.builtins.log.filters import add_filters, conditions
from harness.builtins.log.record import STARTS, Record, camel_cased
from harness.builtins.log.store import FAILED, CallStore

_POLL_SECONDS = 0.25
_HEADER = ("TIME", "CALLER", "MODEL", "OUTCOME", "IN", "CACHED", "OUT", "FIRST", "TOTAL", "START AND NOTES")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", "--count", type=_count, default=20, help="how many (default: 20; 0 for all)")
    add_filters(parser)
    parser.add_argument("--failed", action="store_true", help="only calls that ended in an error")
    parser.add_argument("--start", choices=STARTS, help="only calls that began so")
    parser.add_argument(
        "--json", action="store_true", help="print a JSON list; with --follow, an object a line"
    )
    parser.add_argument("-f", "--follow", action="store_true", help="go on printing calls as they end")


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    def show(text: str) -> None:
        print(text, file=invocation.stdout, flush=True)

    async def work(context: PluginContext) -> int:
        with closing(CallStore.of(context)) as store:
            last, records = _matching(store, args, 0, args.count)
            if args.follow:
                await _follow(store, args, last, records, show)
            elif args.json:
                show("[" + ",".join(f"\n{_as_json(record)}" for record in records) + "\n]")
            elif records:
                show(format_table([_HEADER, *map(_as_row, records)]))
            else:
                print("No such call is in the log.", file=sys.stderr)
        return 0

    return invocation.run(work)


async def _follow(
    store: CallStore, args: argparse.Namespace, last: int, records: list[Record], show: Callable[[str], None]
) -> None:
    # The widest cell of each column so far, so that later rows line up with earlier ones.
    widest: Sequence[str] = _HEADER
    header = [_HEADER]
    while True:
        if records and args.json:
            show("\n".join(map(_as_json, records)))
        elif records:
            rows = [*header, *map(_as_row, records)]
            widest = [max(column, key=len) for column in zip(widest, *rows, strict=True)]
            show(format_table([widest, *rows]).partition("\n")[2])
            header = []
        await asyncio.sleep(_POLL_SECONDS)
        last, records = _matching(store, args, last, 0)


def _matching(store: CallStore, args: argparse.Namespace, after: int, count: int) -> tuple[int, list[Record]]:
    """The number of the newest record, and the last `count` of those after `after` that pass the filters."""
    last = next((number for (number,) in store.select("SELECT max(number) FROM calls") if number), 0)
    found, values = conditions(args)
    if args.failed:
        found.append(FAILED)
    if args.start:
        found.append("start = ?")
        values.append(args.start)
    where = " AND ".join([*found, "number > ? AND number <= ? AND time >= ?"])
    # A number below the last one seen means that the log was started afresh.
    values += after if after <= last else 0, last, args.since, count or -1
    rows = store.select(f"SELECT * FROM calls WHERE {where} ORDER BY number DESC LIMIT ?", values)
    return last, [Record._make(row[1:]) for row in reversed(rows)]


def _as_row(record: Record) -> tuple[str, ...]:
    start = f"{record.start}: {record.reason}" if record.reason else record.start
    return (
        f"{datetime.fromtimestamp(record.time):%Y-%m-%d %H:%M:%S}",
        record.caller,
        f"{record.route}/{record.model}".strip("/") or record.requested,
        record.outcome,
        *(f"{count:,}" for count in (record.input_tokens, record.cache_read_tokens, record.output_tokens)),
        *("" if ms is None else f"{ms / 1000:.2f}s" for ms in (record.first_token_ms, record.duration_ms)),
        "; ".join(filter(None, (start, record.notes))),
    )


def _as_json(record: Record) -> str:
    moment = datetime.fromtimestamp(record.time).astimezone().isoformat(timespec="milliseconds")
    return json.dumps(camel_cased(record._asdict()) | {"time": moment}, ensure_ascii=False)


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 16):
        raise argparse.ArgumentTypeError(f"{text!r} is no count, such as 50")
    return int(text)
