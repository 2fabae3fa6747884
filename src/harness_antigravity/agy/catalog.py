"""The models that agy offers. Listing them takes seconds, so they are cached and no answer waits."""

import asyncio
import json
import logging
import re
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness import ErrorCode, Model, RouteError, write_atomically
from harness_antigravity.agy.limits import conversation_tokens, default_model
from harness_antigravity.agy.queries import Queries
from harness_antigravity.agy.settings import Settings, absolute
from harness_antigravity.agy.spawner import Spawner

log = logging.getLogger(__name__)

_FORMAT = 1
_LEVELS = ("low", "medium", "high", "xhigh")
#: The end of an id, or of a label.
_LEVEL = re.compile(r"(?:-| \()(low|medium|high|xhigh)\)?$", re.IGNORECASE)
_FAMILY_WINDOWS = {"gemini": 1_000_000, "claude": 200_000, "gpt-oss": 128_000}
#: As `/usage` names them.
_QUOTA_GROUPS = {"gemini": "Gemini Models", "claude": "Claude and GPT models", "gpt": "Claude and GPT models"}
#: How long a failed refresh stands, so that a client that polls does not start agy each time.
_RETRY_SECONDS = 15


class Catalog:
    """The models of one row: those in its settings, and those that `agy models` lists."""

    def __init__(
        self, settings: Settings, cache_dir: Path, queries: Queries, spawner: Spawner, *, long_lived: bool
    ) -> None:
        self._settings = settings
        self._queries = queries
        self._spawner = spawner
        self._long_lived = long_lived
        # Another binary, one with another home, or an API key lists other models.
        provider = filter(None, [settings["settings"].get("modelProvider")])
        source = json.dumps([settings["command"], settings["args"], *provider]).encode()
        default = cache_dir / "antigravity" / f"models-{zlib.crc32(source):08x}.json"
        self._file = Path(absolute(settings["modelsCachePath"])) if settings["modelsCachePath"] else default
        self._labels: dict[str, str] | None = None
        self._fetched_at = 0.0
        self._refreshing: asyncio.Task[RouteError | None] | None = None
        self._retry_at = 0.0
        self._warned: set[tuple[str, str]] = set()

    def known(self) -> list[Model]:
        """The configured models, then the cached ones."""
        configured = filter(None, (self._settings["model"], *self._settings["models"]))
        return [self.describe(key) for key in dict.fromkeys((*map(self._id, configured), *self._listed()))]

    def unlisted(self) -> list[str]:
        """The configured models that agy does not list, at any level."""
        listed = {name for key in self._listed() for name in (key, _LEVEL.sub("", key))}
        return [model.id for model in self.known() if model.id not in listed]

    async def models(self, *, refresh: bool = False) -> Sequence[Model]:
        """A failed refresh keeps the last list. Raises `RouteError` when there is nothing to list."""
        cached = bool(self._listed())
        fresh = cached and 0 <= time.time() - self._fetched_at < self._settings["modelsCacheTtlMs"] / 1000
        if self._settings["discover"] and (refresh or not fresh):
            refreshing = self._refresh(force=refresh)
            can_go_on = cached and self._long_lived and not refresh
            if not can_go_on and (error := await asyncio.shield(refreshing)):
                if not self.known():
                    raise RouteError(error.code, error.message)
                log.warning("the list of models could not be refreshed, and may be out of date. %s", error)
        if not (known := self.known()):
            message = "no model is known while `discover` is off.\nList some in `models`, or turn it on."
            raise RouteError(ErrorCode.UNKNOWN_MODEL, message)
        return known

    async def refresh(self) -> None:
        """Ask agy now, whatever `discover` says. Raises `RouteError`."""
        if error := await asyncio.shield(self._refresh(force=True)):
            raise error

    def describe(self, name: str) -> Model:
        """What is known of a model, listed or not, without asking agy."""
        key, listed = self._id(name), self._listed()
        meant = key or default_model(self._settings)
        family = next((size for start, size in _FAMILY_WINDOWS.items() if key.startswith(start)), None)
        window = self._settings["contextWindows"].get(key) or family or self._settings["defaultContextWindow"]
        efforts: tuple[str, ...]
        if default := fixed_level(key):
            efforts = (default,)
        else:
            efforts = tuple(level for level in _LEVELS if f"{key}-{level}" in listed)
            default = self._settings["effort"] if self._settings["effort"] in efforts else ""
        # A client counts real tokens, of which English has three for every four that the limit counts.
        room = conversation_tokens(meant, self._settings) * 3 // 4
        return Model(
            key,
            listed.get(key, key),
            int(window),
            efforts,
            default,
            compact_within=room if room < window else None,
            inputs=("text",) if meant.startswith("gpt-oss") else ("text", "image", "file"),
            quota_group=next((name for start, name in _QUOTA_GROUPS.items() if meant.startswith(start)), ""),
        )

    async def choose(self, name: str, effort: str) -> tuple[str, str]:
        """The values for `--model` and `--effort`. Only a label, with nothing cached, waits for agy."""
        if " " in name.strip() and not self._listed() and self._settings["discover"]:
            await asyncio.shield(self._refresh(force=False))
        return self.choose_offline(name, effort)

    def choose_offline(self, name: str, effort: str) -> tuple[str, str]:
        """The same as `choose`, from what is cached."""
        key, effort = self._id(name), effort.lower()
        if not (level := fixed_level(key)):
            return key, effort
        if effort and effort != level and (key, effort) not in self._warned:
            self._warned.add((key, effort))
            log.warning("%s always reasons at the level %s, so the effort %s is ignored.", key, level, effort)
        return key, ""

    def _id(self, name: str) -> str:
        if not (name := name.strip()):
            return ""
        wanted, listed = name.casefold(), self._listed()
        for key in (*listed, *self._settings["models"]):
            if wanted in (key.casefold(), listed.get(key, key).casefold()):
                return key
        # Google's ids are in lower case. A custom model's may not be.
        return wanted if wanted.startswith(tuple(f"{family}-" for family in _FAMILY_WINDOWS)) else name

    def _listed(self) -> dict[str, str]:
        if self._labels is None:
            self._labels = {}
            with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
                cache = json.loads(self._file.read_bytes())
                if cache["format"] == _FORMAT:
                    self._fetched_at = float(cache["fetchedAt"])
                    self._labels = {str(model["id"]): str(model["label"]) for model in cache["models"]}
        return self._labels

    def _refresh(self, *, force: bool) -> asyncio.Task[RouteError | None]:
        if not self._refreshing or (
            self._refreshing.done() and (force or time.monotonic() >= self._retry_at)
        ):
            self._refreshing = self._spawner.own(self._fetch())
        return self._refreshing

    async def _fetch(self) -> RouteError | None:
        try:
            if not (labels := dict(await self._queries.models())):
                raise RouteError(ErrorCode.EMPTY_RESPONSE, "`agy models` listed nothing.\nRun `agy update`.")
        except RouteError as error:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return error
        self._labels, self._fetched_at = labels, time.time()
        models = [{"id": key, "label": label} for key, label in labels.items()]
        cache = {"format": _FORMAT, "fetchedAt": self._fetched_at, "models": models}
        try:
            write_atomically(self._file, json.dumps(cache).encode(), durable=False)
        except OSError as error:
            log.warning("the list of models cannot be cached in %s: %s", self._file, error.strerror)
        return None


def fixed_level(model: str) -> str:
    """The reasoning level that a model's name fixes, if it does."""
    found = _LEVEL.search(model)
    return found[1].lower() if found else ""
