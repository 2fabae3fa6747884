"""Reporting the routes that could not answer `models` or `quota`."""

import sys
from collections.abc import Mapping

from harness import RouteError, describe


def report_failures(failures: Mapping[str, RouteError]) -> int:
    """Print each route's error, and give the exit status."""
    for name, error in failures.items():
        print(f"error: {name}: {describe(error)}", file=sys.stderr)
    return int(bool(failures))
