"""The protocol between the host and a provider of models."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from datetime import datetime

from harness.llm.chunks import Chunk
from harness.llm.request import Request


@dataclass(frozen=True, slots=True)
class Model:
    """One model of a route, and what it can take."""

    id: str
    label: str
    context_window: int | None = None
    #: The values of `Request.effort` that the model takes.
    efforts: tuple[str, ...] = ()
    default_effort: str = ""
    #: Set where the route takes less than `context_window` in one conversation: the window that a
    #: client which compacts its history should plan with.
    compact_within: int | None = None
    #: What it reads, of `text`, `image` and `file` (a PDF). Empty where the route does not know.
    inputs: tuple[str, ...] = ()
    #: Models of one route with the same group share an allowance. Empty for one that shares none.
    quota_group: str = ""

    @property
    def window(self) -> int | None:
        """The tokens that a caller should plan with."""
        return self.compact_within or self.context_window


@dataclass(frozen=True, slots=True)
class Quota:
    """One allowance, such as a model family's five-hour limit."""

    group: str
    window: str
    #: From 0 to 1.
    remaining: float
    resets_at: datetime | None = None


class Route(ABC):
    """A provider of models. A subclass must give `stream` and `models`. Building one does no I/O."""

    #: What users type before the slash of `ROUTE/MODEL`.
    name: str
    #: What a model picker shows.
    label: str = ""
    #: The environment variables that hold its credentials, for a client that hides those from its children.
    secret_variables: tuple[str, ...] = ()
    #: True to get the `Reasoning` blocks of earlier answers. The host takes them out for any other route.
    reads_reasoning: bool = False

    @abstractmethod
    def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        """Answer one request. Calls may overlap.

        End with a `Finish`, or raise `RouteError` at any point: the host then closes the open
        block and sends the `Finish`. Being cancelled or closed early must stop the work.
        """

    @abstractmethod
    async def models(self, *, refresh: bool = False) -> Sequence[Model]:
        """The catalog, with the default model first. Raises `RouteError` when there is none to give."""

    def known_models(self) -> Sequence[Model]:
        """The part of the catalog that is known without waiting."""
        return ()

    def describe(self, model: str) -> Model:
        """What is known, without waiting, of any model, listed or not."""
        return next((known for known in self.known_models() if known.id == model), Model(model, model))

    async def quota(self) -> Sequence[Quota] | None:
        """What is left to spend, or None for a route that reports no such thing."""
        return None

    def account(self) -> str:
        """Text that changes when the sign-in does, found without waiting. It holds no secret and no name."""
        return ""

    async def usage_rule(self) -> str:
        """A rule of the provider's that the user must know before another agent drives this route."""
        return ""

    def prepare(self, request: Request) -> None:  # noqa: B027 - optional
        """A hint that a request with these settings is about to come. Never waits and never fails."""

    async def aclose(self) -> None:  # noqa: B027 - optional
        """Release everything. The host calls this once, after the last call has ended."""
