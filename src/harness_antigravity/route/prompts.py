"""Decides what a request sends to agy: its new messages, its whole history, or a request for a repair."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harness import Message, Request, Text
from harness_antigravity.agy.call import Conversation
from harness_antigravity.agy.launch import Launch
from harness_antigravity.conversations.threads import Thread
from harness_antigravity.route.attachments import Attachments
from harness_antigravity.route.continuation import History
from harness_antigravity.route.frame import Frame, attachments_in, bare_text, holds_mark
from harness_antigravity.route.marks import Marks
from harness_antigravity.route.tool_calls import BadReply


class FramedPrompt(NamedTuple):
    """The text of one call of agy, and where it goes."""

    text: str
    #: Empty while no message of the conversation has needed a frame.
    mark: str = ""
    #: None for a new conversation.
    resume: Conversation | None = None


class Prompts:
    """Writes the prompts of one request."""

    def __init__(self, request: Request, launch: Launch, attachments: Attachments, marks: Marks) -> None:
        self._request = request
        self._attachments = attachments
        self._marks = marks
        #: Whether the schema goes in the prompt, because agy is not started with it.
        self.states_schema = request.schema is not None and not launch.schema
        #: Where the attachments go. Only this conversation is told its name.
        self.folder = Path(launch.attachments, os.urandom(16).hex())

    def whole(self) -> FramedPrompt:
        """The request, for a new conversation."""
        if not self._needs_frame() and (text := bare_text(self._request.messages)):
            return FramedPrompt(text)
        return self._replay(self._request.messages)

    def following(self, thread: Thread, history: History) -> FramedPrompt | None:
        """What a thread has yet to be told. None where its mark has got out, or comes back in."""
        request, start, mark = self._request, history.new_from, thread.details["mark"]
        if not mark and not self._needs_frame() and (text := bare_text(request.messages[start:])):
            return FramedPrompt(text, resume=thread.conversation)
        # The other tools were searched when they were offered.
        added = history.added_tools(thread.details)
        if mark and holds_mark(replace(request, tools=tuple(added)), mark, history.answer_from):
            return None
        frame = self._frame(mark or self._marks.choose(request))
        sections = [] if mark else frame.opening(request.system)
        if any(attachments_in(request.messages[:start])):
            earlier = Path(thread.details["folder"])
            if earlier.parent == self.folder.parent:
                self.folder = earlier
            else:
                sections.append(frame.moved(self.folder.as_posix()))
        sections += frame.tools(added)
        sections += frame.corrections(history.rewritten_calls(thread.details), late=thread.details["late"])
        sections += frame.transcript(request.messages, start)
        sections += frame.rules(request, state_schema=self.states_schema)
        return FramedPrompt("\n".join(sections), frame.mark, thread.conversation)

    def repair(self, fault: BadReply, mark: str, resume: Conversation | None, said: str) -> FramedPrompt:
        """The request for a corrected reply. With no conversation to `resume`, it follows a replay."""
        if resume:
            prompt = FramedPrompt("", mark, resume)
        else:
            prose = [Message("assistant", (Text(said),))] if said.strip() else []
            prompt = self._replay((*self._request.messages, *prose))
        has_tools = bool(self._request.tools) and self._request.tool_choice.mode != "none"
        sections = self._frame(prompt.mark).repair(fault.problem, fault.detail, has_tools=has_tools)
        return prompt._replace(text="\n".join(filter(None, (prompt.text, *sections))))

    def _replay(self, messages: tuple[Message, ...]) -> FramedPrompt:
        request = replace(self._request, messages=messages)
        frame = self._frame(self._marks.choose(request))
        sections = [*frame.opening(request.system), *frame.tools(request.tools), *frame.transcript(messages)]
        return FramedPrompt(
            "\n".join(sections + frame.rules(request, state_schema=self.states_schema)), frame.mark
        )

    def _needs_frame(self) -> bool:
        return bool(self._request.system or self._request.tools or self.states_schema)

    def _frame(self, mark: str) -> Frame:
        return Frame(mark, lambda attachment: self._attachments.path(self.folder, attachment))
