"""What the log keeps of a call. It holds no prompt, no answer, and no error's text, which may quote them."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

#: The kinds of note by which a route says how a call began.
STARTS = ("continued", "new", "replayed", "cold")
#: The outcomes of a call that was answered. Any other is `cancelled` or an error's code.
ANSWERED = ("stop", "tool-calls", "max-tokens")
CANCELLED = "cancelled"


class Record(NamedTuple):
    """One call. The fields are the columns of the table `calls`."""

    #: When it began, in seconds since 1970.
    time: float
    id: str
    profile: str
    caller: str
    #: The model's name as the caller gave it, such as an alias.
    requested: str
    route: str
    model: str
    outcome: str
    input_tokens: int
    cache_read_tokens: int
    output_tokens: int
    reasoning_tokens: int
    #: None for a call that gave no output.
    first_token_ms: int | None
    duration_ms: int
    #: One of `STARTS`, and the route's reason for it. Empty where the route does not say.
    start: str
    reason: str
    #: The other notes, such as the members of an alias that were passed over.
    notes: str


def camel_cased(fields: Mapping[str, object]) -> dict[str, object]:
    """The fields with their names as all of harness's JSON spells them."""
    return {_camel_case(name): value for name, value in fields.items()}


@cache
def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))
