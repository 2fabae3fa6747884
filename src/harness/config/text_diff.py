"""Shows an edit of a patch file as a unified diff, without its secrets."""

from collections import defaultdict, deque
from difflib import Match, SequenceMatcher

from harness.config.quoting import Quoter
from harness.config.text import split_lines


class _InOrder(SequenceMatcher[str]):
    """Matches lines in one pass. difflib's own search takes quadratic time on a file with many edits."""

    def __init__(self, before: list[str], after: list[str]) -> None:
        super().__init__()
        self._before, self._after = before, after

    def get_matching_blocks(self) -> list[Match]:
        before, after = self._before, self._after
        in_before, in_after = _positions(before), _positions(after)
        blocks: list[Match] = []
        old = new = 0
        while old < len(before) and new < len(after):
            size = 0
            while (
                old + size < len(before)
                and new + size < len(after)
                and before[old + size] == after[new + size]
            ):
                size += 1
            if size:
                blocks.append(Match(old, new, size))
                old, new = old + size, new + size
            # Skip the line whose match is the further away.
            elif _distance(in_before[after[new]], old) <= _distance(in_after[before[old]], new):
                old += 1
            else:
                new += 1
        return [*blocks, Match(len(before), len(after), 0)]


def _positions(lines: list[str]) -> dict[str, deque[int]]:
    found: dict[str, deque[int]] = defaultdict(deque)
    for index, line in enumerate(lines):
        found[line].append(index)
    return found


def _distance(positions: deque[int], start: int) -> float:
    """How far past `start` a line next occurs."""
    while positions and positions[0] < start:
        positions.popleft()
    return positions[0] - start if positions else float("inf")


def unified_diff(name: str, old: str, new: str, quoter: Quoter) -> str:
    """A diff to read, not to apply: lines are compared as they are, and shown without secrets."""
    before, after = (split_lines(text.rstrip("\r\n")) for text in (old, new))
    lines = [f"--- {name}", f"+++ {name}"]
    for hunk in _InOrder(before, after).get_grouped_opcodes():
        first, last = hunk[0], hunk[-1]
        lines.append(f"@@ -{first[1] + 1},{last[2] - first[1]} +{first[3] + 1},{last[4] - first[3]} @@")
        for kind, old_start, old_end, new_start, new_end in hunk:
            sign = " " if kind == "equal" else "-"
            lines += (sign + quoter.hide(before, index) for index in range(old_start, old_end))
            if kind != "equal":
                lines += ("+" + quoter.hide(after, index) for index in range(new_start, new_end))
    return "\n".join(lines)
