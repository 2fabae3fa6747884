"""The second pass of `config check`: mounts the rows, and runs their offline checks."""

import asyncio
import logging
import os
import re
from collections.abc import Iterator

from harness.cli.running import reserved_stdout
from harness.config.environment import parse_reference
from harness.config.problems import Problem, Severity
from harness.config.values import JS, is_js, leaves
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
    # The static pass has reported these rows, which other rows' findings may only quote.
    blocked = {row.id: row.obstacle for row in profile.rows if row.obstacle}
    variables = _variables(stack)
    for row_id, finding in findings:
        repeats = row_id in blocked or any(obstacle in finding.detail for obstacle in blocked.values())
        if finding.status != "ok" and not repeats:
            row, failed = rows[row_id], finding.name == "plugin"
            detail = _without_values(finding.detail, variables)
            yield Problem(
                Severity.WARNING if finding.status == "warning" else Severity.NO_EFFECT,
                "cannot-mount" if failed else "row-check",
                detail if failed else f"row {row_id}: {detail}",
                row.fields.places.get("config", row.place),
                _without_values(finding.fix, variables),
            )


def _variables(stack: Stack) -> dict[str, str]:
    """The name of each variable that a row's settings read, by its value."""
    configs = [row.fields.get("config") for row in stack.composed.plugin_rows()]
    codes = (value[JS] for _, value in leaves(configs, into_lists=True) if is_js(value))
    names = (reference.name for reference in map(parse_reference, codes) if reference)
    # A value as short as `1` hides nothing, and would match parts of other words.
    return {os.environ[name]: name for name in names if len(os.environ.get(name, "")) > 3}


def _without_values(text: str, variables: dict[str, str]) -> str:
    """A plugin's words, with `$NAME` for each value from the environment. CI logs are often public."""
    if not variables:
        return text
    values = "|".join(map(re.escape, sorted(variables, key=len, reverse=True)))
    return re.sub(rf"(?<![\w-])(?:{values})(?![\w-])", lambda found: f"${variables[found[0]]}", text)


async def _findings(profile: Profile) -> list[tuple[str, Finding]]:
    host = Host(profile, long_lived=False)
    try:
        return [found async for found in host.verify()]
    finally:
        await host.aclose()
