"""Which launches are in recent use, and how many spares each should have. No I/O."""

from dataclasses import dataclass

from harness_antigravity.agy.allocation import Demand
from harness_antigravity.agy.call import FEW_SPARES, MANY_SPARES
from harness_antigravity.agy.launch import Launch

_MOST_KINDS = 4
#: How many spares that die are replaced between two calls.
_REPLACEMENTS = 2


@dataclass(slots=True)
class _Kind:
    launch: Launch
    used_at: float = 0
    #: The most that were asked for lately, and when.
    spares: int = 0
    asked_at: float = 0
    deaths: int = 0
    #: Whether a call has had this launch, which may only have been hinted at.
    served: bool = False
    #: Whether the last process got as far as being ready. None before the first.
    starts: bool | None = None


class Forecast:
    """The demand for spares: at least `least` for each launch used within `seconds`, or none if that is 0."""

    def __init__(self, least: int, seconds: float) -> None:
        self._least = least
        self._seconds = seconds
        #: The most recently used comes first.
        self._kinds: list[_Kind] = []

    def expect(self, launch: Launch, spares: int, now: float) -> None:
        """Note that this many new conversations with a launch may come at once."""
        if not self._least:
            return
        kind = self._find(launch) or _Kind(launch)
        self._kinds = [kind, *(other for other in self._kinds if other is not kind)][:_MOST_KINDS]
        kind.used_at, kind.deaths = now, 0
        if spares >= kind.spares or now >= kind.asked_at + self._seconds:
            kind.spares, kind.asked_at = spares, now

    def note_call(self, launch: Launch) -> None:
        """Note that a call's process is ready. Launches that were hinted at in vain now get one spare."""
        if kind := self._find(launch):
            kind.starts = kind.served = True
        for other in self._kinds:
            if not other.served:
                other.spares = 1

    def note_failure(self, launch: Launch) -> None:
        """Note that a start failed. No spare is tried until a call's own start succeeds."""
        if kind := self._find(launch):
            kind.starts = False

    def note_ready(self, launch: Launch) -> None:
        """Note that a spare is ready. That it started earlier does not undo a later failure."""
        if (kind := self._find(launch)) and kind.starts is None:
            kind.starts = True

    def note_death(self, launch: Launch) -> None:
        """Note that a spare ended by itself."""
        if kind := self._find(launch):
            kind.deaths += 1

    def note_miss(self, launch: Launch, now: float) -> None:
        """Note that a new conversation found no spare ready. A client that sends bursts then gets more."""
        if (kind := self._find(launch)) and kind.starts and kind.spares >= FEW_SPARES:
            self.expect(launch, MANY_SPARES, now)

    def why_none(self, launch: Launch) -> str:
        """Why there was no spare for a launch."""
        if not self._least:
            return "no spare processes are kept"
        if (kind := self._find(launch)) and kind.starts:
            return "no spare process was left"
        return "no recent call had this model and these settings"

    def demands(self, now: float) -> list[Demand]:
        """The spares to have, with the most recently used launch first."""
        self._kinds = [kind for kind in self._kinds if now < kind.used_at + self._seconds]
        return [Demand(kind.launch, self._spares(kind)) for kind in self._kinds]

    def _find(self, launch: Launch) -> _Kind | None:
        return next((kind for kind in self._kinds if kind.launch == launch), None)

    def _spares(self, kind: _Kind) -> int:
        if kind.starts is False or kind.deaths > _REPLACEMENTS:
            return 0
        spares = max(kind.spares, self._least)
        # A start can fail for all alike, and many at once can trip over agy's renewal of its sign-in.
        return spares if kind.starts else min(spares, FEW_SPARES)
