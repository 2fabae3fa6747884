"""The host: a running profile."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, aclosing, contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from harness.errors import HarnessError, describe
from harness.host.checks import Check, Finding
from harness.host.context import PluginContext, file_name
from harness.host.dispatch import Answerer, dispatch
from harness.host.middleware import CallNext, wrap
from harness.host.offers import OfferKind
from harness.host.resolvers import Resolver, expand
from harness.host.rows import MountedRows
from harness.llm.answer import Answer
from harness.llm.chunks import Chunk, Finish
from harness.llm.errors import ErrorCode, RouteError
from harness.llm.request import Message, Request
from harness.llm.route import Model, Quota, Route
from harness.profiles import folders
from harness.profiles.profile import PluginRow, Profile

if TYPE_CHECKING:
    from harness.host.endpoints import Endpoint
    from harness.host.tools import Prompt, Tool

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class RouteRow:
    """A row that gives routes, or that would if it could run."""

    id: str
    routes: tuple[Route, ...]
    #: Why it gives none. Empty while it runs.
    failure: str


class Host:
    """A running profile. It gives what its rows offer, and sends each request through middleware to a route.

    `open_host` makes one.
    """

    def __init__(self, profile: Profile, *, long_lived: bool) -> None:
        self.profile = profile
        #: True in a server or a chat, where it pays a route to keep things ready.
        self.long_lived = long_lived
        #: Each is called after a reload has changed the rows.
        self.on_change: list[Callable[[], None]] = []
        self._first_routes: tuple[Mapping[str, Route], Mapping[str, Route]] = {}, {}
        self._folders = folders.cache_dir(), folders.state_dir()
        self._rows = MountedRows(profile, self._new_context)

    async def ask(self, request: Request | str) -> Answer:
        """The whole answer to a request or a plain prompt. Raises `RouteError` when the call fails."""
        whole = replace(_as_request(request), streamed=False)
        answer = Answer.of([chunk async for chunk in self.stream(whole)])
        if answer.finish.error:
            raise answer.finish.error
        return answer

    async def stream(
        self, request: Request | str, *, answer: Answerer | None = None
    ) -> AsyncGenerator[Chunk, None]:
        """The answer as it arrives. It always ends with one `Finish`, which carries any failure.

        Cancel the task, or close the generator, to stop the call. A plugin that drives its own route in
        another way passes `answer(route, request)`, which then stands in for `route.stream(request)`
        inside all the middleware.
        """
        request = _as_request(request)
        call: CallNext = partial(self._dispatch, answer=answer)
        with ExitStack() as rows:
            try:
                for mount, middleware in reversed(self._rows.in_order(OfferKind.MIDDLEWARE)):
                    rows.enter_context(mount.in_use())
                    call = wrap(middleware, mount.row.id, call)
            except RouteError as error:
                yield Finish.failed(error)
                return
            async with aclosing(call(replace(request, id=request.id or os.urandom(8).hex()))) as chunks:
                async for chunk in chunks:
                    yield chunk

    def expand(self, model: str) -> list[str]:
        """Each `ROUTE/MODEL` that a name stands for, best first. Raises `RouteError` if one is off."""
        routes = self._some_routes()
        names = expand(model, self._resolvers())
        for name in names:
            if name.partition("/")[0] not in routes:
                message = (
                    f"{name or 'the request'} names none of the running routes ({', '.join(routes)}). "
                    "Write a model as ROUTE/MODEL: shorter names need the row default-model."
                )
                raise RouteError(ErrorCode.UNKNOWN_MODEL, "\n".join([message, *self.failures]))
        return names

    def resolve(self, model: str) -> tuple[Route, str]:
        """The route and model that a name means first. Raises `RouteError` as `expand` does."""
        route, _, name = self.expand(model)[0].partition("/")
        return self.routes[route], name

    def prepare(self, request: Request) -> None:
        """Let the model that would answer such a request start up. Raises `RouteError` as `expand` does."""
        tests = [resolver.holds_back for _, resolver in self._resolvers() if resolver.holds_back]
        for name in self.expand(request.model):
            prefix, _, model = name.partition("/")
            route = self.routes[prefix]
            if not any(holds_back(route, model) for holds_back in tests):
                try:
                    route.prepare(replace(request, model=model))
                except Exception as error:
                    log.warning("route %s could not prepare: %s", route.name, describe(error))
                return

    def describe(self, model: str) -> Model:
        """What is known of a name without waiting. Of several models, it gives what all of them can take."""
        names = (name.partition("/") for name in self.expand(model))
        first, *others = models = [_described(self.routes[route], name) for route, _, name in names]
        if not others:
            return first
        window = min(filter(None, (each.window for each in models)), default=None)
        known = [each.inputs for each in models if each.inputs]
        inputs = tuple(kind for kind in (known[0] if known else ()) if all(kind in each for each in known))
        return Model(model, model, window, first.efforts, first.default_effort, inputs=inputs)

    @property
    def aliases(self) -> list[str]:
        """The names that resolvers offer beside the routes' models."""
        return list(dict.fromkeys(name for _, resolver in self._resolvers() for name in resolver.names))

    async def query_routes(
        self, question: Callable[[Route], Awaitable[T]]
    ) -> tuple[dict[str, T], dict[str, RouteError]]:
        """Ask every route at once: the answers and the failures, by route name. Raises when there is none."""
        routes = self._some_routes()
        with ExitStack() as stack:
            for route in routes.values():
                stack.enter_context(self.using(route))
            results = await asyncio.gather(*map(question, routes.values()), return_exceptions=True)
        answers, failures = {}, {}
        for name, result in zip(routes, results, strict=True):
            if isinstance(result, RouteError):
                failures[name] = result
            elif isinstance(result, BaseException):
                failures[name] = RouteError(ErrorCode.UNKNOWN, describe(result))
            else:
                answers[name] = result
        return answers, failures

    async def query_models(
        self, *, refresh: bool = False
    ) -> tuple[dict[str, list[Model]], dict[str, RouteError]]:
        """Every route's catalog, as `query_routes` gives answers. A malformed one is that route's failure."""

        async def catalog(route: Route) -> list[Model]:
            return _list_of(Model, await route.models(refresh=refresh), "models")

        return await self.query_routes(catalog)

    async def query_quotas(self) -> tuple[dict[str, list[Quota] | None], dict[str, RouteError]]:
        """Every route's allowances, in the same way. They are None for a route that reports none."""

        async def allowances(route: Route) -> list[Quota] | None:
            quotas = await route.quota()
            return None if quotas is None else _list_of(Quota, quotas, "quota")

        return await self.query_routes(allowances)

    def why_no_route(self) -> str:
        """The message for a profile in which no route runs."""
        remedy = "Enable a route's row, or install one with `harness plugin add`."
        return "\n".join([f"profile {self.profile.name} has no route.", *(self.failures or [remedy])])

    @property
    def routes(self) -> Mapping[str, Route]:
        """The running routes by name, in row order."""
        return self._rows.by_name(OfferKind.ROUTE)

    @property
    def tools(self) -> Mapping[str, "Tool"]:
        """The MCP tools by name."""
        return self._rows.by_name(OfferKind.TOOL)

    @property
    def prompts(self) -> Mapping[str, "Prompt"]:
        """The MCP prompts by name."""
        return self._rows.by_name(OfferKind.PROMPT)

    @property
    def endpoints(self) -> Mapping[str, "Endpoint"]:
        """The HTTP endpoints by name. A reload makes a new mapping."""
        return self._rows.by_name(OfferKind.ENDPOINT)

    @property
    def failures(self) -> list[str]:
        """One line for each row that cannot run. A hook's failure shows once its offers were asked for."""
        return [*self._rows.failures.values(), *self._rows.lost.values()]

    def route_rows(self) -> list[RouteRow]:
        """The rows that give routes, and those that have failed to, in row order."""
        running = set(map(id, self.routes.values()))
        rows = []
        for row_id, mount in self._rows.by_id.items():
            routes = tuple(route for route in mount.offered(OfferKind.ROUTE) if id(route) in running)
            if routes or (mount.failure and OfferKind.ROUTE in mount.kinds):
                rows.append(RouteRow(row_id, routes, "" if routes else mount.failure))
        return rows

    def routes_by_row(self) -> Mapping[str, Route]:
        """The first route of each row that has one, by the row's id."""
        # Each row's hooks may ask, and a reload makes a new mapping of the routes.
        if self._first_routes[0] is not self.routes:
            firsts = {row.id: row.routes[0] for row in self.route_rows() if row.routes}
            self._first_routes = self.routes, firsts
        return self._first_routes[1]

    @contextmanager
    def using(self, offer: object) -> Iterator[str]:
        """Keep the row of a route, tool or endpoint open for one call, and give its id.

        Enter it with no `await` after looking the offer up.
        """
        mount = next(mount for mount in self._rows.by_id.values() if mount.owns(offer))
        with mount.in_use():
            yield mount.row.id

    def context(self, row_id: str) -> PluginContext:
        """The context of a running row. Raises `HarnessError` for one that is off or has failed."""
        mount = self._rows.by_id.get(row_id)
        if mount is None:
            raise HarnessError(
                f"the row {row_id} is off. Turn it on with `harness config set {row_id}.disabled false`."
            )
        mount.offered(OfferKind.COMMAND)
        if mount.failure:
            raise HarnessError(mount.failure)
        return mount.context

    async def findings(self, *, live: bool = False) -> AsyncIterator[tuple[str, Finding]]:
        """Run either the free checks or the live ones, giving each finding with its row's id."""
        async for found in self._findings(lambda check: check.live == live):
            yield found

    def mount_all(self) -> dict[str, str]:
        """Call every hook of every row now. Gives the failures, by row id."""
        for kind in OfferKind:
            self._rows.by_name(kind)
        return self._rows.failures

    async def verify(self) -> AsyncIterator[tuple[str, Finding]]:
        """Each row that cannot run, then the findings of the offline checks, with the row's id."""
        for row_id, failure in self.mount_all().items():
            yield row_id, Finding("plugin", "error", failure).shareable()
        with redirect_stdout(sys.stderr):
            findings = [found async for found in self._findings(lambda check: check.offline)]
        for found in findings:
            yield found

    def apply(self, profile: Profile) -> list[str]:
        """Run these rows from now on, and return the ids that changed. Calls in flight finish.

        Raises `HarnessError`, with nothing changed, when a row would stop working or cannot start.
        """
        changed = self._rows.replace(profile)
        self.profile = profile
        for listener in self.on_change if changed else ():
            listener()
        return changed

    async def aclose(self) -> None:
        """Close every row now, whatever is still in flight."""
        await self._rows.aclose()

    async def _dispatch(self, request: Request, answer: Answerer | None) -> AsyncGenerator[Chunk, None]:
        try:
            route, model = self.resolve(request.model)
        except RouteError as error:
            yield Finish.failed(error)
            return
        with self.using(route):
            async with aclosing(dispatch(route, replace(request, model=model), answer)) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def _findings(self, wanted: Callable[[Check], bool]) -> AsyncIterator[tuple[str, Finding]]:
        for row_id in list(self._rows.by_id):
            if mount := self._rows.by_id.get(row_id):
                with mount.in_use():
                    async for finding in mount.findings(wanted):
                        yield row_id, finding

    def _resolvers(self) -> list[tuple[str, Resolver]]:
        return [(mount.row.id, resolver) for mount, resolver in self._rows.in_order(OfferKind.RESOLVER)]

    def _some_routes(self) -> Mapping[str, Route]:
        if not self.routes:
            raise RouteError(ErrorCode.NOT_INSTALLED, self.why_no_route())
        return self.routes

    def _new_context(self, row: PluginRow) -> PluginContext:
        cache, state = self._folders
        own = state / "plugins" / file_name(row.name)
        return PluginContext(row.id, row.config, self, cache, state, AsyncExitStack(), own)


def _as_request(request: Request | str) -> Request:
    return Request((Message.user(request),)) if isinstance(request, str) else request


def _described(route: Route, name: str) -> Model:
    try:
        return _list_of(Model, [route.describe(name)], "describe")[0]
    except RouteError:
        raise
    except Exception as error:
        raise RouteError(ErrorCode.UNKNOWN, f"route {route.name} failed: {describe(error)}") from error


def _list_of(expected: type[T], answer: Iterable[T], method: str) -> list[T]:
    if isinstance(answer, Iterable):
        items = list(answer)
        if all(isinstance(item, expected) for item in items):
            return items
    raise TypeError(f"its `{method}()` must give `{expected.__name__}` objects")
