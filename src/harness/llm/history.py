"""What the fronts share in reading a client's history."""

from collections.abc import Sequence

from harness.llm.request import Message


def split_system(messages: Sequence[Message]) -> tuple[str, tuple[Message, ...]]:
    """The system prompt that a history opens with, and the rest.

    A history of system messages alone stays as it is, so that the model has something to answer.
    """
    start = next((index for index, message in enumerate(messages) if message.role != "system"), 0)
    return "\n\n".join(message.text for message in messages[:start]), tuple(messages[start:])
