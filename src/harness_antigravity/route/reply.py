"""Answers one request: continues or starts a conversation, streams its prose, and checks its calls."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from harness import (
    BlockWriter,
    Chunk,
    ErrorCode,
    Finish,
    Message,
    Note,
    Request,
    RouteError,
    Text,
    ToolCall,
    Usage,
)
from harness_antigravity.agy.call import Call, Outcome
from harness_antigravity.agy.diagnosis import MALFORMED_CALL, OUTPUT_LIMIT
from harness_antigravity.agy.engine import Agy
from harness_antigravity.agy.launch import Launch
from harness_antigravity.route.attachments import Attachments
from harness_antigravity.route.continuation import History
from harness_antigravity.route.frame import body
from harness_antigravity.route.keeper import Keeper
from harness_antigravity.route.marks import Marks
from harness_antigravity.route.prompts import FramedPrompt, Prompts
from harness_antigravity.route.tool_calls import BadReply, checked_calls, checked_json
from harness_antigravity.route.turn import Turn

_RETRY_FIX = "Try again, or use another model."
#: Stands between text that has been streamed and the attempt that replaces it.
_RESTART = "\n\n[agy met an error here, and began its answer again.]\n\n"
_REFUSAL_FIX = (
    "Set `textOnly: true` to get answers without agy's tools, or `skipPermissions: true` to approve them "
    "all. They then act on your machine, outside any sandbox of ours."
)


class Shared(NamedTuple):
    """What all the replies of one route use."""

    agy: Agy
    keeper: Keeper
    marks: Marks


class Reply:
    """The answer to one request. It takes one turn of agy's, and a second where the first needs a repair."""

    def __init__(
        self, shared: Shared, request: Request, attachments: Attachments, launch: Launch, deadline: float
    ) -> None:
        self._agy = shared.agy
        self._keeper = shared.keeper
        self._request = request
        self._attachments = attachments
        self._launch = launch
        self._deadline = deadline
        self._history = History(request, shared.agy.settings["provider"])
        self._prompts = Prompts(request, launch, attachments, shared.marks)
        self._writer = BlockWriter()
        self._said: list[str] = []
        self._usage = Usage()
        #: The turn in progress, until it is the keeper's.
        self._turn: Turn | None = None
        self._model = ""
        self._kind: Literal["stop", "tool-calls", "max-tokens"] = "stop"
        self._notes: list[Note] = []
        #: Why the history is sent again. Empty where it is not.
        self._replay_reason = ""
        #: How the request's own prompt reached the model.
        self._how: Note | None = None

    @property
    def is_replay(self) -> bool:
        """Whether a history had to be sent again."""
        return bool(self._replay_reason)

    async def chunks(self) -> AsyncGenerator[Chunk, None]:
        """Everything up to the `Finish`, which carries any failure."""
        try:
            prompt = await self._first_prompt()
            with self._attachments.copied_to(self._prompts.folder):
                async with aclosing(self._answer(prompt)) as chunks:
                    async for chunk in chunks:
                        yield chunk
            finish = Finish(self._kind, model=self._model)
        except RouteError as error:
            # With its traceback, the error would hold this frame and the request.
            finish = Finish.failed(error.with_traceback(None), self._model)
        finally:
            await self._abandon()
        for chunk in self._writer.close():
            yield chunk
        yield self._usage
        yield replace(finish, notes=(self._how or unsent(self._request), *self._notes))

    async def _first_prompt(self) -> FramedPrompt:
        history = self._history
        if history.new_from == len(self._request.messages):
            self._replay_reason = "the history ends with an answer"
        elif history.new_from:
            found = await self._keeper.take(history, self._launch)
            if isinstance(found, str):
                self._replay_reason = found
            elif prompt := self._prompts.following(found, history):
                return prompt
            else:
                self._replay_reason = "a message holds the conversation's mark"
                self._agy.drop(found.conversation.id)
        return self._prompts.whole()

    async def _answer(self, prompt: FramedPrompt) -> AsyncGenerator[Chunk, None]:
        """The prose and the calls of the first good turn. Raises `RouteError`."""
        fault: BadReply | None = None
        while True:
            turn = self._start(prompt, is_repair=bool(fault))
            async with aclosing(self._prose(turn)) as chunks:
                async for chunk in chunks:
                    yield chunk
            self._count(turn, prompt)
            if turn.outcome and turn.outcome.lost:
                self._replay_reason = "agy no longer has the conversation as it was"
                prompt = await self._repair(fault, prompt, turn) if fault else self._prompts.whole()
                continue
            try:
                ending = self._accept(turn, prompt)
                break
            except BadReply as problem:
                if fault:
                    message = f"the model's reply was unusable twice: {problem}\n{_RETRY_FIX}"
                    raise RouteError(ErrorCode.UNKNOWN, message) from None
                fault = problem.with_traceback(None)
            prompt = await self._repair(fault, prompt, turn)
        for chunk in ending:
            yield chunk

    def _start(self, prompt: FramedPrompt, *, is_repair: bool) -> Turn:
        request = self._request
        left_ms = (self._deadline - asyncio.get_running_loop().time()) * 1000
        keep = not request.one_off
        call = Call(self._launch, prompt.text, left_ms, prompt.resume, keep=keep, refusal_fix=_REFUSAL_FIX)
        parser = None
        if prompt.mark:
            # Its patterns are slow to compile, and a plain question needs none.
            from harness_antigravity.route.parser import ReplyParser

            tools = [tool.name for tool in request.tools]
            quotable = "\n".join(map(body, request.messages[self._history.new_from :])) if tools else ""
            parser = partial(ReplyParser, prompt.mark, tools, quotable, examples=is_repair)
        self._turn = Turn(self._agy, call, parser)
        return self._turn

    async def _prose(self, turn: Turn) -> AsyncGenerator[Chunk, None]:
        """A turn's prose: as it comes for a client that shows it, else whole. None under a schema."""
        is_wanted, before = self._request.schema is None, len(self._said)
        async with aclosing(turn.prose()) as pieces:
            async for piece in pieces:
                for chunk in self._say(piece) if is_wanted and self._request.streamed else ():
                    yield chunk
        for chunk in self._say(self._rest(turn, "".join(self._said[before:]))) if is_wanted else ():
            yield chunk

    def _rest(self, turn: Turn, shown: str) -> str:
        """What a client lacks of a turn's prose. It cannot be made to forget an attempt that agy gave up."""
        if turn.text.startswith(shown):
            return turn.text[len(shown) :]
        self._notes.append(Note("restarted", "agy replaced text that had been streamed"))
        return _RESTART + turn.retried_text if turn.retried_text.strip() else ""

    def _say(self, text: str) -> list[Chunk]:
        self._said.append(text)
        return self._writer.text(text)

    def _count(self, turn: Turn, prompt: FramedPrompt) -> None:
        """Add a turn to the usage and the notes."""
        self._usage += turn.usage
        if not turn.outcome:
            self._notes.append(Note("estimated", "the usage, because the turn was not awaited to its end"))
        if not (start := turn.outcome or turn.started) or (turn.outcome and turn.outcome.lost):
            return
        self._model = start.model
        if self._how:
            return
        if prompt.resume:
            self._how = Note("continued", "" if start.warm else "resumed in a new process")
        elif not start.warm:
            self._how = Note("cold", "; ".join(filter(None, (start.cold_reason, self._replay_reason))))
        else:
            self._how = Note("replayed" if self._replay_reason else "new", self._replay_reason)

    def _accept(self, turn: Turn, prompt: FramedPrompt) -> list[Chunk]:
        """Check a turn, save its thread, and return what had to wait for that. Raises `BadReply`."""
        request = self._request
        if turn.outcome and turn.outcome.error:
            is_prose = "".join(self._said).strip() and not (turn.calls or turn.is_botched)
            if is_prose and OUTPUT_LIMIT.search(turn.outcome.error.message):
                self._kind = "max-tokens"
                return []
            self._judge_failure(turn.outcome, turn.outcome.error, has_calls=bool(turn.calls))
        if turn.is_botched:
            raise BadReply("a call was not in this conversation's call tags. Put an example in a code fence.")
        calls = checked_calls(turn.calls, request)
        chunks = [] if calls else self._say(self._final_text(turn))
        for call in calls:
            chunks += self._writer.tool_call(call)
        self._kind = "tool-calls" if calls else "stop"
        if not request.one_off:
            self._keep(turn, prompt, calls)
        return chunks

    def _judge_failure(self, outcome: Outcome, error: RouteError, *, has_calls: bool) -> None:
        """Raise `BadReply` for a failure that the model can mend, and the error itself for any other."""
        if not outcome.delivered:
            raise error
        if any(tool.name == outcome.refused_tool for tool in self._request.tools):
            raise BadReply(f"it called {outcome.refused_tool} as a native function.")
        if not MALFORMED_CALL.search(error.message):
            raise error
        # Gemini may add an empty native call to calls that are complete.
        if not has_calls:
            way = "" if self._request.tools else " Answer in text."
            raise BadReply(f"it held a malformed native function call.{way}")

    def _final_text(self, turn: Turn) -> str:
        """The text of a reply without calls that has not been streamed."""
        if self._launch.schema and turn.outcome:
            return turn.outcome.text
        if self._request.schema is not None:
            return checked_json(turn.last_text, self._request.schema)
        if not "".join(self._said).strip():
            raise RouteError(ErrorCode.EMPTY_RESPONSE, "the model's reply held no text. Try again.")
        return ""

    def _keep(self, turn: Turn, prompt: FramedPrompt, calls: list[ToolCall]) -> None:
        answer = Message("assistant", (Text("".join(self._said)), *calls))
        key, details = self._history.after(answer, self._launch)
        details |= {"mark": prompt.mark, "folder": str(self._prompts.folder) if self._attachments else ""}
        self._keeper.keep(turn, self._history.opening, key, details)
        self._turn = None

    async def _repair(self, fault: BadReply, prompt: FramedPrompt, turn: Turn) -> FramedPrompt:
        """The prompt of the second try."""
        self._notes.append(Note("repaired", fault.problem))
        outcome, request = turn.outcome, self._request
        if self._prompts.states_schema and not request.tools:
            # The schema was in the prompt only to save a start of agy, which can also enforce it.
            await self._abandon()
            self._launch = replace(self._launch, schema=json.dumps(request.schema))
            self._prompts.states_schema = False
            return self._prompts.whole()
        # A native tool that we stopped, and agy did not refuse, may have left its result behind.
        was_stopped = outcome and outcome.refused_tool and not outcome.denied
        resume = outcome.conversation if outcome and turn.is_clean and not was_stopped else None
        if not resume:
            await self._abandon()
        return self._prompts.repair(fault, prompt.mark, resume, "".join(self._said))

    async def _abandon(self) -> None:
        """End the turn in progress and its process, because nothing will go on from it."""
        turn, self._turn = self._turn, None
        if turn:
            await turn.stop()
            if conversation := (turn.outcome and turn.outcome.conversation) or turn.call.resume:
                self._agy.drop(conversation.id)


def unsent(request: Request) -> Note:
    """The note of a call that failed before it got a process."""
    is_new = all(message.role != "assistant" for message in request.messages)
    return Note("new" if is_new else "replayed", "nothing was sent")
