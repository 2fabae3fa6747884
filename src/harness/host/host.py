"""A running profile: its rows mounted, and their routes and tools on offer."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, aclosing, contextmanager
from dataclasses import replace
from typing import Any, Literal, TypeVar

from harness.builtins.routing.default_model import choose_route
from harness.errors import HarnessError, describe
from harness.host.checks import Finding
from harness.host.context import PluginContext
from harness.host.mount import Mount
from harness.host.tools import Prompt, Tool
from harness.llm.answer import Answer
from harness.llm.chunks import Chunk, Finish
from harness.llm.errors import ErrorCode, RouteError
from harness.llm.guard import guarded
from harness.llm.request import Message, Request
from harness.llm.route import Route
from harness.profiles import folders
from harness.profiles.load import host_defaults
from harness.profiles.profile import PluginRow, Profile

T = TypeVar("T")
_Kind = Literal["route", "tool", "prompt"]


class Host:
    """Get one from `open_host`."""

    def __init__(self, profile: Profile, *, long_lived: bool) -> None:
        self.profile = profile
        #: True in a server or a chat, where it pays a route to keep things ready.
        self.long_lived = long_lived
        #: Each is called after a reload has changed the rows.
        self.on_change: list[Callable[[], None]] = []
        self._mounts: dict[str, Mount] = {}
        self._retiring: dict[Mount, asyncio.Task[None]] = {}
        self._offers: dict[_Kind, dict[str, Any]] = {}
        self._mounts = {row.id: self._mount(row) for row in profile.rows}

    async def ask(self, request: Request | str) -> Answer:
        """The whole answer to a request or a plain prompt. Raises `RouteError` when the call fails."""
        answer = Answer.of([chunk async for chunk in self.stream(request)])
        if answer.finish.error:
            raise answer.finish.error
        return answer

    async def stream(self, request: Request | str) -> AsyncGenerator[Chunk, None]:
        """The answer as it arrives. It always ends with one `Finish`, which carries any failure.

        Cancel the task, or close the generator, to stop the call.
        """
        if isinstance(request, str):
            request = Request((Message.user(request),))
        try:
            route, model = self.resolve(request.model)
        except RouteError as error:
            yield Finish.failed(error)
            return
        with self.using(route):
            async with aclosing(guarded(route, replace(request, model=model))) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def survey(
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

    def resolve(self, model: str) -> tuple[Route, str]:
        """The route and model that `[ROUTE/]MODEL` means. Raises `RouteError` when there is no route."""
        default = self.settings("harness-default-model")
        return choose_route(self._some_routes(), model, default["provider"], default["model"])

    def why_no_route(self) -> str:
        remedy = "Enable a route's row, or install one with `harness plugin add`."
        return "\n".join([f"profile {self.profile.name} has no route.", *(self.failures or [remedy])])

    @property
    def routes(self) -> Mapping[str, Route]:
        return self._by_name("route")

    @property
    def tools(self) -> Mapping[str, Tool]:
        return self._by_name("tool")

    @property
    def prompts(self) -> Mapping[str, Prompt]:
        return self._by_name("prompt")

    @property
    def failures(self) -> list[str]:
        """One line for each row that cannot run. A hook's failure shows once its offers were asked for."""
        return [mount.failure for mount in self._mounts.values() if mount.failure]

    def routes_by_row(self) -> Mapping[str, Route]:
        """The first route of each row that has one, by the row's id."""
        running = self.routes.values()
        firsts = {row_id: mount.routes[0] for row_id, mount in self._mounts.items() if mount.routes}
        return {row_id: route for row_id, route in firsts.items() if route in running}

    @contextmanager
    def using(self, offer: Route | Tool) -> Iterator[None]:
        """Keep a route or a tool open for one call. Enter it with no `await` after looking the offer up."""
        with next(mount for mount in self._mounts.values() if mount.offers(offer)).in_use():
            yield

    def settings(self, plugin: str) -> Mapping[str, Any]:
        """One of the host's own rows, by plugin name. A profile without the row gets its defaults."""
        for mount in self._mounts.values():
            if mount.row.name == plugin:
                if mount.failure:
                    raise HarnessError(mount.failure)
                return mount.row.config
        return host_defaults(plugin)

    async def findings(self, *, live: bool = False) -> AsyncIterator[tuple[str, Finding]]:
        """Run either the free checks or the live ones, giving each finding with its row's id."""
        for row_id in list(self._mounts):
            if mount := self._mounts.get(row_id):
                with mount.in_use():
                    async for finding in mount.findings(live=live):
                        yield row_id, finding.shareable()

    def apply(self, profile: Profile) -> list[str]:
        """Run these rows from now on, and return the ids that changed. Calls in flight finish.

        Raises `HarnessError`, with nothing changed, when a row would stop working or cannot start.
        """
        old, in_demand = self._mounts, self._offers
        failures = {row_id: mount.failure for row_id, mount in old.items()}
        self._mounts, self._offers = {row.id: self._mount(row) for row in profile.rows}, {}
        for kind in in_demand:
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
        return Mount(row, PluginContext(row.id, row.config, self, cache, state, AsyncExitStack()))

    def _retire(self, mounts: Mapping[str, Mount]) -> None:
        async def retire(mount: Mount) -> None:
            await mount.close_when_idle()
            del self._retiring[mount]

        for row_id, mount in mounts.items():
            if self._mounts.get(row_id) is not mount:
                self._retiring[mount] = asyncio.create_task(retire(mount))

    def _by_name(self, kind: _Kind) -> dict[str, Any]:
        if kind not in self._offers:
            found: dict[str, Any] = {}
            for mount in self._mounts.values():
                own = {offer.name: offer for offer in getattr(mount, f"{kind}s")}
                if taken := own.keys() & found.keys():
                    mount.fail(
                        f"an earlier row already has a {kind} named {min(taken)}. Rename or disable one."
                    )
                else:
                    found |= own
            self._offers[kind] = found
        return self._offers[kind]
