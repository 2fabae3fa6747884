"""A whole stream, gathered."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.llm.chunks import BlockEnd, Chunk, Finish, Usage
from harness.llm.request import Message, Reasoning, ToolCall


@dataclass(frozen=True, slots=True)
class Answer:
    """A whole answer: the message, its tokens, and how it ended."""

    #: Append this to the history to go on with the conversation.
    message: Message
    usage: Usage
    finish: Finish

    @classmethod
    def of(cls, chunks: Iterable[Chunk]) -> "Answer":
        """Gather a stream that came through the host, and so has closed blocks and a `Finish`."""
        *body, finish = chunks
        if not isinstance(finish, Finish):
            raise ValueError("the stream has not finished")
        blocks = tuple(chunk.block for chunk in body if isinstance(chunk, BlockEnd))
        usage = sum((chunk for chunk in body if isinstance(chunk, Usage)), Usage())
        return cls(Message("assistant", blocks), usage, finish)

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def reasoning(self) -> str:
        return "".join(block.text for block in self.message.content if isinstance(block, Reasoning))

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return self.message.tool_calls
