"""The plugin `harness-aliases`: names of the user's own for one model, or for several to try in turn."""

import re
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial

from harness import Check, Finding, Host, Middleware, PluginContext, Resolver, RouteError, hookimpl


@hookimpl
def register_resolvers(context: PluginContext) -> list[Resolver]:
    aliases = _Aliases(context.host, context.config["models"])
    names = [name for name in aliases.members if "*" not in name]
    return [Resolver(aliases.resolve, names)] if aliases.members else []


@hookimpl
def register_middleware(context: PluginContext) -> list[Middleware]:
    if not context.config["models"]:
        return []
    from harness.builtins.routing.fallback import fall_back

    return [partial(fall_back, context.host)]


@hookimpl
def register_checks(context: PluginContext) -> list[Check]:
    aliases = _Aliases(context.host, context.config["models"])

    async def aliases_resolve() -> AsyncIterator[Finding]:
        problems = [(name, problem) for name in aliases.members if (problem := aliases.problem(name))]
        for name, problem in problems:
            fix = f"Change {name} in {context.id}.models. `harness models` lists what it may stand for."
            yield Finding(f"alias {name}", "error", problem, fix)
        if aliases.members and not problems:
            yield Finding("aliases", "ok", ", ".join(aliases.members))

    return [Check(aliases_resolve, offline=True)]


class _Aliases:
    """The names and patterns of the setting `models`. As with a model's id, case does not matter."""

    def __init__(self, host: Host, models: Mapping[str, str | Sequence[str]]) -> None:
        self._host = host
        self.members = {name: [it] if isinstance(it, str) else list(it) for name, it in models.items()}
        self._exact = {name.casefold(): members for name, members in self.members.items()}
        patterns = sorted((name for name in self.members if "*" in name), key=_fixed_length, reverse=True)
        self._patterns = [(_pattern(name), self.members[name]) for name in patterns]

    def resolve(self, name: str) -> list[str] | None:
        if not name or name.partition("/")[0] in self._host.routes:
            return None
        # `claude-*` may stand for `claude-sonnet-4-6`, which it must then leave alone.
        matches = (members for pattern, members in self._patterns if pattern.fullmatch(name))
        members = self._exact.get(name.casefold())
        if not members and name in (members := next(matches, [])):
            return None
        return members

    def problem(self, name: str) -> str:
        """Why an alias cannot work. Empty if it can."""
        if (prefix := name.partition("/")[0]) in self._host.routes:
            return f"it is never used, because {name} already means the route {prefix}."
        if name in self.members[name]:
            return f"it forms a loop: {name} -> {name}. Write the model as ROUTE/{name}."
        try:
            for member in self.members[name]:
                self._host.expand(member)
        except RouteError as error:
            return error.message
        return ""


def _fixed_length(pattern: str) -> int:
    return len(pattern) - pattern.count("*")


def _pattern(name: str) -> re.Pattern[str]:
    """`*` stands for any text without a slash, so that a pattern never takes a `ROUTE/MODEL` by accident."""
    first, *middle, last = map(re.escape, name.split("*"))
    # Atomic groups, as in `fnmatch`: a client's long name must not make the match backtrack.
    return re.compile(f"{first}{''.join(f'(?>[^/]*?{it})' for it in middle)}[^/]*{last}", re.IGNORECASE)
