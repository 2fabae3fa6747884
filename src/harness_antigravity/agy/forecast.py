"""Which launches are in recent use, and how many spares each should have. No I/O."""

from dataclasses import dataclass, replace

from harness_antigravity.agy.allocation import Demand
from harness_antigravity.agy.call import FEW_SPARES, MANY_SPARES
from harness_antigravity.agy.launch import Launch

#: How many kinds get spares, and how many are remembered.
_MOST_KINDS = 4
_KNOWN_KINDS = 8
#: How many spares that die are replaced between two calls.
_REPLACEMENTS = 2


@dataclass(eq=False, slots=True)
class _Kind:
    launch: Launch
    used_at: float = 0
    #: The most that were asked for lately, and when.
    spares: int = 0
    asked_at: float = 0
    deaths: int = 0
    #: Zero for a launch that has only been hinted at.
    calls: int = 0
    #: Whether the last process got as far as being ready. None before the first.
    starts: bool | None = None


class Forecast:
    """The demand for spares: at least `least` for each launch that was expected within `seconds`."""

    def __init__(self, least: int, seconds: float) -> None:
        self._least = least
        self._seconds = seconds
        #: The most recently used comes first.
        self._kinds: list[_Kind] = []

    def expect(self, launch: Launch, spares: int, now: float) -> None:
        """Note that this many new conversations with a launch may come at once."""
        kind = self._find(launch) or _Kind(launch)
        self._kinds = [kind, *(other for other in self._kinds if other is not kind)][:_KNOWN_KINDS]
        kind.used_at, kind.deaths = now, 0
        if spares >= kind.spares or now >= kind.asked_at + self._seconds:
            kind.spares, kind.asked_at = spares, now

    def note_call(self, launch: Launch) -> None:
        """Note that a call's process is ready. Launches that were hinted at in vain now get one spare."""
        if kind := self._find(launch):
            kind.starts = True
            kind.calls += 1
        for other in self._kinds:
            if not other.calls:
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
        # Images are rare, so until one comes, only the busiest model has a spare for them.
        for_images = [kind for kind in reversed(self._kinds) if kind.launch.attachments and not kind.calls]
        if len(for_images) > 1:
            for_images.sort(key=self._calls_without_images, reverse=True)
        kinds = [kind for kind in self._kinds if kind not in for_images[1:]]
        return [Demand(kind.launch, self._spares(kind)) for kind in kinds[:_MOST_KINDS]]

    def _calls_without_images(self, kind: _Kind) -> int:
        plain = self._find(replace(kind.launch, attachments=""))
        return plain.calls if plain else 0

    def _find(self, launch: Launch) -> _Kind | None:
        return next((kind for kind in self._kinds if kind.launch == launch), None)

    def _spares(self, kind: _Kind) -> int:
        if kind.starts is False or kind.deaths > _REPLACEMENTS:
            return 0
        spares = max(kind.spares, self._least)
        # A start can fail for all alike, and many at once can trip over agy's renewal of its sign-in.
        return spares if kind.starts else min(spares, FEW_SPARES)
