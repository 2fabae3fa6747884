"""One budget of idle agy processes for all of a user's harness processes, with no daemon.

Each pool says in a small file how many idle processes it wants and when it was last used. Each reads the
others' files and works out the same division. A file counts only while its owner keeps touching it, so a
pool that is killed or suspended holds no share. The wall clock plays no part, since it can jump.
"""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness import write_atomically

#: The time between exchanges for a pool that was used within `_STEP_SECONDS`, and for any other.
_IN_USE_SECONDS = 0.25
_UNUSED_SECONDS = 1
_SILENT_SECONDS = 3
#: Each further process of a pool counts as if the pool had been unused for this much longer.
_STEP_SECONDS = 30
_FILE = "idle-claim"


class Claim(NamedTuple):
    """What one pool asks of the budget."""

    wanted: int
    #: By the monotonic clock, which the processes of one machine share.
    used_at: float


def share(budget: int, used_at: float, others: Sequence[Claim]) -> int:
    """How many idle processes a pool may have.

    Pools in use get equal shares, and one that has been unused for longer gives way to them step by step.
    The result depends on no present time, so processes change hands only when a pool is used.
    """
    theirs = [other.used_at - number * _STEP_SECONDS for other in others for number in range(other.wanted)]
    taken = 0
    for place in sorted(theirs, reverse=True):
        # A tie goes to the others, so that two pools never both take the last place.
        ours_ahead = max(math.ceil((used_at - place) / _STEP_SECONDS), 0)
        taken += taken + ours_ahead < budget
    return budget - taken


class Budget:
    """One pool's part in the budget. `folder` gives its private folder, beside those of the other pools."""

    def __init__(self, size: int, folder: Callable[[], Path]) -> None:
        self._size = size
        self._folder = folder
        self._used_at = 0.0
        self._others: list[Claim] = []
        self._published: Claim | None = None
        #: For each of the others' files, its last modification time, and when we first saw that.
        self._touched: dict[str, tuple[int, float]] = {}

    def mark_used(self) -> None:
        self._used_at = time.monotonic()

    def allowance(self) -> int:
        """How many idle processes this pool may have, by what the others last said."""
        return share(self._size, self._used_at, self._others)

    def interval(self) -> float:
        """The seconds after which a pool with a claim must call `exchange` again."""
        return _IN_USE_SECONDS if time.monotonic() < self._used_at + _STEP_SECONDS else _UNUSED_SECONDS

    def exchange(self, wanted: int) -> None:
        """Publish this pool's claim, and read the others'. A pool that cannot publish still gives way."""
        claim = Claim(min(wanted, self._size), self._used_at)
        with suppress(OSError):
            own = self._folder() / _FILE
            self._others = self._read_claims(own.parent)
            unchanged, self._published = claim == self._published, None
            if unchanged:
                os.utime(own)
            else:
                write_atomically(own, f"{claim.wanted} {claim.used_at!r}\n".encode(), durable=False)
            self._published = claim

    def _read_claims(self, own_folder: Path) -> list[Claim]:
        claims, touched = [], {}
        for name in os.listdir(parent := own_folder.parent):
            if name.startswith("run-") and name != own_folder.name:
                with suppress(OSError, ValueError), open(os.path.join(parent, name, _FILE), "rb") as file:
                    wanted, used_at = file.read().split()
                    stamp, now = os.fstat(file.fileno()).st_mtime_ns, time.monotonic()
                    last_stamp, seen_at = self._touched.get(name, (stamp, now))
                    touched[name] = stamp, (seen_at := seen_at if stamp == last_stamp else now)
                    # A use in the future is from before a reboot, or from another machine.
                    if now < seen_at + _SILENT_SECONDS and float(used_at) <= now:
                        claims.append(Claim(int(wanted), float(used_at)))
        self._touched = touched
        return claims
