"""One call on one process: every part of its prompt, the checks on the stream, and the outcome."""

import asyncio
import json
import os
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from harness import ErrorCode, RouteError, Usage, check_schema
from harness_antigravity.agy import limits, loading
from harness_antigravity.agy.call import Call, Conversation, Outcome, Retried, ToolStep
from harness_antigravity.agy.decoder import Checkpoint, Ending, Init, TurnEnd, file_of
from harness_antigravity.agy.diagnosis import behind_timeout, turn_failure
from harness_antigravity.agy.launch import Containment, is_within
from harness_antigravity.agy.pool import Lease
from harness_antigravity.agy.secrets import masked
from harness_antigravity.agy.settings import Settings
from harness_antigravity.agy.structured import checked_answer
from harness_antigravity.agy.workspace import check_folders

#: The cause of a failure can follow its result, on stderr and in the exit code.
_LAST_WORDS_SECONDS = 0.5
#: A tool-less agent still has these, and neither reaches outside the conversation.
_HARMLESS_TOOLS = ("finish", "manage_task")
#: It has these too. They are known to turn the model away, so only one that succeeds is a breach.
_RESOURCE_TOOLS = ("list_resources", "read_resource")
_READING_TOOLS = ("read_file", "view_file")
#: Tool names drift between releases, so read-only goes by what a name says.
_CHANGING_TOOL = re.compile(r"write|replace|edit|delete|command|mcp|browser|subagent")
#: A checkpoint in a conversation smaller than this is not agy making room.
_COMPACTION_FLOOR = 30_000
#: The most that the instructions and tools of agy's default agent have been seen to take.
_DEFAULT_AGENT_TOKENS = 30_000
#: agy wraps each message in tags and adds the time: 125 bytes.
_WRAPPER_TOKENS = 42
#: The tokens by which agy's instructions and the wrappers of parts may exceed the limit, out of its reserve.
_PARTS_ALLOWANCE = 3_000


def check_call(call: Call, settings: Settings) -> None:
    """Raise `RouteError` for whatever can be refused before a process starts."""
    launch = call.launch
    if call.resume and call.resume.tokens:
        held = call.resume.tokens
    else:
        held = _DEFAULT_AGENT_TOKENS if launch.runs_commands or launch.default_agent else 0
    limits.check_room(launch.model, settings, held, call.prompt)
    check_folders(launch)
    if launch.schema:
        check_schema(json.loads(launch.schema))


class Exchange:
    """One call's turns on one process: `start`, then `talk`, then `outcome`."""

    def __init__(self, call: Call, lease: Lease) -> None:
        self._call = call
        self._lease = lease
        self._session = lease.session
        #: The conversation's size, by whichever of agy's two counts is larger.
        self._tokens = call.resume.tokens if call.resume else 0
        self._usage = Usage()
        self._turns = 0
        self._delivered = False
        self._refused_tool = ""
        self._end = TurnEnd(Ending.CUT_OFF, "", Usage())
        self._error: RouteError | None = None
        self._lost = False
        #: The process had died before it took the call, so another can have it.
        self.missed = False

    async def start(self) -> str:
        """Wait for agy. Returns the conversation's id, or nothing when the call has already failed."""
        if failed := await self._session.ready():
            self._count(failed)
            self.missed = self._lease.reused and not failed.error and not self._session.failure
            self._error = await self._failure()
            return ""
        assert self._session.init
        conversation, resume = self._session.init.conversation_id, self._call.resume
        self._lease.slot.conversation = conversation
        if resume and resume.id != conversation:
            # agy starts a new conversation for an id that it does not know, and only warns.
            self._lost = True
            message = f"agy no longer has the conversation {resume.id}.\nStart a new one."
            self._error = RouteError(ErrorCode.INVALID_REQUEST, message)
            return ""
        return conversation

    async def talk(self) -> AsyncGenerator[str | Retried | ToolStep, None]:
        """Send the prompt, in parts if it is long. Only the last part's reply is the answer."""
        try:
            prompt = await self._briefed_prompt()
            messages = loading.messages(prompt, structured=bool(self._call.launch.schema))
            # agy may only now have named its default model.
            self._check_room(self._tokens, prompt)
            for number, message in enumerate(messages, 1):
                self._delivered = number == len(messages)
                async with aclosing(self._turn(message, in_parts=len(messages) > 1)) as events:
                    async for event in events:
                        yield event
                # An acknowledgement need not have words.
                good = (Ending.ANSWERED,) if self._delivered else (Ending.ANSWERED, Ending.EMPTY)
                if self._end.ending not in good or "print timeout after" in self._session.process.stderr:
                    self._error = await self._failure()
                    return
                if not self._delivered:
                    # The service may count the parts so far as more tokens than their bytes suggest.
                    self._check_room(self._end.tokens - _PARTS_ALLOWANCE, "".join(messages[number:]))
        except RouteError as error:
            self._error = error
            end = self._session.take_end()
            # What follows a forbidden read could quote it.
            self._count(end._replace(text="") if self._refused_tool else end)

    def outcome(self) -> Outcome:
        """How the call ended, with its answer checked against its schema."""
        session, call, end = self._session, self._call, self._end
        conversation = None
        if session.init and not self._lost:
            turn = call.resume.turn if call.resume else 0
            conversation = Conversation(session.init.conversation_id, turn + 1, self._tokens)
        outcome = Outcome(
            text=end.text,
            error=self._error,
            conversation=conversation,
            usage=self._usage,
            model=self._model,
            warm=self._lease.warm,
            model_calls=self._turns,
            delivered=self._delivered,
            denied=end.denied,
            refused_tool=self._refused_tool or (end.tool if end.denied else ""),
            lost=self._lost,
            stderr=masked(session.process.stderr),
            exit_code=session.process.exit_code,
        )
        if self._error or not call.launch.schema:
            return outcome
        try:
            value = checked_answer(call.launch.schema, end.structured)
        except RouteError as error:
            return replace(outcome, error=error)
        return replace(outcome, text=json.dumps(value, ensure_ascii=False), structured=value)

    @property
    def _model(self) -> str:
        return (self._session.init and self._session.init.model) or self._call.launch.model

    async def _briefed_prompt(self) -> str:
        """The prompt, with the workspace and its files if this process has yet to be told them."""
        call, session = self._call, self._session
        if session.briefed or not call.launch.has_workspace:
            return call.prompt
        from harness_antigravity.agy.briefing import briefing

        session.briefed = True
        resumed = bool(call.resume or call.latest)
        process = session.process
        listing = asyncio.create_task(asyncio.to_thread(briefing, call.launch, process.pages_folder, resumed))
        # A slow disk must not hold the call past its deadline, and then nobody asks how the listing ended.
        listing.add_done_callback(lambda _: listing.cancelled() or listing.exception())
        endings: list[asyncio.Future[Any]] = [listing, process.over]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        if session.ended:
            return call.prompt
        text = listing.result()
        is_command = call.launch.slash_commands and call.prompt.lstrip().startswith("/")
        return f"{call.prompt}\n\n{text}" if is_command else f"{text}\n\n{call.prompt}"

    async def _turn(self, message: str, *, in_parts: bool) -> AsyncGenerator[str | Retried | ToolStep, None]:
        session = self._session
        speaking = self._delivered and not self._call.launch.schema
        session.send(message)
        self._turns += 1
        self._tokens += limits.tokens_in(message) + _WRAPPER_TOKENS
        while (event := await session.next()) and not isinstance(event, TurnEnd):
            if isinstance(event, ToolStep):
                self._check_tool(event)
                yield event
            elif isinstance(event, Checkpoint):
                self._check_memory(loaded_in_parts=in_parts)
            elif speaking and not isinstance(event, Init):
                yield event
        if event is None and self._turns == 1:
            self.missed = self._lease.reused and not session.heard and not session.failure
        self._count(event if isinstance(event, TurnEnd) else session.take_end())

    def _check_room(self, tokens_held: int, unsent: str) -> None:
        limits.check_room(self._model, self._session.settings, tokens_held, unsent)

    def _count(self, end: TurnEnd) -> None:
        self._end = end if self._delivered else end._replace(text="")
        self._usage += end.usage
        self._tokens = max(end.tokens, self._tokens + limits.tokens_in(end.text))

    async def _failure(self) -> RouteError:
        session, process = self._session, self._session.process
        if session.failure and self._end.ending is Ending.CUT_OFF:
            timed_out = session.failure.code is ErrorCode.TIMEOUT
            return (behind_timeout(self._end, process.read_log()) if timed_out else None) or session.failure
        if not session.ended:
            process.close_input()
            await asyncio.wait([process.over], timeout=_LAST_WORDS_SECONDS)
        return turn_failure(
            self._end, process.stderr, process.read_log(), process.exit_code, self._call.refusal_fix
        )

    def _check_tool(self, step: ToolStep) -> None:
        """Stop a tool that the launch rules out, should the agent's tools and the deny rules let it by."""
        containment = self._call.launch.containment
        if containment != Containment.TEXT_ONLY:
            changed = step.state == "DONE" and _CHANGING_TOOL.search(step.name)
            breach = containment == Containment.READ_ONLY and bool(changed)
        elif step.name in _READING_TOOLS and self._call.launch.attachments:
            breach = not self._reads_attachment(step)
        elif step.name in _RESOURCE_TOOLS:
            breach = step.state == "DONE"
        else:
            breach = step.name not in _HARMLESS_TOOLS
        if breach:
            self._refused_tool = step.name
            raise RouteError(
                ErrorCode.TOOL_DENIED,
                f"agy reached for its tool {step.name} in a {containment} run, and was stopped.\n"
                "`harness doctor --live` tests the agent. To let agy use its tools on the route, set "
                "`textOnly: false`; `skipPermissions: true` then also approves them.",
            )

    def _reads_attachment(self, step: ToolStep) -> bool:
        if not (path := file_of(step)):
            # A step can be announced before its arguments are known.
            return step.state != "DONE"
        if not isinstance(path, str) or "\0" in path or not os.path.isabs(path := os.path.expanduser(path)):
            return False
        # A folder's listing would name the attachments of other conversations.
        is_ours = is_within(os.path.realpath(path), os.path.realpath(self._call.launch.attachments))
        return is_ours and not os.path.isdir(path)

    def _check_memory(self, *, loaded_in_parts: bool) -> None:
        """Fail if agy summarised a prompt or a client's history. An agent may compact its own findings."""
        must_stay_whole = loaded_in_parts or self._call.launch.containment == Containment.TEXT_ONLY
        if not must_stay_whole:
            self._tokens = 0  # until agy reports the summary's size
        elif self._tokens > _COMPACTION_FLOOR:
            raise RouteError(
                ErrorCode.CONTEXT_WINDOW_EXCEEDED,
                f"agy replaced the start of this conversation with a summary, at about {self._tokens:,} "
                "tokens, so the model no longer has all of it.\nShorten or compact the conversation.",
            )
