"""The plugin `dsh-llm-antigravity`: its route, and its checks for `harness doctor`."""

import logging

from harness import Check, PluginContext, Route, RouteError, hookimpl
from harness_antigravity.agy.engine import Agy
from harness_antigravity.route.route import AntigravityRoute

log = logging.getLogger(__name__)


@hookimpl
def register_routes(context: PluginContext) -> list[Route]:
    host, long_lived = context.host, context.host.long_lived

    def others_secrets() -> list[str]:
        others = (other for other in host.routes.values() if not isinstance(other, AntigravityRoute))
        return [name for other in others for name in other.secret_variables]

    agy = Agy(
        context.config, context.cache_dir, context.state_dir, long_lived=long_lived, hidden=others_secrets
    )
    route = AntigravityRoute(agy)
    if long_lived:
        try:
            log.info("%s", route.ready_line())
        except RouteError as error:
            log.warning("route %s cannot answer yet: %s", route.name, error.message)
    return [route]


@hookimpl
def register_checks(context: PluginContext) -> list[Check]:
    from harness_antigravity.route.checks import findings
    from harness_antigravity.route.live_checks import live_findings

    route = context.host.routes_by_row().get(context.id)
    if not isinstance(route, AntigravityRoute):
        return []
    return [Check(lambda: findings(route)), Check(lambda: live_findings(route), live=True)]
