"""The problems of a config, and their wording."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from harness.config.values import KeyPath, Place
from harness.errors import HarnessError
from harness.masking import mask_urls

#: A command that is about something else shows this many warnings of one kind.
WARNINGS_PER_KIND = 10
#: Looking for near names costs names times candidates, so one report compares at most this many pairs.
_COMPARISONS = 200_000


class Severity(Enum):
    """How much a problem stops."""

    #: Nothing runs.
    ERROR = "error"
    #: The rest runs, but a patch or a row does nothing, so a check fails.
    NO_EFFECT = "no effect"
    WARNING = "warning"


class Problem(NamedTuple):
    """One thing that is wrong with a config: what, where, and the fix."""

    severity: Severity
    #: A stable word for scripts, such as `duplicate-id`.
    code: str
    message: str
    place: Place | None = None
    fix: str = ""
    #: Further places, each with the words that lead up to it.
    related: tuple[tuple[str, Place], ...] = ()
    #: A name that matched nothing, and the names that it may have meant.
    typo: tuple[str, Collection[str]] | None = None
    #: For a problem with a setting: the row's id, then the path within its `config`.
    subject: KeyPath = ()
    #: Whether it keeps its row from starting.
    blocks: bool = False
    #: Whether `repair.py` can mend it.
    repairable: bool = False

    def __str__(self) -> str:
        lines = [self.message, *(f"  {words} {place}" for words, place in self.related)]
        if self.place and self.place not in [place for _, place in self.related]:
            lines[0] = f"{self.place}: {self.message}"
        return mask_urls("\n".join([*lines, self.fix] if self.fix else lines))


class ConfigError(HarnessError):
    """Every error that one run found."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = problems
        super().__init__("\nerror: ".join(map(str, with_guesses(problems))))


def fold(name: str) -> str:
    """What is left of a name without its case and separators."""
    return name[:100].casefold().replace("_", "").replace("-", "")


def nearest(word: str, names: Iterable[str], closeness: float = 0.6) -> str | None:
    """The name that `word` most likely means."""
    from difflib import get_close_matches

    by_fold = {fold(name): name for name in names if name != word}
    matches = get_close_matches(fold(word), by_fold, n=1, cutoff=closeness)
    return by_fold[matches[0]] if matches else None


def did_you_mean(word: str, names: Iterable[str]) -> str:
    """A sentence with a trailing space, or nothing."""
    return f"Did you mean `{name}`? " if (name := nearest(word, names)) else ""


def with_guesses(problems: Iterable[Problem]) -> Iterator[Problem]:
    """The problems, each typo's likely meaning now leading its fix."""
    budget = _COMPARISONS
    for problem in problems:
        if problem.typo and budget > 0:
            budget -= max(len(problem.typo[1]), 100)
            problem = problem._replace(fix=(did_you_mean(*problem.typo) + problem.fix).strip(), typo=None)
        yield problem


def brief(warnings: Sequence[Problem], check_command: str) -> list[str]:
    """Warnings ready to print. Kinds are capped apart, so that a flood of one hides no other."""
    counts: Counter[str] = Counter()
    shown = []
    for warning in warnings:
        counts[warning.code] += 1
        if counts[warning.code] <= WARNINGS_PER_KIND:
            shown.append(warning)
    texts = [str(warning).replace("\n", "\n  ") for warning in with_guesses(shown)]
    if hidden := len(warnings) - len(shown):
        texts.append(f"and {hidden} more like these. `{check_command}` lists them all.")
    return texts
