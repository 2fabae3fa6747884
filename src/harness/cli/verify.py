"""The second pass of `config check`: mounts the rows, and runs their offline checks."""

import asyncio
import logging
from collections.abc import Iterator

from harness.cli.running import reserved_stdout
from harness.config.problems import Problem, Severity
from harness.host.checks import Finding
from harness.host.host import Host
from harness.profiles.packages import activate
from harness.profiles.profile import Profile
from harness.profiles.stack import Stack


def mounting_problems(stack: Stack, *, verbose: bool) -> Iterator[Problem]:
    """What only running the plugins' code shows. The config must have no errors."""
    profile = stack.profile()
    if profile.packages:
        activate(profile.packages)
    # Each failure becomes a problem, so the host's own log would only say it twice.
    logging.basicConfig(level=logging.DEBUG if verbose else logging.CRITICAL, format="%(message)s")
    with reserved_stdout(restore=True):
        findings = asyncio.run(_findings(profile))
    rows = {label: row for row, label in stack.composed.labels().items()}
    # The static pass has reported these.
    blocked = {row.id for row in profile.rows if row.obstacle}
    for row_id, finding in findings:
        if finding.status != "ok" and row_id not in blocked:
            row, failed = rows[row_id], finding.name == "plugin"
            yield Problem(
                Severity.WARNING if finding.status == "warning" else Severity.NO_EFFECT,
                "cannot-mount" if failed else "row-check",
                finding.detail if failed else f"row {row_id}: {finding.detail}",
                row.fields.places.get("config", row.place),
                finding.fix,
            )


async def _findings(profile: Profile) -> list[tuple[str, Finding]]:
    host = Host(profile, long_lived=False)
    try:
        return [found async for found in host.verify()]
    finally:
        await host.aclose()
