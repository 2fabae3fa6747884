"""One row's plugin: imported, asked for what it offers, and closed after its last call."""

import asyncio
import logging
import pkgutil
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import pluggy

from harness.errors import HarnessError, describe
from harness.host import hooks
from harness.host.checks import Check, Finding
from harness.host.context import PluginContext
from harness.host.tools import Prompt, Tool
from harness.llm.route import Route
from harness.profiles.profile import PluginRow

log = logging.getLogger(__name__)
T = TypeVar("T")


class Mount:
    """A row that fails stays in place with `failure` set, so that the other rows still run."""

    def __init__(self, row: PluginRow, context: PluginContext) -> None:
        self.row = row
        self.failure = ""
        self._context = context
        # A manager per row lets two rows share a plugin, and keeps one row's failure to itself.
        self._manager = pluggy.PluginManager("harness")
        self._manager.add_hookspecs(hooks)
        self._offers: dict[str, list[Any]] = {}
        self._calls = 0
        self._idle = asyncio.Event()
        self._idle.set()
        with self._reporting_failure():
            if row.obstacle:
                raise HarnessError(row.obstacle)
            if row.target:
                plugin = pkgutil.resolve_name(row.target)
                self._manager.register(plugin, row.name)
                self._manager.check_pending()
                self._check_marked(plugin)
        self._loaded = not self.failure

    @property
    def routes(self) -> Sequence[Route]:
        return self._offered("register_routes", Route)  # type: ignore[type-abstract]

    @property
    def tools(self) -> Sequence[Tool]:
        return self._offered("register_tools", Tool)

    @property
    def prompts(self) -> Sequence[Prompt]:
        return self._offered("register_prompts", Prompt)

    def offers(self, offer: object) -> bool:
        return any(offer is own for offers in self._offers.values() for own in offers)

    async def findings(self, *, live: bool) -> AsyncIterator[Finding]:
        for check in self._offered("register_checks", Check):
            if check.live == live:
                try:
                    async for finding in check.run():
                        yield finding
                except Exception as error:
                    log.debug("a check of row %s failed", self.row.id, exc_info=True)
                    yield Finding("check", "error", describe(error))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep the row open for one call, even if a reload replaces it meanwhile."""
        self._calls += 1
        self._idle.clear()
        try:
            yield
        finally:
            self._calls -= 1
            if not self._calls:
                self._idle.set()

    def stop_waiting(self) -> None:
        self._idle.set()

    async def close_when_idle(self) -> None:
        await self._idle.wait()
        await self.close()

    async def close(self) -> None:
        try:
            await self._context.cleanup.aclose()
        except Exception:
            log.exception("row %s failed while closing", self.row.id)

    def fail(self, reason: str) -> None:
        self.failure = f"row {self.row.id} ({self.row.name}, from {self.row.origin}) cannot run: {reason}"
        log.warning("%s", self.failure)

    def _check_marked(self, plugin: object) -> None:
        """pluggy passes over a function without the marker, so the row would run and offer nothing."""
        for name, hook in vars(self._manager.hook).items():
            if hasattr(plugin, name) and not hook.get_hookimpls():
                raise HarnessError(f"its function {name} lacks the decorator `@harness.hookimpl`")

    def _offered(self, hook: str, kind: type[T]) -> list[T]:
        if hook not in self._offers and self._loaded:
            self._offers[hook] = []
            with self._reporting_failure():
                results = getattr(self._manager.hook, hook)(context=self._context)
                offers = [offer for result in results for offer in result]
                for offer in offers:
                    if not isinstance(offer, kind):
                        raise HarnessError(f"{hook} returned a {type(offer).__name__}, not a {kind.__name__}")
                    if isinstance(offer, Route):
                        self._context.cleanup.push_async_callback(offer.aclose)
                self._offers[hook] = offers
        return self._offers.get(hook, [])

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self.fail(describe(error))
            log.debug("its traceback", exc_info=True)
