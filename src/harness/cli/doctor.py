"""`harness doctor`: the config's health and every plugin's checks, as a report that is safe to share."""

import argparse
import json
import logging
import platform
import sys
import textwrap
from dataclasses import asdict
from functools import partial
from typing import TextIO

from harness import __version__
from harness.cli.running import reserved_stdout, run_with_host
from harness.errors import HarnessError
from harness.host.checks import Finding
from harness.host.host import Host

_CHECK_CONFIG = "`harness config check` shows each problem with its line and its fix."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--live", action="store_true", help="also make real model calls, which spend quota")
    parser.add_argument("--json", action="store_true", help="print a JSON list")


class _Report:
    def __init__(self, as_json: bool, stdout: TextIO) -> None:
        self._print = partial(print, file=stdout, flush=True)
        self._as_json = as_json
        self._entries: list[dict[str, str]] = []

    @property
    def failed(self) -> bool:
        return any(entry["status"] == "error" for entry in self._entries)

    def add(self, row: str, finding: Finding) -> None:
        finding = finding.shareable()
        if not self._as_json:
            if not self._entries or self._entries[-1]["row"] != row:
                self._print(row)
            text = f"{finding.detail}\nfix: {finding.fix}" if finding.fix else finding.detail
            first, _, rest = text.partition("\n")
            self._print(f"  {finding.status:<8} {finding.name}: {first}")
            if rest:
                self._print(textwrap.indent(rest, " " * 11))
        self._entries.append({"row": row, **asdict(finding)})

    def close(self) -> int:
        if self._as_json:
            self._print(json.dumps(self._entries, ensure_ascii=False, indent=2))
        return int(self.failed)


def run(args: argparse.Namespace) -> int:
    with reserved_stdout(restore=args.restore_stdout) as stdout:
        return _run(args, _Report(args.json, stdout))


def _run(args: argparse.Namespace, report: _Report) -> int:
    if not args.verbose:
        logging.getLogger("harness.host").setLevel(logging.ERROR)  # the report says the same
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    report.add("harness", Finding("version", "ok", f"{__version__} on {system}"))
    try:
        if interrupted := run_with_host(args, lambda host: _examine(host, report, args.live)):
            return interrupted
    except HarnessError as error:
        report.add("harness", Finding("config", "error", str(error), _CHECK_CONFIG))
    return report.close()


async def _examine(host: Host, report: _Report, live: bool) -> int:
    host.mount_all()
    profile, routes, tools, failures = host.profile, host.routes, host.tools, host.failures
    summary = f"profile {profile.name}, rows: {len(profile.rows)}, tools: {len(tools)}, routes: {len(routes)}"
    report.add("harness", Finding("config", "ok", summary))
    for warning in profile.warnings:
        report.add("harness", Finding("config", "warning", warning))
    for failure in failures:
        fix = "Update its bundle with `harness plugin update`, or set `disabled: true` on the row."
        report.add("harness", Finding("plugin", "error", failure, fix))
    if not routes and not failures:
        report.add("harness", Finding("routes", "warning", host.why_no_route()))
    async for row, finding in host.findings():
        report.add(row, finding)
    if live and report.failed:
        print("The live checks were not run: mend the errors above first.", file=sys.stderr)
    elif live:
        print("The live checks make real model calls, and spend quota.", file=sys.stderr)
        async for row, finding in host.findings(live=True):
            report.add(row, finding)
    return 0
