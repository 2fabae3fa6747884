"""The host: a running profile."""

import asyncio
import os
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, aclosing, contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from harness.errors import HarnessError, describe
from harness.host.checks import Check, Finding
from harness.host.context import PluginContext
from harness.host.dispatch import Answerer, dispatch
from harness.host.middleware import CallNext, wrap
from harness.host.mount import Mount
from harness.host.offers import Kind
from harness.host.resolvers import Resolver, expand
from harness.llm.answer import Answer
from harness.llm.chunks import Chunk, Finish
from harness.llm.errors import ErrorCode, RouteError
from harness.llm.request import Message, Request
from harness.llm.route import Model, Route
from harness.profiles import folders
from harness.profiles.profile import PluginRow, Profile

if TYPE_CHECKING:
    from harness.host.endpoints import Endpoint
    from harness.host.tools import Prompt, Tool

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class RouteRow:
    """A row that gives routes, or that would if it could run."""

    id: str
    routes: tuple[Route, ...]
    #: Why it gives none. Empty while it runs.
    failure: str


class Host:
    """A running profile. It mounts the rows, and sends each request through the middleware to a route.

    `open_host` makes one.
    """

    def __init__(self, profile: Profile, *, long_lived: bool) -> None:
        self.profile = profile
        #: True in a server or a chat, where it pays a route to keep things ready.
        self.long_lived = long_lived
        #: Each is called after a reload has changed the rows.
        self.on_change: list[Callable[[], None]] = []
        self._mounts: dict[str, Mount] = {}
        self._retiring: dict[Mount, asyncio.Task[None]] = {}
        self._offers: dict[Kind, dict[str, Any]] = {}
        self._mounts = {row.id: self._mount(row) for row in profile.rows}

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
                for mount, middleware in reversed(self._in_row_order(Kind.MIDDLEWARE)):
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
        try:
            names = expand(model, self._resolvers())
        except RouteError:
            raise
        except Exception as error:
            raise RouteError(
                ErrorCode.UNKNOWN, f"a resolver failed on {model!r}: {describe(error)}"
            ) from error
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

    def describe(self, model: str) -> Model:
        """What is known of a name without waiting. Of several models, it gives what all of them can take."""
        names = (name.partition("/") for name in self.expand(model))
        first, *others = models = [self.routes[route].describe(name) for route, _, name in names]
        if not others:
            return first
        window = min(filter(None, (each.window for each in models)), default=None)
        known = [each.inputs for each in models if each.inputs]
        inputs = tuple(kind for kind in (known[0] if known else ()) if all(kind in each for each in known))
        return Model(model, model, window, first.efforts, first.default_effort, inputs=inputs)

    @property
    def aliases(self) -> list[str]:
        """The names that resolvers offer beside the routes' models."""
        return list(dict.fromkeys(name for resolver in self._resolvers() for name in resolver.names))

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

    def why_no_route(self) -> str:
        """The message for a profile in which no route runs."""
        remedy = "Enable a route's row, or install one with `harness plugin add`."
        return "\n".join([f"profile {self.profile.name} has no route.", *(self.failures or [remedy])])

    @property
    def routes(self) -> Mapping[str, Route]:
        """The running routes by name, in row order."""
        return self._by_name(Kind.ROUTE)

    @property
    def tools(self) -> Mapping[str, "Tool"]:
        """The MCP tools by name."""
        return self._by_name(Kind.TOOL)

    @property
    def prompts(self) -> Mapping[str, "Prompt"]:
        """The MCP prompts by name."""
        return self._by_name(Kind.PROMPT)

    @property
    def endpoints(self) -> Mapping[str, "Endpoint"]:
        """The HTTP endpoints by name. A reload makes a new mapping."""
        return self._by_name(Kind.ENDPOINT)

    @property
    def failures(self) -> list[str]:
        """One line for each row that cannot run. A hook's failure shows once its offers were asked for."""
        return [mount.failure for mount in self._mounts.values() if mount.failure]

    def route_rows(self) -> list[RouteRow]:
        """The rows that give routes, and those that have failed to, in row order."""
        running = self.routes.values()
        rows = []
        for row_id, mount in self._mounts.items():
            routes = tuple(route for route in mount.offered(Kind.ROUTE) if route in running)
            if routes or (mount.failure and Kind.ROUTE in mount.kinds):
                rows.append(RouteRow(row_id, routes, "" if routes else mount.failure))
        return rows

    def routes_by_row(self) -> Mapping[str, Route]:
        """The first route of each row that has one, by the row's id."""
        return {row.id: row.routes[0] for row in self.route_rows() if row.routes}

    @contextmanager
    def using(self, offer: object) -> Iterator[str]:
        """Keep the row of a route, tool or endpoint open for one call, and give its id.

        Enter it with no `await` after looking the offer up.
        """
        mount = next(mount for mount in self._mounts.values() if mount.owns(offer))
        with mount.in_use():
            yield mount.row.id

    def context(self, row_id: str) -> PluginContext:
        """The context of a running row. Raises `HarnessError` for one that is off or has failed."""
        mount = self._mounts.get(row_id)
        if mount is None:
            raise HarnessError(
                f"the row {row_id} is off. Turn it on with `harness config set {row_id}.disabled false`."
            )
        mount.offered(Kind.COMMAND)
        if mount.failure:
            raise HarnessError(mount.failure)
        return mount.context

    async def findings(self, *, live: bool = False) -> AsyncIterator[tuple[str, Finding]]:
        """Run either the free checks or the live ones, giving each finding with its row's id."""
        async for found in self._findings(lambda check: check.live == live):
            yield found

    def mount_all(self) -> dict[str, str]:
        """Call every hook of every row now. Gives the failures, by row id."""
        for kind in Kind:
            self._by_name(kind)
        return {row_id: mount.failure for row_id, mount in self._mounts.items() if mount.failure}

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
        old, in_demand = self._mounts, self._offers
        failures = {row_id: mount.failure for row_id, mount in old.items()}
        self._mounts, self._offers = {row.id: self._mount(row) for row in profile.rows}, {}
        for kind in {*in_demand, Kind.MIDDLEWARE, Kind.RESOLVER, Kind.COMMAND}:
            self._by_name(kind)
        new = self._mounts
        if broken := [row_id for row_id, mount in new.items() if mount.failure and not failures.get(row_id)]:
            self._mounts, self._offers = old, in_demand
            for row_id, mount in old.items():
                mount.failure = failures[row_id]
            self._retire(new)
            raise HarnessError(f"it breaks {', '.join(broken)}")
        self.profile = profile
        self._retire(old)
        if changed := [row_id for row_id in old | new if old.get(row_id) is not new.get(row_id)]:
            for listener in self.on_change:
                listener()
        return changed

    async def aclose(self) -> None:
        """Close every row now, whatever is still in flight."""
        for mount in self._retiring:
            mount.stop_waiting()
        await asyncio.gather(*self._retiring.values())
        # Later rows may lean on earlier ones, as tools do on their route.
        for mount in reversed(self._mounts.values()):
            await mount.close()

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
        for row_id in list(self._mounts):
            if mount := self._mounts.get(row_id):
                with mount.in_use():
                    async for finding in mount.findings(wanted):
                        yield row_id, finding

    def _resolvers(self) -> Sequence[Resolver]:
        return [resolver for _, resolver in self._in_row_order(Kind.RESOLVER)]

    def _in_row_order(self, kind: Kind) -> list[tuple[Mount, Any]]:
        """All middleware, or all resolvers. No call may skip one, so a failed row of theirs is an error."""
        mounts = [mount for mount in self._mounts.values() if kind in mount.kinds]
        offers = [(mount, offer) for mount in mounts for offer in mount.offered(kind)]
        for mount in mounts:
            if mount.failure:
                fix = f"Mend it, or turn it off with `harness config set {mount.row.id}.disabled true`."
                message = f"{mount.failure}\nNothing was sent, because every call must pass that row. {fix}"
                raise RouteError(ErrorCode.UNKNOWN, message)
        return offers

    def _some_routes(self) -> Mapping[str, Route]:
        if not self.routes:
            raise RouteError(ErrorCode.NOT_INSTALLED, self.why_no_route())
        return self.routes

    def _mount(self, row: PluginRow) -> Mount:
        """The running mount of this row if only its line has moved, else a new one."""
        running = self._mounts.get(row.id)
        if running and not running.failure and running.row == row._replace(origin=running.row.origin):
            return running
        cache, state = folders.cache_dir(), folders.state_dir()
        own = state / "plugins" / quote(row.name, safe="").replace(".", "%2E")
        return Mount(row, PluginContext(row.id, row.config, self, cache, state, AsyncExitStack(), own))

    def _retire(self, mounts: Mapping[str, Mount]) -> None:
        async def retire(mount: Mount) -> None:
            await mount.close_when_idle()
            del self._retiring[mount]

        for row_id, mount in mounts.items():
            if self._mounts.get(row_id) is not mount:
                self._retiring[mount] = asyncio.create_task(retire(mount))

    def _by_name(self, kind: Kind) -> dict[str, Any]:
        """The offers of one kind by name. A row that uses a name twice, or an earlier row's, fails."""
        if kind not in self._offers:
            found: dict[str, Any] = {}
            for mount in self._mounts.values():
                offers = mount.offered(kind)
                own = {offer.name: offer for offer in offers} if kind.is_named else {}
                # Two rows of one plugin give equal commands, which is no conflict.
                if taken := [name for name, offer in own.items() if found.get(name, offer) != offer]:
                    mount.fail(
                        f"an earlier row already has a {kind} named {taken[0]}. Rename or disable one."
                    )
                elif own and len(own) < len(offers):
                    mount.fail(f"{kind.hook} returned two with one name.")
                else:
                    found |= own
            self._offers[kind] = found
        return self._offers[kind]


def _as_request(request: Request | str) -> Request:
    return Request((Message.user(request),)) if isinstance(request, str) else request
