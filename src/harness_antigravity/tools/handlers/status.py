"""The tools that report on agy and on the server. None spends quota."""

import asyncio
import platform
import sys
from collections.abc import Awaitable, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

import harness
from harness import Finding, HarnessError, Quota, RouteError, mask_urls
from harness_antigravity.tools.calls.context import ToolContext, using_route
from harness_antigravity.tools.calls.results import Report
from harness_antigravity.tools.calls.wording import iso_time
from harness_antigravity.tools.state.readings import Readings
from harness_antigravity.tools.state.sessions import Session

T = TypeVar("T")
_Checked = tuple[list[Finding], Sequence[Quota] | None]
_READING_SECONDS = 600


async def ping(context: ToolContext) -> Report:
    return Report(context.text("prompt") or "Pong!")


async def agy_help(context: ToolContext) -> Report:
    return Report(await context.agy.queries.help())


async def metrics(context: ToolContext) -> Report:
    return Report(context.state.metrics.text())


async def version(context: ToolContext) -> Report:
    versions = {
        "agyCli": await _unless_it_fails(context.agy.queries.version()) or "not installed",
        "mcpServer": harness.__version__,
        "python": platform.python_version(),
        "nodeJs": "n/a",
        "platform": sys.platform,
    }
    return Report("\n".join(f"{name}: {value}" for name, value in versions.items()), versions)


async def list_models(context: ToolContext) -> Report:
    models = await context.agy.catalog.models()
    facts = {"models": [model.label for model in models], "modelIds": [model.id for model in models]}
    return Report("\n".join(f"{model.id}: {model.label}" for model in models), facts)


async def list_sessions(context: ToolContext) -> Report:
    action, sessions = context.text("action"), await _sessions(context)
    if action == "list":
        entries = [
            {
                "sessionId": session.id,
                "workspaceId": str(session.workspace),
                "updatedAt": round(session.used_at * 1000),
                "hasResume": True,
                "conversationId": session.conversation,
                "model": session.model,
            }
            for session in sessions
        ]
        lines = "\n".join(f"{session.id} in {session.workspace}" for session in sessions)
        listing = {"action": action, "sessions": entries, "stats": _stats(context, sessions)}
        return Report("" if lines else "There are no sessions.", listing, [lines])
    facts: dict[str, Any] = {"action": action, "success": True}
    if action == "delete":
        name = context.required("sessionId")
        sessions = [session for session in sessions if session.id == name]
        facts |= {"sessionId": name, "success": bool(sessions)}
    await context.state.sessions.delete(sessions)
    for session in sessions:
        context.agy.drop(session.conversation)
    return Report(f"Sessions deleted: {len(sessions)}.", facts)


async def health(context: ToolContext) -> Report:
    sessions, found, signed_in = await asyncio.gather(
        _sessions_or_finding(context), _unless_it_fails(context.agy.queries.version()), _is_signed_in(context)
    )
    findings, quota = await _checks_and_quota(context, (found, signed_in))
    if isinstance(sessions, Finding):
        findings, sessions = [*findings, sessions], []
    issues = [_line(finding) for finding in findings if finding.status == "error"]
    status = "unhealthy" if not found else "degraded" if issues or not signed_in else "healthy"
    labels = [model.label for model in context.agy.catalog.known()]
    facts = {
        "status": status,
        "agyCli": {"installed": bool(found), "version": found, "authenticated": signed_in, "models": labels},
        "sessions": _stats(context, sessions),
        "issues": issues,
        "checks": [asdict(finding) for finding in findings],
        "quota": list(map(_quota_json, quota or ())),
    }
    lines = [f"status: {status}"]
    lines += [
        _line(finding) for finding in findings if context.arguments["verbose"] or finding.status != "ok"
    ]
    lines += [f"quota: {each.group}, {each.window}: {each.remaining:.0%} left" for each in quota or ()]
    if name := context.text("sessionId"):
        session = next((each for each in sessions if each.id == name), None)
        facts["session"] = _session_json(session)
        if not session:
            issues.append(f"session {name} was not found, or has expired")
        lines.append(f"session {name}: {f'in {session.workspace}' if session else 'not found'}")
    return Report("\n".join(lines), facts)


async def _unless_it_fails(query: Awaitable[T]) -> T | None:
    """The answer to a query, or None: the checks explain its failure."""
    try:
        return await query
    except RouteError:
        return None


async def _checks_and_quota(context: ToolContext, probes: object) -> _Checked:
    """These wait for a full start of agy. So while the quick `probes` agree, the last good reading serves."""

    async def findings() -> list[Finding]:
        return [finding async for _, finding in context.host.findings()]

    async def read() -> _Checked:
        with using_route(context.plugin) as route:
            return await asyncio.gather(findings(), _unless_it_fails(route.quota()))

    def usable(checked: _Checked, age: float) -> bool:
        is_good = all(finding.status != "error" for finding in checked[0])
        return is_good and age < _READING_SECONDS and not context.arguments["verbose"]

    key = (probes, context.host.profile, context.route.account(), context.state.metrics.errors)
    readings: Readings[_Checked] = context.state.health
    checked, age = await readings.get(key, read, usable)
    if age:
        context.note(
            f"The checks and the quota are from {age:.0f} s ago. `verbose: true` waits for new ones."
        )
    return checked


async def _is_signed_in(context: ToolContext) -> bool:
    try:
        await context.agy.catalog.refresh()
    except RouteError:
        return False
    return True


async def _sessions(context: ToolContext) -> list[Session]:
    folder = context.folder()
    sessions = await context.state.sessions.within(folder)
    return [each for each in sessions if each.workspace == folder] if context.text("workingDir") else sessions


async def _sessions_or_finding(context: ToolContext) -> list[Session] | Finding:
    try:
        return await _sessions(context)
    except HarnessError as error:
        return Finding("sessions", "error", str(error))


def _stats(context: ToolContext, sessions: list[Session]) -> dict[str, Any]:
    limits = context.state.sessions
    hours = limits.ttl_ms / 3_600_000
    return {
        "total": len(sessions),
        "withResume": len(sessions),
        "maxSessions": limits.most,
        "ttlHours": hours,
    }


def _session_json(session: Session | None) -> dict[str, Any]:
    if not session:
        return {"found": False, "hasConversationId": False, "lastActivity": "N/A", "workspaceId": "N/A"}
    return {
        "found": True,
        "hasConversationId": True,
        "lastActivity": iso_time(session.used_at),
        "workspaceId": str(session.workspace),
    }


def _quota_json(quota: Quota) -> dict[str, Any]:
    resets = quota.resets_at and iso_time(quota.resets_at.timestamp())
    return {"group": quota.group, "window": quota.window, "remaining": quota.remaining, "resetsAt": resets}


def _line(finding: Finding) -> str:
    return mask_urls(f"{finding.status}: {finding.name}: {finding.detail} {finding.fix}".rstrip())
