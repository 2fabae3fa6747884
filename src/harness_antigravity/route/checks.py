"""What `harness doctor` checks without a model call, and without opening a browser."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import urlsplit

from harness import ErrorCode, Finding, Request, RouteError
from harness_antigravity.agy.agents import TEXT_AGENT, check_unchanged, our_agent
from harness_antigravity.agy.diagnosis import UPDATE_FIX
from harness_antigravity.agy.engine import Agy
from harness_antigravity.agy.launch import Containment, Launch
from harness_antigravity.agy.queries import SignIn
from harness_antigravity.agy.settings import Settings
from harness_antigravity.agy.terms import RULE, RULE_FIX, uses_key
from harness_antigravity.agy.workspace import check_folders
from harness_antigravity.route.route import AntigravityRoute

_PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_PROXY_SECONDS = 3
_FOLDER_FIX = (
    "Set `geminiConfigDir` to the folder that agy reads, normally ~/.gemini/config. "
    "That setting and $GEMINI_CONFIG_DIR only say where the file is written."
)


async def findings(route: AntigravityRoute) -> AsyncIterator[Finding]:
    """The binary, the settings, the agent, the proxy, the sign-in and the catalog, then the ready line."""
    healthy = True
    async for finding in _all(route):
        healthy &= finding.status != "error"
        yield finding
    if healthy:
        yield Finding("route", "ok", route.ready_line())


def failed(name: str, error: RouteError) -> Finding:
    """An error as a finding. A route's error has its fix on its last line."""
    cause, _, fix = error.message.rpartition("\n")
    return Finding(name, "error", f"{error.code}: {cause or fix}", fix if cause else "")


async def _all(route: AntigravityRoute) -> AsyncIterator[Finding]:
    agy, launch = route.agy, route.launch(Request(()))
    binary, agent, proxy = await asyncio.gather(_binary(agy), _agent(launch, agy), _proxy(agy.settings))
    yield binary
    if warning := route.idle_setting():
        yield Finding("settings", "warning", warning, "Remove one of the two.")
    try:
        check_folders(launch)
    except RouteError as error:
        yield failed("folders", error)
    yield agent
    yield proxy
    if binary.status == "ok":
        async for finding in _account(agy):
            yield finding


async def _binary(agy: Agy) -> Finding:
    try:
        version, usage = await asyncio.gather(agy.queries.version(), agy.queries.help())
        detail = f"{agy.executable()}, version {version}"
        # The release that brought the flag is not known, so the help is asked.
        if "--settings" not in usage:
            return Finding("agy", "error", f"{detail}, has no --settings flag", UPDATE_FIX)
    except RouteError as error:
        return failed("agy", error)
    return Finding("agy", "ok", detail)


async def _agent(launch: Launch, agy: Agy) -> Finding:
    settings = agy.settings
    if not (agent := our_agent(launch, settings)):
        if launch.agent and launch.containment == Containment.TEXT_ONLY:
            detail = (
                f"{launch.agent} is your own, so only the deny rules and the stream check hold it to text"
            )
            return Finding("agent", "warning", detail, "Clear `agent`, or give yours `tools: []`.")
        return Finding("agent", "ok", f"{launch.agent or 'the default agent'}, with agy's own tools")
    try:
        check_unchanged(agent)
    except RouteError as error:
        return failed("agent", error)
    passed_over = launch.containment == Containment.TEXT_ONLY and agent.name != TEXT_AGENT
    note = f" (the {TEXT_AGENT} that is there does not suit, and is left alone)" if passed_over else ""
    if files := agent.files:
        # The check of the binary reports an agy that cannot answer.
        with suppress(RouteError):
            if agent.name not in await agy.queries.agents():
                return Finding("agent", "warning", f"`agy agents` does not list {files[0]}", _FOLDER_FIX)
        return Finding("agent", "ok", f"{agent.name} at {files[0]}{note}")
    if not settings["provisionAgent"]:
        fix = "Set `provisionAgent: true`, or name an agent of your own in `agent`."
        return Finding("agent", "error", f"{agent.path} is missing{note}", fix)
    if not os.access(next(filter(os.path.exists, agent.path.parents)), os.W_OK):
        fix = "Make that folder writable, or check `geminiConfigDir`."
        return Finding("agent", "error", f"{agent.path} is missing and cannot be written", fix)
    return Finding("agent", "ok", f"{agent.name} will be written to {agent.path} by the first call{note}")


async def _proxy(settings: Settings) -> Finding:
    if not (proxy := settings["proxy"]):
        inherited = os.environ.get("HTTPS_PROXY") or os.environ.get("https_proxy")
        return Finding("proxy", "ok", "from HTTPS_PROXY in the environment" if inherited else "none")
    # agy takes a proxy without a scheme for an HTTP one.
    url = proxy if "://" in proxy else f"http://{proxy}"
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or _PROXY_PORTS[parts.scheme]
    except (ValueError, KeyError):
        host = ""
    if not host:
        return Finding("proxy", "error", "`proxy` is no proxy's URL", "Write it as http://HOST:PORT.")
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), _PROXY_SECONDS)
    except (OSError, UnicodeError):
        fix = "Start the proxy, or correct or clear the `proxy` setting."
        return Finding("proxy", "error", f"{url} accepts no connection", fix)
    writer.close()
    return Finding("proxy", "ok", f"{url} accepts connections")


async def _account(agy: Agy) -> AsyncIterator[Finding]:
    if uses_key(agy.settings) and not os.environ.get("GEMINI_API_KEY"):
        fix = (
            "Export GEMINI_API_KEY wherever harness is started. An app's MCP server may need it in its `env`."
        )
        yield Finding("sign-in", "error", "agy is set to use an API key, and there is none", fix)
        return
    try:
        await agy.catalog.refresh()
    except RouteError as error:
        names = {ErrorCode.AUTH: "sign-in", ErrorCode.TRANSPORT: "network"}
        yield failed(names.get(error.code, "catalog"), error)
        return
    try:
        account = await agy.queries.account()
    except RouteError as error:
        yield Finding(
            "sign-in",
            "warning",
            f"signed in, of a kind that agy did not tell ({error.code}). {RULE}",
            RULE_FIX,
        )
    else:
        detail = f"signed in with {account.kind}{', with paid credits past the quota' * account.paid_overage}"
        if account.kind is SignIn.CONSUMER:
            yield Finding("sign-in", "warning", f"{detail}. {RULE}", RULE_FIX)
        else:
            yield Finding("sign-in", "ok", detail)
    if unlisted := agy.catalog.unlisted():
        detail = f"agy does not list {', '.join(unlisted)}"
        yield Finding("catalog", "warning", detail, "Check `model` and `models` against `harness models`.")
    else:
        yield Finding("catalog", "ok", f"{len(agy.catalog.known())} models")
