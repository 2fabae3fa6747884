"""Which route a model's name means."""

from collections.abc import Mapping

from harness import ErrorCode, PluginContext, Resolver, Route, RouteError, hookimpl


@hookimpl
def register_resolvers(context: PluginContext) -> list[Resolver]:
    def resolve(name: str) -> list[str]:
        route, model = choose_route(
            context.host.routes, name, context.config["provider"], context.config["model"]
        )
        return [f"{route.name}/{model}"]

    return [Resolver(resolve)]


def choose_route(
    routes: Mapping[str, Route], wanted: str, default_route: str, default_model: str
) -> tuple[Route, str]:
    """Resolve `ROUTE/MODEL`, `ROUTE`, `MODEL` or nothing.

    Model ids may hold slashes, so a prefix counts only when it names a route. A bare model goes to the
    default route, unless only another route is known to list it.
    """
    wanted = wanted or ("" if default_route else default_model)
    prefix, _, model = wanted.partition("/")
    if prefix in routes:
        return routes[prefix], model or (default_model if prefix == default_route else "")
    if default_route and default_route not in routes:
        raise RouteError(
            ErrorCode.UNKNOWN_MODEL,
            f"the default route {default_route} is not running; the routes are {', '.join(routes)}. "
            "Choose one with `harness config set default-model.provider NAME`.",
        )
    default = routes[default_route or next(iter(routes))]
    if wanted and len(routes) > 1:
        for route in (default, *routes.values()):
            names = (name for known in route.known_models() for name in (known.id, known.label))
            if wanted.casefold() in map(str.casefold, names):
                return route, wanted
    return default, wanted or default_model
