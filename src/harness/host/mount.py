"""A mounted row: its plugin imported, asked for what it offers, and closed after its last call."""

import asyncio
import logging
import pkgutil
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import cached_property
from typing import Any

import pluggy

from harness.errors import HarnessError, describe
from harness.host import hooks
from harness.host.checks import Check, Finding
from harness.host.context import PluginContext
from harness.host.offers import OfferKind, check_offer
from harness.llm.route import Route
from harness.profiles.profile import PluginRow

log = logging.getLogger(__name__)


class Mount:
    """One row of a running profile. One that fails stays, with `failure` set, and the others still run."""

    def __init__(self, row: PluginRow, context: PluginContext) -> None:
        self.row = row
        self.context = context
        self.failure = ""
        # A manager per row lets two rows share a plugin, and keeps one row's failure to itself.
        self._manager = pluggy.PluginManager("harness")
        self._manager.add_hookspecs(hooks)
        self._offers: dict[OfferKind, list[Any]] = {}
        self._plugin: object = None
        self._calls = 0
        self._idle = asyncio.Event()
        self._idle.set()
        with self._running_plugin_code():
            if row.obstacle:
                raise HarnessError(row.obstacle)
            self._plugin = pkgutil.resolve_name(row.target)
            self._manager.register(self._plugin, row.name)
            self._check_hooks()
        self._loaded = not self.failure

    def offered(self, kind: OfferKind) -> Sequence[Any]:
        """What the row's hook of this kind gave. The hook is called once, and its result is checked."""
        if kind not in self._offers and self._loaded:
            self._offers[kind] = []
            with self._running_plugin_code():
                results = getattr(self._manager.hook, kind.hook)(context=self.context)
                if any(not hasattr(result, "__iter__") for result in results):
                    raise HarnessError(f"{kind.hook} must return a list")
                offers = [offer for result in results for offer in result]
                for offer in offers:
                    if isinstance(offer, Route):
                        self.context.cleanup.push_async_callback(offer.aclose)
                for offer in offers:
                    check_offer(kind, offer, self.row)
                self._offers[kind] = offers
        return self._offers.get(kind, ())

    def owns(self, offer: object) -> bool:
        return any(offer is own for offers in self._offers.values() for own in offers)

    @cached_property
    def kinds(self) -> frozenset[OfferKind]:
        """The kinds that the plugin has a hook for, even misspelt. Failing an import, its source tells."""
        if self._plugin is None:
            from harness.profiles.declarations import may_implement

            return frozenset(kind for kind in OfferKind if may_implement(self.row.target, kind.hook))
        marked = [name for name, hook in vars(self._manager.hook).items() if hook.get_hookimpls()]
        meant = [*marked, *(_hook_meant(name) for name in marked if not hasattr(hooks, name))]
        return frozenset(kind for kind in OfferKind if kind.hook in meant or hasattr(self._plugin, kind.hook))

    async def findings(self, wanted: Callable[[Check], bool]) -> AsyncIterator[Finding]:
        for check in filter(wanted, self.offered(OfferKind.CHECK)):
            try:
                async for finding in check.run():
                    if finding.status not in ("ok", "warning", "error"):
                        raise ValueError(
                            f"a Finding's status is ok, warning or error, not {finding.status!r}"
                        )
                    yield finding.shareable()
            except (Exception, SystemExit) as error:
                log.debug("a check of row %s failed", self.row.id, exc_info=True)
                yield Finding("check", "error", describe(error)).shareable()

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
            await self.context.cleanup.aclose()
        except (Exception, SystemExit) as error:
            log.warning("row %s failed while closing: %s", self.row.id, describe(error))
            log.debug("its traceback", exc_info=True)

    def fail(self, reason: str) -> None:
        self.failure = f"row {self.row.id} ({self.row.name}, from {self.row.origin}) cannot run: {reason}"
        log.warning("%s", self.failure)

    def _check_hooks(self) -> None:
        """A function with the wrong name, or without the marker, would leave the row offering nothing."""
        for name, hook in vars(self._manager.hook).items():
            if not hook.has_spec() and not all(each.optionalhook for each in hook.get_hookimpls()):
                guess = f" Did you mean {meant}?" if (meant := _hook_meant(name)) else ""
                raise HarnessError(f"harness has no hook {name}.{guess}")
            if hasattr(self._plugin, name) and not hook.get_hookimpls():
                raise HarnessError(f"its function {name} lacks the decorator `@harness.hookimpl`")

    @contextmanager
    def _running_plugin_code(self) -> Iterator[None]:
        """Make an exception the row's failure, and send what the plugin prints to stderr."""
        try:
            with redirect_stdout(sys.stderr):
                yield
        except (Exception, SystemExit) as error:
            self.fail(describe(error))
            log.debug("its traceback", exc_info=True)


def _hook_meant(name: str) -> str:
    from harness.config.problems import nearest

    by_noun = {kind.hook.removeprefix("register_"): kind.hook for kind in OfferKind}
    noun = name.removeprefix("register_")
    return by_noun.get(noun) or by_noun.get(nearest(noun, by_noun) or "", "")
