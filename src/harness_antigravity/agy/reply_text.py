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


class _Attempt:
    """Text that was passed on before an error, to which the model's next attempt is compared."""

    def __init__(self, text: str, *, unfinished: bool) -> None:
        self.text = text
        #: It was cut short, rather than rejected.
        self.unfinished = unfinished
        #: How much of its start the next attempt has repeated, and whether that has since gone another way.
        self.shared = 0
        self.diverged = False

    def compare(self, piece: str) -> None:
        if not self.diverged:
            same = sum(takewhile(bool, map(eq, self.text[self.shared : self.shared + len(piece)], piece)))
            self.shared, self.diverged = self.shared + same, same < len(piece)

    @property
    def is_repeated(self) -> bool:
        return self.shared >= len(self.text.rstrip())

    @property
    def is_decided(self) -> bool:
        """A long text that looks finished may have hit the output limit, which only the result can tell."""
        in_doubt = len(self.text) >= _WORTH_CONTINUING and not self.unfinished and self.shared < _SAME_START
        return self.diverged and not in_doubt

    def is_continued_by(self, new: str) -> bool:
        goes_on = len(self.text) >= _WORTH_CONTINUING or not new[0].isupper()
        return self.unfinished and goes_on and self.shared < _SAME_START


class ReplyText:
    """Collects a turn's text. Each method returns the events that can now be passed on."""

    def __init__(self, prompt: str = "") -> None:
        # A model that was shown a notice may well begin its answer with it.
        self._notices = tuple(notice for notice in _NOTICES if notice.rstrip(".") not in prompt)
        #: The filter's notice that ended the turn.
        self.notice = ""
        #: What was passed on before the last tool, and since.
        self._narration = ""
        self._said: list[str] = []
        self._held: list[str] = []
        #: All the text before what is held, whatever became of it.
        self._settled: list[str] = []
        self._half_character = ""
        self._damaged = False
        #: The attempt before the one that is held.
        self._earlier: _Attempt | None = None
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
        if self._earlier:
            self._earlier.compare(piece)
        undecided = self._earlier and not (self._earlier.is_decided and piece.strip())
        if self._damaged or undecided or ((self._earlier or not self._said) and self._may_be_notice()):
            return []
        return self._settle()

    def error(self, *, amid_text: bool) -> list[str | Retried]:
        """agy met an error, and may ask the model again."""
        if self._earlier and not self._held:
            return []
        events = self._settle()
        unfinished = amid_text or (self._output_tokens or 0) >= _LEAST_OUTPUT_LIMIT
        self._earlier = _Attempt("".join(self._said), unfinished=unfinished) if self._said else None
        return events

    def tool(self) -> list[str | Retried]:
        """The model has turned to a tool, so its text so far stands."""
        if self._damaged and not self._earlier:
            return []
        events = self._settle()
        self._narration, self._said = self.text, []
        return events

    def close(self, response: str = "", *, told_to_go_on: bool = False) -> list[str | Retried]:
        """End the turn. `response` is the result's copy of all its text, in which characters are whole."""
        settled, earlier = "".join(self._settled), self._earlier
        if self._damaged and response.startswith(settled) and response != settled:
            self._held = [response[len(settled) :]]
            if earlier:
                earlier.shared, earlier.diverged = 0, False
                earlier.compare(self._held[0])
        # The service's own words cost no tokens, whatever the prompt holds.
        notices = _NOTICES if self._output_tokens == 0 else self._notices
        latest = "".join(self._held if earlier else self._said + self._held).strip()
        if latest.startswith(notices) and len(latest) <= _LONGEST_NOTICE and "\n\n" not in latest:
            self.notice, self._held = latest, []
        if earlier and told_to_go_on:
            earlier.unfinished = True
        return self._settle()

    def _may_be_notice(self) -> bool:
        text = "".join(self._held).lstrip()
        fits = (notice.startswith(text) or text.startswith(notice) for notice in self._notices)
        return bool(text) and len(text) <= _LONGEST_NOTICE and any(fits)

    def _settle(self) -> list[str | Retried]:
        """Pass on what is held. A new attempt extends, continues or replaces the one before it."""
        new, earlier = "".join(self._held), self._earlier
        self._held, self._earlier, self._damaged = [], None, False
        self._settled.append(new)
        if earlier and earlier.is_repeated:
            return self._pass_on(new[earlier.shared :])
        if not earlier or not new.strip() or earlier.is_continued_by(new):
            return self._pass_on(new)
        self._said = []
        return [Retried(earlier.text), *self._pass_on(new)]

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
