"""What `ask` and `chat` share: their options, and a conversation that goes on and is saved."""

import argparse
import asyncio
import sys
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import (
    Answer,
    BlockEnd,
    Chunk,
    ErrorCode,
    Finish,
    Message,
    PluginContext,
    Reasoning,
    ReasoningDelta,
    Request,
    RouteError,
    Text,
    TextDelta,
    describe,
)
from harness.builtins.terminal.display import without_controls
from harness.builtins.terminal.saved import SavedConversation, SavedConversations


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of `ask` and `chat`. One that is left out keeps a saved conversation's value."""
    parser.add_argument("-m", "--model", metavar="[ROUTE/]MODEL", help="or an alias; see `harness models`")
    parser.add_argument("--effort", metavar="LEVEL", help="how hard to reason: low, medium, high")
    parser.add_argument("-s", "--system", metavar="TEXT", help="the system prompt")
    parser.add_argument("--temperature", type=_temperature, help="from 0 to 2, for a route that has one")
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "-c", "--continue", dest="resume", action="store_true", help="go on from the last conversation"
    )
    which.add_argument("--conversation", metavar="ID", help="go on from one of `harness conversations`")
    parser.add_argument("--no-save", action="store_true", help="save nothing of this conversation")


def tell(text: str) -> None:
    """Print something that is no result."""
    print(text, file=sys.stderr, flush=True)


class TerminalSession:
    """A conversation in progress. It sends each message, and keeps and saves what was said."""

    def __init__(self, context: PluginContext, args: argparse.Namespace) -> None:
        self._host = context.host
        self._saved = SavedConversations(context)
        self.saving: bool = context.config["saveConversations"] and not args.no_save
        #: The last answer, even of a call that failed or was stopped.
        self.answer: Answer | None = None
        self._answered_by = ""
        self.conversation = SavedConversation(Request(()))
        if args.resume:
            self.conversation = self._saved.load_last()
        elif args.conversation is not None:
            self.conversation = self._saved.load(args.conversation)
        self.pin_model()
        if args.model is not None:
            # The saved effort was chosen for the saved model.
            self.choose_model(args.model, self.request.effort if args.model == self.request.model else "")
        options = {key: getattr(args, key) for key in ("effort", "system", "temperature")}
        given = {key: value for key, value in options.items() if value is not None}
        self.change(caller=args.command, workspace=Path.cwd(), **given)

    @property
    def request(self) -> Request:
        """The settings, and the history so far."""
        return self.conversation.request

    def change(self, **settings: Any) -> None:
        self.conversation.request = replace(self.request, **settings)

    def choose_model(self, name: str, effort: str) -> None:
        """Go on with the model that the user names, wherever the history has been so far."""
        self.conversation.members = ()
        self.change(model=name, effort=effort)

    def pin_model(self) -> None:
        """Name the model in full if its name has come to mean another, which the history must not go to."""
        before = self.conversation.members
        if before and not set(self._members()[:1]) & set(before):
            self.change(model=before[0])

    def introduction(self) -> str:
        """Says which saved conversation this is, since another terminal may have had the last one."""
        return without_controls(f"Going on from {self.conversation.id}: {self.conversation.title}")

    def start_over(self) -> None:
        self.conversation = SavedConversation(replace(self.request, messages=()))

    async def send(self, messages: tuple[Message, ...], show: Callable[[Chunk], None]) -> Answer:
        """Get the answer to this history. The two become the conversation, unless no text came."""
        members = self._members()
        chunks: list[Chunk] = []
        try:
            async with aclosing(self._host.stream(replace(self.request, messages=messages))) as stream:
                async for chunk in stream:
                    chunks.append(chunk)
                    show(chunk)
        except (asyncio.CancelledError, OSError):  # The latter when the reader of the output has left.
            self._keep(messages, members, _interrupted(chunks))
            raise
        return self._keep(messages, members, chunks)

    def remarks(self, finish: Finish) -> list[str]:
        """What to tell the user after an answer: the notices, and who gave it where several might have."""
        remarks = [note.text for note in finish.notes if note.kind == "notice"]
        who = f"{finish.route}/{finish.model}".rstrip("/")
        if not finish.error and len(self.conversation.members) > 1 and who != self._answered_by:
            self._answered_by = who
            passed = "; ".join(note.text for note in finish.notes if note.kind == "fallback")
            remarks.append(f"Answered by {who} ({passed})." if passed else f"Answered by {who}.")
        return remarks

    def _keep(self, messages: tuple[Message, ...], members: tuple[str, ...], chunks: list[Chunk]) -> Answer:
        self.answer = answer = Answer.of(chunks)
        # What the user has read stays in the history, even of an answer that failed or was stopped.
        if answer.text:
            self.change(messages=(*messages, answer.message))
            self.conversation.members = members
            if self.saving:
                self._save()
        elif self.saving and not self.conversation.id:
            self._saved.mark_unanswered()
        self._saved.delete_expired()
        return answer

    def _save(self) -> None:
        before = self.conversation.id
        try:
            self._saved.save(self.conversation)
        except OSError as error:
            tell(f"warning: the conversation was not saved: {describe(error)}")
        if before not in ("", self.conversation.id):
            tell(f"{before} has gone on elsewhere, so this conversation is now {self.conversation.id}.")

    def _members(self) -> tuple[str, ...]:
        """Each `ROUTE/MODEL` that the model's name stands for now."""
        with suppress(RouteError):  # The call reports it.
            return tuple(self._host.expand(self.request.model))
        return ()


def _interrupted(chunks: list[Chunk]) -> list[Chunk]:
    """A stream that was cancelled, with the ending that the host would have given it."""
    ended = {chunk.index for chunk in chunks if isinstance(chunk, BlockEnd)}
    blocks: dict[tuple[int, type[Text | Reasoning]], list[str]] = {}
    for chunk in chunks:
        if isinstance(chunk, TextDelta | ReasoningDelta) and chunk.index not in ended:
            kind = Text if isinstance(chunk, TextDelta) else Reasoning
            blocks.setdefault((chunk.index, kind), []).append(chunk.text)
    ends = [BlockEnd(index, kind("".join(pieces))) for (index, kind), pieces in blocks.items()]
    return [*chunks, *ends, Finish.failed(RouteError(ErrorCode.ABORTED, "interrupted"))]


def _temperature(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 2:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 2, such as 0.7")
