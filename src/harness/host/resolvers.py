"""What a model's name stands for. The host itself knows only `ROUTE/MODEL`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.llm.errors import ErrorCode, RouteError


@dataclass(frozen=True, slots=True)
class Resolver:
    """Gives a meaning to names such as an alias, a bare model id or the empty name."""

    #: The names that a name stands for, best first, or nothing for a name that it does not know. They are
    #: resolved in their turn. It never waits, and may raise `RouteError`.
    resolve: Callable[[str], Sequence[str] | None]
    #: Names of its own, to list beside the routes' models.
    names: Sequence[str] = ()


def expand(name: str, resolvers: Sequence[Resolver]) -> list[str]:
    """Replace `name` by what the first resolver that knows it says, until none changes any name."""
    done: dict[str, list[str]] = {}

    def visit(name: str, path: tuple[str, ...]) -> list[str]:
        if name in path:
            loop = " -> ".join(each or "(the default)" for each in (*path[path.index(name) :], name))
            raise RouteError(ErrorCode.UNKNOWN_MODEL, f"these model names form a loop: {loop}.")
        if name not in done:
            answers = (list(resolver.resolve(name) or ()) for resolver in resolvers)
            members = next((answer for answer in answers if answer and answer != [name]), [])
            found = (full for member in members for full in visit(member, (*path, name)))
            done[name] = list(dict.fromkeys(found)) or [name]
        return done[name]

    return visit(name, ())
