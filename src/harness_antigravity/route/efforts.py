"""Chooses the `--effort` of a request, and learns from agy which levels a model lacks."""

import re
from collections import defaultdict

from harness import Request, RouteError, nearest_effort
from harness_antigravity.agy.catalog import Catalog, fixed_level
from harness_antigravity.agy.launch import Launch

_LEVELS = ("low", "medium", "high", "xhigh")
_TAKES_NONE = "--effort is not supported"
_LACKS_LEVEL = re.compile(r'has no "\w+" effort')


class Efforts:
    """Only agy knows the levels of a model that it does not list. It tells before any quota is spent."""

    def __init__(self, catalog: Catalog, default: str) -> None:
        self._catalog = catalog
        self._default = default
        self._lacking: defaultdict[str, set[str]] = defaultdict(set)

    def choose(self, request: Request, model: str) -> str:
        """The level for a model's id. Empty for none."""
        if request.effort and not request.nearest_effort:
            return self._catalog.choose_offline(model, request.effort)[1]
        levels = [level for level in _LEVELS if level not in self._lacking.get(model, ())]
        if fixed_level(model) or not levels:
            return ""
        if request.effort and not self._is_listed_without_levels(model):
            return nearest_effort(request.effort.lower(), levels) or self._default
        return self._default

    def learn(self, request: Request, launch: Launch, error: RouteError | None) -> bool:
        """Note a level that agy refused. Returns whether the request should be tried with another."""
        if not error or not launch.effort or (request.effort and not request.nearest_effort):
            return False
        if _TAKES_NONE in error.message:
            self._lacking[launch.model].update(_LEVELS)
        elif request.effort and _LACKS_LEVEL.search(error.message):
            self._lacking[launch.model].add(launch.effort)
        else:
            return False
        return self.choose(request, launch.model) != launch.effort

    def _is_listed_without_levels(self, model: str) -> bool:
        is_known = any(known.id == model and not known.efforts for known in self._catalog.known())
        return is_known and model not in self._catalog.unlisted()
