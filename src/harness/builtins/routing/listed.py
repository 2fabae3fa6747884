"""Remembers which route listed which model, so that a short name means the same in the next process."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress

from harness import Model, PluginContext, write_atomically

log = logging.getLogger(__name__)

_FORMAT = 1


def names_of(models: Sequence[Model]) -> frozenset[str]:
    """What a user may call these models: each id and label, case folded."""
    return frozenset(name.casefold() for model in models for name in (model.id, model.label))


class ListedModels:
    """The names in each route's last listing. It is a cache, with one file for each profile."""

    def __init__(self, context: PluginContext) -> None:
        self._file = context.cache_dir / "listed-models" / f"{context.host.profile.name}.json"
        self._names: dict[str, frozenset[str]] = {}
        self._version: tuple[int, int] | None = None

    def by_route(self) -> Mapping[str, frozenset[str]]:
        """The names as the file has them now, since another process may have listed the models."""
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            status = self._file.stat()
            if (version := (status.st_ino, status.st_mtime_ns)) != self._version:
                self._version = version
                cache = json.loads(self._file.read_bytes())
                if cache["format"] == _FORMAT:
                    self._names = {route: frozenset(names) for route, names in cache["routes"].items()}
        return self._names

    def remember(self, catalogs: Mapping[str, Sequence[Model]]) -> None:
        """Replace the names of these routes, and keep those of the others."""
        self._names = {**self.by_route(), **{route: names_of(models) for route, models in catalogs.items()}}
        cache = {"format": _FORMAT, "routes": {route: sorted(names) for route, names in self._names.items()}}
        try:
            write_atomically(self._file, json.dumps(cache).encode(), durable=False)
        except OSError as error:
            log.warning("the list of models cannot be kept, so write a model as ROUTE/MODEL: %s", error)
