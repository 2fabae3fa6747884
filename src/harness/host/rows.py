"""The mounted rows of a host: what they offer, and how a reload replaces them. It makes no call."""

import asyncio
from collections.abc import Callable
from typing import Any

from harness.errors import HarnessError
from harness.host.context import PluginContext
from harness.host.missing import lost_rows, remember_plugin
from harness.host.mount import Mount
from harness.host.offers import ON_EVERY_CALL, OfferKind
from harness.llm.errors import ErrorCode, RouteError
from harness.profiles.profile import PluginRow, Profile


class MountedRows:
    """One profile's rows at a time. A row that a reload has replaced stays open until its last call ends."""

    def __init__(self, profile: Profile, new_context: Callable[[PluginRow], PluginContext]) -> None:
        #: In row order.
        self.by_id: dict[str, Mount] = {}
        self._new_context = new_context
        self._retiring: dict[Mount, asyncio.Task[None]] = {}
        self._offers: dict[OfferKind, dict[str, Any]] = {}
        #: Why each row that is not mounted, and that no call may skip, cannot run.
        self.lost = lost_rows(profile)
        self.by_id = {row.id: self._mount(row) for row in profile.rows}

    @property
    def failures(self) -> dict[str, str]:
        """Why each row that has failed so far cannot run, by its id."""
        return {row_id: mount.failure for row_id, mount in self.by_id.items() if mount.failure}

    def by_name(self, kind: OfferKind) -> dict[str, Any]:
        """The offers of one kind by name. A row that uses a name twice, or an earlier row's, fails."""
        if kind not in self._offers:
            found: dict[str, Any] = {}
            for mount in self.by_id.values():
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

    def in_order(self, kind: OfferKind) -> list[tuple[Mount, Any]]:
        """All middleware, or all resolvers. No call may skip one, so a failed row of theirs is an error."""
        mounts = [mount for mount in self.by_id.values() if kind in mount.kinds]
        offers = [(mount, offer) for mount in mounts for offer in mount.offered(kind)]
        failures = self.lost | {mount.row.id: mount.failure for mount in mounts if mount.failure}
        if failures:
            row_id, failure = next(iter(failures.items()))
            fix = f"Mend it, or turn it off with `harness config set {row_id}.disabled true`."
            message = f"{failure}\nNothing was sent, because every call must pass that row. {fix}"
            raise RouteError(ErrorCode.UNKNOWN, message)
        return offers

    def replace(self, profile: Profile) -> list[str]:
        """Mount these rows instead, and return the ids that changed. Raises as `Host.apply` does."""
        old, in_demand, failures, lost = self.by_id, self._offers, self.failures, lost_rows(profile)
        self.by_id, self._offers = {row.id: self._mount(row) for row in profile.rows}, {}
        for kind in OfferKind:
            if kind in (*in_demand, *ON_EVERY_CALL, OfferKind.COMMAND):
                self.by_name(kind)
        new = self.by_id
        if broken := [row_id for row_id in self.failures | lost if row_id not in failures | self.lost]:
            self.by_id, self._offers = old, in_demand
            for row_id, mount in old.items():
                mount.failure = failures.get(row_id, "")
            self._retire(new)
            raise HarnessError(f"it breaks {', '.join(broken)}")
        self.lost = lost
        self._retire(old)
        return [row_id for row_id in old | new if old.get(row_id) is not new.get(row_id)]

    async def aclose(self) -> None:
        """Close every row now, whatever is still in flight."""
        for mount in self._retiring:
            mount.stop_waiting()
        await asyncio.gather(*self._retiring.values())
        # Later rows may lean on earlier ones, as tools do on their route.
        for mount in reversed(self.by_id.values()):
            await mount.close()

    def _mount(self, row: PluginRow) -> Mount:
        """The running mount of this row if only its line has moved, else a new one."""
        running = self.by_id.get(row.id)
        if running and not running.failure and running.row == row._replace(origin=running.row.origin):
            return running
        mount = Mount(row, self._new_context(row))
        if not mount.failure and mount.kinds & ON_EVERY_CALL:
            remember_plugin(row)
        return mount

    def _retire(self, mounts: dict[str, Mount]) -> None:
        async def retire(mount: Mount) -> None:
            await mount.close_when_idle()
            del self._retiring[mount]

        for row_id, mount in mounts.items():
            if self.by_id.get(row_id) is not mount:
                self._retiring[mount] = asyncio.create_task(retire(mount))
