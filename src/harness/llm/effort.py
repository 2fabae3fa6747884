"""The scale of reasoning efforts that providers share."""

from collections.abc import Iterable

_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def nearest_effort(wanted: str, offered: Iterable[str]) -> str:
    """The offered level that is closest to `wanted`, and the lower of two. Empty where none compares."""
    levels = list(offered)
    if wanted in levels:
        return wanted
    if wanted not in _LEVELS:
        return ""
    ranked = [level for level in _LEVELS if level in levels]
    return min(ranked, key=lambda level: abs(_LEVELS.index(level) - _LEVELS.index(wanted)), default="")
