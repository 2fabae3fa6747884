"""The row `antigravity-tools`. Every command imports this module, so the tools load only when asked for."""

from collections.abc import AsyncIterator, Iterable
from typing import TYPE_CHECKING

from harness import Check, Finding, PluginContext, hookimpl

if TYPE_CHECKING:
    from harness import Prompt, Tool


@hookimpl
def register_tools(context: PluginContext) -> "Iterable[Tool]":
    from harness_antigravity.tools.dispatch import tools

    return tools(context)


@hookimpl
def register_prompts(context: PluginContext) -> "Iterable[Prompt]":
    from harness_antigravity.tools.prompts import prompts

    return prompts(context)


@hookimpl
def register_checks(context: PluginContext) -> list[Check]:
    async def route_is_agys() -> AsyncIterator[Finding]:
        """A profile with no agy at all is no mistake, since some tools run on any route."""
        from harness_antigravity.route.route import AntigravityRoute

        routes, named = context.host.routes_by_row(), context.config["route"]
        rows = [row for row, route in routes.items() if isinstance(route, AntigravityRoute)]
        if rows and named not in rows:
            detail = f"{named} is not a running Antigravity route."
            yield Finding("route", "error", detail, f"Run `harness config set {context.id}.route {rows[0]}`.")

    return [Check(route_is_agys, offline=True)]
