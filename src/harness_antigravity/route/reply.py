"""Answering one request: continue or start a conversation, stream its prose, and check its calls."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from harness import BlockWriter, Chunk, ErrorCode, Finish, Message, Request, RouteError, Text, ToolCall, Usage
from harness_antigravity.agy.call import Call, Conversation, Outcome
from harness_antigravity.agy.diagnosis import MALFORMED_CALL
from harness_antigravity.agy.engine import Agy
from harness_antigravity.agy.launch import Launch
from harness_antigravity.agy.loading import encoded, turns_needed
from harness_antigravity.route import frame
from harness_antigravity.route.continuation import History, Thread, Threads
from harness_antigravity.route.tool_calls import BadReply, ReplyParser, checked_calls, checked_json

log = logging.getLogger(__name__)

_REFUSAL_FIX = (
    "Set `textOnly: true` to get answers without agy's tools, or `skipPermissions: true` to approve them "
    "all. They then act on your machine, outside any sandbox of ours."
)


class Reply:
    def __init__(self, agy: Agy, threads: Threads, request: Request, launch: Launch, deadline: float) -> None:
        self._agy = agy
        self._threads = threads
        self._request = request
        self._launch = launch
        self._deadline = deadline
        #: With tools on offer, agy cannot enforce a schema: it would allow no reply that is a call.
        self._own_schema = request.schema if request.tools else None
        self._writer = BlockWriter()
        self._said: list[str] = []
        self._usage = Usage()
        self._mark = ""
        # What the latest turn gave.
        self._outcome = Outcome()
        self._held: list[str] = []
        self._call_texts: list[str] = []

    async def chunks(self) -> AsyncGenerator[Chunk, None]:
        """Everything up to the `Finish`, which carries any failure."""
        history = History(self._request, self._launch)
        prompt, resume = self._continuing(history) or self._starting()
        calls: list[ToolCall] = []
        repaired = False
        while True:
            async with aclosing(self._turn(prompt, resume)) as chunks:
                async for chunk in chunks:
                    yield chunk
            outcome, error = self._outcome, self._outcome.error
            if outcome.lost and not repaired:
                prompt, resume = self._starting()
                continue
            try:
                calls = self._checked(prompt)
            except BadReply as problem:
                if not repaired:
                    log.debug("asking the model to repair its reply")
                    repaired, prompt, resume = (
                        True,
                        frame.repair(str(problem), self._mark),
                        outcome.conversation,
                    )
                    continue
                message = f"the model's reply was unusable twice: {problem}\nTry again, or use another model."
                error = RouteError(ErrorCode.UNKNOWN, message)
            except RouteError as failure:
                error = failure.with_traceback(None)  # or it would hold this frame, and the request
            break
        if error and (abandoned := outcome.conversation or resume):
            self._agy.drop(abandoned.id)
        for chunk in self._ending(history, calls, error):
            yield chunk

    def _continuing(self, history: History) -> tuple[str, Conversation] | None:
        new = self._request.messages[history.new_from :]
        if not (history.new_from and new and (thread := self._threads.take(history.before))):
            return None
        if not thread.mark and frame.is_bare(new):
            return frame.body(new[0]), thread.conversation
        if thread.mark and frame.holds_mark(new, thread.mark):
            self._agy.drop(thread.conversation.id)
            return None
        self._mark = thread.mark or frame.new_mark()
        opening = "" if thread.mark else frame.opening(self._request, self._mark)
        return opening + frame.transcript(self._request, history.new_from, self._mark), thread.conversation

    def _starting(self) -> tuple[str, None]:
        request = self._request
        if not request.system and not request.tools and frame.is_bare(request.messages):
            return frame.body(request.messages[0]), None
        self._mark = frame.new_mark()
        return frame.opening(request, self._mark) + frame.transcript(request, 0, self._mark), None

    async def _turn(self, prompt: str, resume: Conversation | None) -> AsyncGenerator[Chunk, None]:
        left_ms = (self._deadline - asyncio.get_running_loop().time()) * 1000
        keep = not self._request.one_off
        call = Call(self._launch, prompt, left_ms, resume, keep=keep, refusal_fix=_REFUSAL_FIX)
        parser = ReplyParser(self._mark) if self._mark else None
        self._held = []
        async with aclosing(self._agy.run(call)) as events:
            async for event in events:
                if isinstance(event, str):
                    for chunk in self._prose(parser.feed(event) if parser else event):
                        yield chunk
                elif isinstance(event, Outcome):
                    self._outcome = event
        self._usage += replace(self._outcome.usage, model_calls=self._outcome.model_calls)
        rest, self._call_texts = parser.close() if parser else ("", [])
        for chunk in self._prose(rest):
            yield chunk

    def _prose(self, text: str) -> list[Chunk]:
        if self._own_schema is not None:
            self._held.append(text)
            return []
        self._said.append(text)
        return self._writer.text(text)

    def _checked(self, prompt: str) -> list[ToolCall]:
        """The latest turn's calls. Text that had to wait for a check is left in `_held`."""
        outcome = self._outcome
        if outcome.error:
            # A conversation that has missed a part of its prompt must not go on.
            is_whole = outcome.model_calls == turns_needed(encoded(prompt))
            if is_whole and MALFORMED_CALL.search(outcome.error.message):
                way = "Write a call as text, in the call tags." if self._request.tools else "Answer in text."
                raise BadReply(f"it held a malformed native function call. {way}")
            raise outcome.error
        calls = checked_calls(self._call_texts, self._request)
        if self._launch.schema:
            self._held = [outcome.text]
        elif self._own_schema is not None:
            self._held = [] if calls else [checked_json("".join(self._held), self._own_schema)]
        elif not calls and not "".join(self._said).strip():
            raise RouteError(ErrorCode.EMPTY_RESPONSE, "the model's reply held no text. Try again.")
        return calls

    def _ending(self, history: History, calls: list[ToolCall], error: RouteError | None) -> list[Chunk]:
        conversation, model = self._outcome.conversation, self._outcome.model
        if error:
            return [*self._writer.close(), self._usage, Finish.failed(error, model)]
        assert conversation
        answer = Message("assistant", (Text("".join(self._said + self._held)), *calls))
        if not self._request.one_off:
            self._threads.put(history.after(answer), Thread(conversation, self._mark))
        chunks = self._writer.text("".join(self._held)) + self._writer.close()
        for call in calls:
            chunks += self._writer.tool_call(call)
        usage = replace(self._usage, context_tokens=conversation.tokens)
        return [*chunks, usage, Finish("tool-calls" if calls else "stop", model=model)]
