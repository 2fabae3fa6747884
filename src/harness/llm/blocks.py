"""Numbers, opens and closes blocks, so that no route has to."""

from harness.llm.chunks import BlockEnd, BlockStart, Chunk, ReasoningDelta, TextDelta, ToolCallDelta
from harness.llm.request import Reasoning, Text, ToolCall


class BlockWriter:
    """Turns pieces of reasoning and text, and whole tool calls, into well-formed chunks."""

    def __init__(self) -> None:
        self._index = 0
        self._open = ""
        self._pieces: list[str] = []
        self._data = ""

    def text(self, piece: str) -> list[Chunk]:
        if not piece:
            return []
        chunks = [] if self._open == "text" else [*self.close(), BlockStart(self._index, "text")]
        self._open = "text"
        self._pieces.append(piece)
        return [*chunks, TextDelta(self._index, piece)]

    def reasoning(self, piece: str, data: str = "") -> list[Chunk]:
        """Add to the reasoning block. The last `data` that is given becomes the block's."""
        if not piece and not data:
            return []
        chunks = [] if self._open == "reasoning" else [*self.close(), BlockStart(self._index, "reasoning")]
        self._open, self._data = "reasoning", data or self._data
        self._pieces.append(piece)
        return [*chunks, ReasoningDelta(self._index, piece)] if piece else chunks

    def tool_call(self, call: ToolCall) -> list[Chunk]:
        chunks = self.close()
        index = self._index
        self._index += 1
        delta = ToolCallDelta(index, call.id, call.name, call.arguments)
        return [*chunks, BlockStart(index, "tool-call"), delta, BlockEnd(index, call)]

    def close(self) -> list[Chunk]:
        """End the open block, if there is one."""
        if not self._open:
            return []
        text = "".join(self._pieces)
        end = BlockEnd(self._index, Text(text) if self._open == "text" else Reasoning(text, self._data))
        self._index += 1
        self._open, self._pieces, self._data = "", [], ""
        return [end]
