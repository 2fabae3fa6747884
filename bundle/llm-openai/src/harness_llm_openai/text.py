"""Repairs of the text that models and servers write. No I/O."""

import re

_OPEN, _CLOSE = "<think>", "</think>"
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def whole_characters(text: str) -> str:
    """Join the halves of each surrogate pair, and replace a half that is alone: UTF-8 has none."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def bare_json(text: str) -> str:
    """An answer to a schema without the thinking before it, or the code fence around it."""
    text = text.strip()
    if not text.startswith(('"', "{", "[", "```")):
        text = text.split(_CLOSE, 1)[-1].strip()  # Some chat templates write the opening tag themselves.
    return fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text


class PairJoiner:
    """Holds back the first half of an emoji, which some servers cut between two events."""

    def __init__(self) -> None:
        self._half = ""

    def feed(self, piece: str) -> str:
        if piece.isascii() and not self._half:
            return piece
        text, self._half = self._half + piece, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half = text[:-1], text[-1]
        return whole_characters(text)


class ThinkSplitter:
    """Parts a `<think>` section that opens the content from the answer, however the pieces cut its tags."""

    def __init__(self) -> None:
        self._state = "start"
        self._held = ""
        self._thoughts: list[str] = []

    def feed(self, piece: str) -> tuple[str, str]:
        """The thinking and the answer that are certain, now that `piece` has come."""
        if self._state == "answer":
            return "", piece
        text, thought, self._held = self._held + piece, "", ""
        if self._state == "start":
            if text.lstrip().startswith(_OPEN):
                self._state, text = "thinking", text.lstrip().removeprefix(_OPEN)
            elif _OPEN.startswith(text.lstrip()):
                self._held, text = text, ""
            else:
                self._state = "answer"
        if self._state == "thinking":
            thought, closed, text = text.partition(_CLOSE)
            if closed:
                self._state = "gap"
            elif (start := thought.rfind("<")) >= 0 and _CLOSE.startswith(thought[start:]):
                thought, self._held = thought[:start], thought[start:]
            self._thoughts.append(thought)
        if self._state == "gap" and (text := text.lstrip("\r\n")):
            self._state = "answer"
        return thought, text

    def end(self, *, cut_short: bool) -> str:
        """The rest of the answer. In a whole answer, a tag that never closed was only text."""
        if self._state != "thinking":
            return self._held
        return "" if cut_short else "".join((_OPEN, *self._thoughts, self._held))
