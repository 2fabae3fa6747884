"""The options that choose which calls `logs` and `usage` report."""

import argparse
import re
import time
from contextlib import suppress
from datetime import datetime

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def add_filters(parser: argparse.ArgumentParser) -> None:
    when = "a date or time such as 2027-01-31T09:00, or an age such as 30m, 12h or 7d"
    parser.add_argument("--since", type=_moment, default=0, metavar="WHEN", help=when)
    parser.add_argument("--route", help="only this route")
    parser.add_argument("-m", "--model", metavar="[ROUTE/]MODEL", help="only this model; * matches any text")
    parser.add_argument(
        "--caller", help="only this front end, such as ask, gateway or mcp; * matches any text"
    )


def conditions(args: argparse.Namespace) -> tuple[list[str], list[object]]:
    """The SQL conditions for the options but `--since`, and their values. Both tables have these columns."""
    found: list[str] = []
    values: list[object] = []
    if args.route is not None:
        found.append("route = ?")
        values.append(_text(args.route))
    if args.model is not None:
        route, _, model = _glob(args.model).partition("/")
        found.append("(model GLOB ? OR (route GLOB ? AND model GLOB ?))")
        values += _glob(args.model), route, model or "*"
    if args.caller is not None:
        found.append("(caller GLOB ? OR caller GLOB ?)")
        values += _glob(args.caller), f"{_glob(args.caller)}:*"
    return found, values


def _text(argument: str) -> str:
    return argument.encode("utf-8", "replace").decode()


def _glob(argument: str) -> str:
    """A pattern in which only `*` is special, since ids such as `model[1m]` exist."""
    return re.sub(r"[\[?]", r"[\g<0>]", _text(argument))


def _moment(text: str) -> float:
    if age := re.fullmatch(r"(\d{1,9})([smhdw])", text):
        return time.time() - int(age[1]) * _SECONDS[age[2]]
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    raise argparse.ArgumentTypeError(f"{text!r} is no date like 2027-01-31, and no age like 12h or 7d")
