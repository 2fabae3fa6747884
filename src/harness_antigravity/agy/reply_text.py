"""The text of one turn, passed on as it comes except where agy's stream cannot be taken at its word. No I/O.

Three things are held back until their meaning is known: a character that was split between two deltas,
a filter's notice, which comes as if the model had said it, and the model's next attempt after an error.
"""

import re
from itertools import takewhile
from operator import eq

from harness_antigravity.agy.call import Retried

_SURROGATE = re.compile("[\ud800-\udfff]")
_NOTICES = (
    "This request was blocked by Gemini's filters.",
    "The prompt could not be submitted.",
    "Your previous response was blocked by content safety filters",
)
#: A notice is one short paragraph.
_LONGEST_NOTICE = 700
#: An attempt that shares this many characters with the start of the last one has begun again.
_SAME_START = 12
#: A model that was cut off before it had written this much usually begins again.
_WORTH_CONTINUING = 200
#: No model's output limit is lower.
_LEAST_OUTPUT_LIMIT = 8000


class ReplyText:
    """Each method returns the events that can now be passed on."""

    def __init__(self, prompt: str = "") -> None:
        # A model that was shown a notice may well begin its answer with it.
        self._notices = tuple(notice for notice in _NOTICES if notice.rstrip(".") not in prompt)
        #: The filter's notice that ended the turn.
        self.notice = ""
        #: What was passed on before the last tool, and since.
        self._narration = ""
        self._said: list[str] = []
        self._held: list[str] = []
        self._half_character = ""
        self._damaged = False
        self._retrying = False
        #: Whether the attempt before the one that is held was cut short, rather than rejected.
        self._unfinished = False
        self._output_tokens: int | None = None

    @property
    def text(self) -> str:
        """What has been passed on, and still counts."""
        return self._narration + "".join(self._said)

    def add(self, piece: str, output_tokens: int | None) -> list[str | Retried]:
        """Take a delta, with its step's output tokens if it is the step's last."""
        self._output_tokens = output_tokens
        if not (piece := self._whole_characters(piece)):
            return []
        self._held.append(piece)
        self._damaged |= "\ufffd" in piece
        if self._damaged or self._retrying or (not self._said and self._may_be_notice()):
            return []
        return self._pass_on(self._take_held())

    def error(self, *, amid_text: bool) -> list[str | Retried]:
        """agy met an error, and may ask the model again."""
        if self._may_be_notice():
            self._held.clear()
        wrote = bool(self._held) or not self._retrying
        events = self._settle()
        if wrote:
            self._unfinished = amid_text or (self._output_tokens or 0) >= _LEAST_OUTPUT_LIMIT
        self._retrying = bool(self._said)
        return events

    def tool(self) -> list[str | Retried]:
        """The model has turned to a tool, so its text so far stands."""
        events = self._settle()
        self._narration, self._said = self.text, []
        return events

    def close(self, response: str = "", *, told_to_go_on: bool = False) -> list[str | Retried]:
        """End the turn. `response` is the result's copy of all its text, in which characters are whole."""
        held = "".join(self._held)
        if self._damaged and not self._retrying and response.startswith(self.text) and response != self.text:
            held = response[len(self.text) :]
            self._held = [held]
        # The service's own words cost no tokens, whatever the prompt holds.
        notices = _NOTICES if self._output_tokens == 0 else self._notices
        latest = (held if self._retrying else "".join(self._said) + held).strip()
        if latest.startswith(notices) and len(latest) <= _LONGEST_NOTICE and "\n\n" not in latest:
            self.notice, self._held = latest, []
        self._unfinished |= told_to_go_on
        return self._settle()

    def _may_be_notice(self) -> bool:
        text = "".join(self._held).lstrip()
        fits = (notice.startswith(text) or text.startswith(notice) for notice in self._notices)
        return bool(text) and len(text) <= _LONGEST_NOTICE and any(fits)

    def _settle(self) -> list[str | Retried]:
        """Pass on what is held. A new attempt extends, continues or replaces the one before it."""
        new, old = self._take_held(), "".join(self._said)
        retrying, self._retrying, self._damaged = self._retrying, False, False
        if not retrying or not new.strip():
            return self._pass_on(new)
        shared = len(list(takewhile(bool, map(eq, old, new))))
        if not old[shared:].strip():
            return self._pass_on(new[shared:])
        goes_on = len(old) >= _WORTH_CONTINUING or not new[0].isupper()
        if self._unfinished and goes_on and shared < _SAME_START:
            return self._pass_on(new)
        self._said = []
        return [Retried(old), *self._pass_on(new)]

    def _take_held(self) -> str:
        held, self._held = "".join(self._held), []
        return held

    def _pass_on(self, text: str) -> list[str | Retried]:
        if not text:
            return []
        self._said.append(text)
        return [text]

    def _whole_characters(self, piece: str) -> str:
        """JSON can split an emoji between two deltas, and neither half can be written out alone."""
        if not self._half_character and not _SURROGATE.search(piece):
            return piece
        piece, self._half_character = self._half_character + piece, ""
        if "\ud800" <= piece[-1] <= "\udbff":
            piece, self._half_character = piece[:-1], piece[-1]
        return piece.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
