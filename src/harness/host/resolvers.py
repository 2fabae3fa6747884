"""What a model's name stands for. The host itself knows only `ROUTE/MODEL`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from harness.errors import describe
from harness.llm.errors import ErrorCode, RouteError
from harness.llm.route import Route


@dataclass(frozen=True, slots=True)
class Resolver:
    """Gives a meaning to names such as an alias, a bare model id or the empty name."""

    #: The names that a name stands for, best first, or nothing for a name that it does not know. They are
    #: resolved in their turn. It never waits, and may raise `RouteError`.
    resolve: Callable[[str], Sequence[str] | None]
    #: Names of its own, to list beside the routes' models.
    names: Sequence[str] = ()
    #: Whether calls of a route's model would fail at once, so that `Host.prepare` starts nothing for it.
    holds_back: Callable[[Route, str], bool] | None = None
    #: True for one that has an answer for every name. It is asked after all others, whatever its row.
    last_resort: bool = False


def expand(name: str, resolvers: Sequence[tuple[str, Resolver]]) -> list[str]:
    """Replace `name` by what the first resolver that knows it says, until none changes any name.

    Each resolver comes with the id of its row.
    """
    done: dict[str, list[str]] = {}
    resolvers = sorted(resolvers, key=lambda each: each[1].last_resort)

    def visit(name: str, path: tuple[str, ...]) -> list[str]:
        if name in path:
            loop = " -> ".join(each or "(the default)" for each in (*path[path.index(name) :], name))
            raise RouteError(ErrorCode.UNKNOWN_MODEL, f"these model names form a loop: {loop}.")
        if name not in done:
            answers = (_answer(row_id, resolver, name) for row_id, resolver in resolvers)
            members = next((answer for answer in answers if answer and answer != [name]), [])
            found = (full for member in members for full in visit(member, (*path, name)))
            done[name] = list(dict.fromkeys(found)) or [name]
        return done[name]

    try:
        return visit(name, ())
    except RecursionError:
        message = f"the resolvers make one new name after another from {name!r}, and never reach a model."
        raise RouteError(ErrorCode.UNKNOWN_MODEL, message) from None


def is_names(value: object) -> bool:
    """Whether this is a sequence of strings, and not just one string."""
    return (
        isinstance(value, Collection)
        and not isinstance(value, str)
        and all(isinstance(each, str) for each in value)
    )


def _answer(row_id: str, resolver: Resolver, name: str) -> list[str]:
    try:
        answer = resolver.resolve(name) or ()
        if not is_names(answer):
            raise TypeError(f"it must return a list of names or None, not {answer!r}")
    except (RouteError, RecursionError):
        raise
    except (Exception, SystemExit) as error:
        message = f"the resolver of row {row_id} failed on {name!r}: {describe(error)}"
        raise RouteError(ErrorCode.UNKNOWN, message) from error
    return list(answer)
