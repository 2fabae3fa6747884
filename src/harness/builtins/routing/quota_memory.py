"""The quotas that have run out. Each is one small file, so that all processes share them with no lock."""

import json
import logging
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from harness import PluginContext, Quota, Route, write_atomically

log = logging.getLogger(__name__)

_FORMAT = 1
#: No allowance lasts longer than a month, so a later reset is a mistake of the provider's.
_LONGEST_SECONDS = 31 * 86400


@dataclass(frozen=True, slots=True)
class SpentQuota:
    """An allowance that has run out."""

    route: str
    #: `Model.quota_group`, or the id of a model that has none.
    group: str
    #: A digest of the sign-in that spent it.
    account: str
    since: float
    until: float

    def wait_ms(self) -> int:
        return max(round((self.until - time.time()) * 1000), 1)

    def __str__(self) -> str:
        until = datetime.fromtimestamp(self.until).astimezone()
        whose = f"{self.group or 'the default model'} on {self.route}"
        return f"the quota of {whose} is spent until {until:%Y-%m-%d %H:%M:%S %Z}"


class QuotaMemory:
    """Remembers each spent quota until its reset, for the sign-in that spent it."""

    def __init__(self, context: PluginContext) -> None:
        self._host = context.host
        self._folder = context.plugin_dir

    def find(self, route: Route, model: str) -> SpentQuota | None:
        """The spent quota that this model draws on, if there is one."""
        return next((spent for _, spent in self.of(route) if spent.group == _group(route, model)), None)

    def of(self, route: Route) -> Iterator[tuple[Path, SpentQuota]]:
        """The spent quotas of a route's present sign-in, with their files."""
        try:
            names = os.listdir(self._folder)
        except OSError:
            return
        for file in (self._folder / name for name in names if name.endswith(".json")):
            spent = _read(file)
            if spent and spent.route == route.name and spent.account == self._account(route):
                yield file, spent

    def remember(self, route: Route, models: Iterable[str], wait_ms: int) -> None:
        now = time.time()
        until = now + min(wait_ms / 1000, _LONGEST_SECONDS)
        for group in {_group(route, model) for model in models}:
            spent = SpentQuota(route.name, group, self._account(route), now, until)
            file = self._folder / f"{_digest([spent.route, group, spent.account])}.json"
            try:
                write_atomically(
                    file, json.dumps({"format": _FORMAT, **asdict(spent)}).encode(), durable=False
                )
            except OSError as error:
                log.warning("the spent quota cannot be remembered: %s", error)

    def forget(self, route: Route, *, unless_empty_in: Sequence[Quota] = ()) -> None:
        """Forget a route's spent quotas, except those that this report shows to be still spent."""
        groups = {quota.group for quota in unless_empty_in}
        empty = {quota.group for quota in unless_empty_in if quota.remaining <= 0}
        for file, spent in self.of(route):
            # A quota that the report does not name may be any of those that it does.
            if not (spent.group in empty if spent.group in groups else empty):
                file.unlink(missing_ok=True)

    def _account(self, route: Route) -> str:
        """A route that names no sign-in is told from its namesake in another profile by its settings."""
        if account := route.account():
            return _digest(account)
        rows = {row.id for row in self._host.route_rows() if route in row.routes}
        return _digest([row.config for row in self._host.profile.rows if row.id in rows])


def _group(route: Route, model: str) -> str:
    described = route.describe(model)
    return described.quota_group or described.id


def _read(file: Path) -> SpentQuota | None:
    """A file's quota, if it can be read and still holds. One that has ended is deleted."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        fields = json.loads(file.read_bytes())
        if fields.pop("format") == _FORMAT:
            spent = SpentQuota(**fields)
            # Once the clock is set back, the time of the reset is no longer known.
            if spent.since <= time.time() < spent.until:
                return spent
            file.unlink()
    return None


def _digest(value: object) -> str:
    import hashlib  # Only needed once a quota is spent.

    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]
