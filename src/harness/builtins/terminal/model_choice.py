"""Choosing a model or an effort in a chat, where a wrong one would fail every later message."""

from collections.abc import Sequence
from contextlib import suppress

from harness import HarnessError, Host, Model, Route, RouteError, describe, format_table, nearest_effort
from harness.builtins.terminal.session import tell


def known_names(host: Host) -> list[str]:
    """The aliases and models that are known without waiting, short and in full."""
    names = list(host.aliases)
    for route in host.routes.values():
        with suppress(Exception):  # One route's fault must not end the chat.
            names += (name for it in route.known_models() for name in (it.id, f"{route.name}/{it.id}"))
    return names


async def listing(host: Host) -> str:
    """A table of every alias and model."""
    catalogs, failures = await host.query_models()
    for name, error in failures.items():
        tell(f"warning: {name}: {describe(error)}")
    models = [(f"{route}/{it.id}", it.label) for route, catalog in catalogs.items() for it in catalog]
    return format_table([*((alias, "an alias") for alias in host.aliases), *models])


async def listed_name(host: Host, name: str) -> str:
    """A name for the model that the user means. Raises `HarnessError` where the catalogs do not have it."""
    with suppress(RouteError):
        route, model = host.resolve(name)
        if not model or _is_alias(host, name) or _lists(route, route.known_models(), model):
            return name
    catalogs, failures = await host.query_models(refresh=True)
    route, model = host.resolve(name)
    owners = [owner for owner, models in catalogs.items() if _lists(host.routes[owner], models, model)]
    if route.name in owners:
        return name
    if model == name and len(owners) == 1:
        return f"{owners[0]}/{name}"
    if route.name not in failures:
        raise HarnessError(
            f"{route.name} lists no model {model}. `harness models`, or /model in a chat, lists them. "
            f"To use it all the same, start with `harness chat -m {route.name}/{model}`."
        )
    tell(f"warning: {route.name} cannot list its models, so {model} may be none of them.")
    return name


def check_effort(model: Model, level: str) -> None:
    """Raise `HarnessError` unless the model has this level, or may have it."""
    if model.efforts and level not in model.efforts:
        raise HarnessError(f"{model.id} has no effort {level}. It takes: {', '.join(model.efforts)}.")
    if not model.efforts and not nearest_effort(level, ["medium"]):
        raise HarnessError(f"{level} is no level of effort, as low, medium and high are.")


def _is_alias(host: Host, name: str) -> bool:
    """Whether a resolver has put other models in the name's place, and not only added a route."""
    members = host.expand(name)
    return len(members) > 1 or name not in (members[0], members[0].partition("/")[2])


def _lists(route: Route, catalog: Sequence[Model], name: str) -> bool:
    """Whether a catalog has this id or label, or has it with an effort or Ollama's default tag at its end."""
    names = {each.casefold() for model in catalog for each in (model.id, model.label)}
    wanted = (name, f"{name}:latest", *(f"{name}-{effort}" for effort in route.describe(name).efforts))
    return any(each.casefold() in names for each in wanted)
