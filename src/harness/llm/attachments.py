"""What becomes of an attachment that a model cannot read."""

import json
from collections.abc import Callable
from dataclasses import replace

from harness.llm.errors import ErrorCode, RouteError
from harness.llm.request import Attachment, Block, Message, Request, Text


def readable_by(request: Request, obstacle: Callable[[Attachment], str]) -> Request:
    """The request without the attachments that the model cannot read.

    `obstacle` gives the reason for each of those, as in "gpt-oss reads no images", and "" for the others.
    One that the user has just attached raises `INVALID_REQUEST`. In a tool's result or an earlier turn
    the model is told of it instead, because the user could not take it out of the history.
    """
    roles = [message.role for message in request.messages]
    new_from = len(roles) - roles[::-1].index("assistant") if "assistant" in roles else 0

    def readable(block: Block, refuse: bool) -> Block:
        if not isinstance(block, Attachment) or not (reason := obstacle(block)):
            return block
        name = f" {json.dumps(block.name, ensure_ascii=False)}" if block.name else ""
        if refuse:
            raise RouteError(ErrorCode.INVALID_REQUEST, f"the {block.kind}{name} cannot be sent: {reason}.")
        return Text(f"\n[The {block.kind}{name} that was here cannot be shown to you: {reason}.]\n")

    def fitted(index: int, message: Message) -> Message:
        if not any(isinstance(block, Attachment) for block in message.content):
            return message
        refuse = message.role == "user" and index >= new_from and "tool" not in roles[new_from:]
        return replace(message, content=tuple(readable(block, refuse) for block in message.content))

    return replace(request, messages=tuple(fitted(*each) for each in enumerate(request.messages)))
