"""`/v1/models`, with the fields of both OpenAI's and Anthropic's lists, which share that path."""

import logging
from contextlib import suppress
from typing import Any

from harness import ErrorCode, Host, Model, RouteError

log = logging.getLogger(__name__)


async def list_models(host: Host) -> dict[str, Any]:
    entries = await _entries(host)
    page = {
        "has_more": False,
        "first_id": next(iter(entries), None),
        "last_id": next(reversed(entries), None),
    }
    return {"object": "list", "data": list(entries.values()), **page}


async def find_model(host: Host, name: str) -> dict[str, Any]:
    entries = await _entries(host)
    if entry := entries.get(name) or entries.get(host.expand(name)[0]):
        return entry
    raise RouteError(ErrorCode.UNKNOWN_MODEL, f"no route lists {name}. /v1/models has the names.")


async def _entries(host: Host) -> dict[str, dict[str, Any]]:
    """Each `ROUTE/MODEL`, then the aliases, then the bare ids. One route's failure hides no other."""
    catalogs, failures = await host.query_models()
    for route, failure in failures.items():
        log.warning("route %s lists no models: %s", route, failure)
    if not catalogs:
        raise next(iter(failures.values()))
    models = {f"{route}/{model.id}": model for route, catalog in catalogs.items() for model in catalog}
    entries = {name: _entry(name, name, model) for name, model in models.items()}
    for alias in host.aliases:
        with suppress(RouteError):  # A name that would fail is not offered.
            entries[alias] = _entry(alias, host.expand(alias)[0], host.describe(alias))
    for full_name, model in models.items():
        with suppress(RouteError):
            if model.id not in entries and host.expand(model.id) == [full_name]:
                entries[model.id] = _entry(model.id, full_name, model)
    return entries


def _entry(name: str, full_name: str, model: Model) -> dict[str, Any]:
    window = {"context_length": model.window, "max_input_tokens": model.window} if model.window else {}
    openai = {"object": "model", "created": 0, "owned_by": full_name.partition("/")[0], "name": model.label}
    anthropic = {"type": "model", "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
    return {"id": name, **openai, **anthropic, "display_name": model.label, **window}
