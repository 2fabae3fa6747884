"""What the front ends share in reading a client's history."""

from collections.abc import Sequence

from harness.llm.request import Message, Text


def split_system(messages: Sequence[Message]) -> tuple[str, tuple[Message, ...]]:
    """The system prompt that a history opens with, and the rest. Each text block is a paragraph of it.

    A history of system messages alone stays as it is, so that the model has something to answer.
    """
    paragraphs: list[str] = []
    for index, message in enumerate(messages):
        texts = [block.text for block in message.content if isinstance(block, Text)]
        if message.role != "system" or len(texts) < len(message.content):
            return "\n\n".join(paragraphs), tuple(messages[index:])
        paragraphs += texts
    return "", tuple(messages)
