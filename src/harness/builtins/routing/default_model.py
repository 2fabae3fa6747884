"""The plugin `harness-default-model`: which route a name without one means.

A prompt goes only where the user chose. So a route that is off or broken is an error, never a reason to use
another, and a name that could mean such a route is refused.
"""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

from harness import (
    CallNext,
    Check,
    Chunk,
    Command,
    ErrorCode,
    Finding,
    Middleware,
    PluginContext,
    Request,
    Resolver,
    RouteError,
    hookimpl,
)
from harness.builtins.routing.listed import ListedModels, names_of

log = logging.getLogger(__name__)


@hookimpl
def register_commands() -> list[Command]:
    return [
        Command("models", "list the aliases, and every route's models", "harness.builtins.routing.models")
    ]


@hookimpl
def register_resolvers(context: PluginContext) -> list[Resolver]:
    names = _ModelNames(context)
    return [Resolver(lambda name: [names.resolve(name)], last_resort=True)]


@hookimpl
def register_middleware(context: PluginContext) -> list[Middleware]:
    names = _ModelNames(context)

    async def list_models_if_needed(request: Request, call_next: CallNext) -> AsyncIterator[Chunk]:
        """A resolver cannot wait, so the catalog that settles a name like `org/model` is fetched here."""
        try:
            context.host.expand(request.model)
        except _UnlistedError:
            await names.list_default_route()
        except RouteError:
            pass  # The host reports it.
        return call_next(request)

    return [list_models_if_needed]


@hookimpl
def register_checks(context: PluginContext) -> list[Check]:
    async def default_exists() -> AsyncIterator[Finding]:
        if not context.host.routes or not any(context.config.values()):
            return
        try:
            _ModelNames(context).default_route()
            members = context.host.expand("")
        except RouteError as error:
            yield Finding("default", "error", error.message)
        else:
            yield Finding("default", "ok", ", then ".join(member.rstrip("/") for member in members))

    return [Check(default_exists, offline=True)]


class _UnlistedError(RouteError):
    """A name with a slash, which neither begins with a route nor is in a catalog that is known so far."""


class _ModelNames:
    """Resolves `ROUTE/MODEL`, `ROUTE`, `MODEL` and the empty name."""

    def __init__(self, context: PluginContext) -> None:
        self._host = context.host
        self._row = context.id
        self._provider: str = context.config["provider"]
        self._model: str = context.config["model"]
        self._listed = ListedModels(context)

    def resolve(self, name: str) -> str:
        """`ROUTE/MODEL`, or for the empty name perhaps another name. Raises `RouteError`."""
        if not name:
            if self._model and (not self._provider or self._default_is_alias()):
                return self._model
            return f"{self.default_route()}/{self._model}"
        prefix, _, model = name.partition("/")
        if prefix not in self._host.routes:
            return f"{self._route_of(name)}/{name}"
        if not model and prefix == self._provider and not self._default_is_alias():
            model = self._model
        return f"{prefix}/{model}"

    def default_route(self) -> str:
        """The name of the route that `provider` names, else of the first. Raises unless it runs."""
        routes = self._host.routes
        if self._provider in routes:
            return self._provider
        choose = f"`harness config set {self._row}.provider NAME`"
        if self._provider:
            why = self._stopped_routes().get(self._provider, "")
            raise _refusal(
                f"the default route {self._provider} is not running; the routes are {', '.join(routes)}. "
                f"Choose one with {choose}.\n{why}"
            )
        if self._host.failures and (failure := self._host.route_rows()[0].failure):
            raise _refusal(
                f"the first route, which is the default, is not running: {failure}\n"
                f"Mend it, name a model as ROUTE/MODEL, or choose another default with {choose}."
            )
        return next(iter(routes))

    async def list_default_route(self) -> None:
        route = self._host.routes[self.default_route()]
        with self._host.using(route), suppress(RouteError):
            self._listed.remember({route.name: await route.models()})

    def _default_is_alias(self) -> bool:
        return self._model.casefold() in map(str.casefold, self._host.aliases)

    def _route_of(self, name: str) -> str:
        """The route of a name that does not begin with a running one."""
        prefix, routes, stopped = name.partition("/")[0], self._host.routes, self._stopped_routes()
        if prefix in stopped:
            raise _refusal(f"the route {prefix} is not running.\n{stopped[prefix]}")
        default = self.default_route()
        self._refuse_disabled_alias(name)
        if prefix == name and len(routes) == 1 and not stopped:
            return default
        if self._lists(default, name):
            return default
        owners = [route for route in (*routes, *stopped) if self._lists(route, name)]
        if len(owners) > 1:
            raise _refusal(
                f"several routes list {name}. Write {' or '.join(f'{it}/{name}' for it in owners)}."
            )
        if not owners and prefix != name:
            raise _UnlistedError(
                ErrorCode.UNKNOWN_MODEL,
                f"no route is named {prefix}, and none is known to list {name}; the routes are "
                f"{', '.join(routes)}. If it is a model's id, write {default}/{name}.",
            )
        return owners[0] if owners else default

    def _refuse_disabled_alias(self, name: str) -> None:
        """Raise for an alias whose row is off, which must not be taken for a model of the default route."""
        for row in self._host.profile.disabled_rows:
            aliases = row.config.get("models") if row.name == "harness-aliases" else None
            if (
                isinstance(aliases, Mapping)
                and name.casefold() in (str(alias).casefold() for alias in aliases)
                and not any(self._lists(route, name) for route in self._host.routes)
            ):
                raise _refusal(f"{name} is an alias. {_how_to_enable(row.id)}")

    def _lists(self, route: str, name: str) -> bool:
        if name.casefold() in self._listed.by_route().get(route, ()):
            return True
        try:
            return route in self._host.routes and name.casefold() in names_of(
                self._host.routes[route].known_models()
            )
        except Exception:  # One route's fault must not fail the calls of another.
            log.debug("`known_models()` of route %s failed", route, exc_info=True)
            return False

    def _stopped_routes(self) -> dict[str, str]:
        """Why each route that is off or broken does not run. Its name is its row's `provider`."""
        profile, stopped = self._host.profile, {}
        for row in profile.disabled_rows:
            stopped[row.config.get("provider")] = _how_to_enable(row.id)
        if self._host.failures:
            failures = {row.id: row.failure for row in self._host.route_rows() if row.failure}
            stopped |= {
                row.config.get("provider"): failures[row.id] for row in profile.rows if row.id in failures
            }
        return {name: why for name, why in stopped.items() if name and name not in self._host.routes}


def _how_to_enable(row_id: str) -> str:
    return f"Its row is off. Turn it on with `harness config set {row_id}.disabled false`."


def _refusal(message: str) -> RouteError:
    return RouteError(ErrorCode.UNKNOWN_MODEL, message.rstrip())
