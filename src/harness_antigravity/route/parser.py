"""Splits a model's reply into prose and tool calls as it streams. No I/O.

Only the model's own output is ever parsed, and only a tag with the conversation's mark makes a call. The
result does not depend on how the reply is cut into pieces.
"""

import re
from collections.abc import Collection
from enum import Enum, auto

from harness_antigravity.route.lenient_json import is_json

#: Where something other than plain text may begin.
_LANDMARK = re.compile(r"[<`{]")
_LANDMARK_IN_CALL = re.compile(r"<|(?<=\})\n")
_TAG = re.compile(r"<(/?)([\w:|-]{0,48})")
_TICKS = re.compile(r"`{1,16}")
_FENCE = re.compile(r"`{3,16}\w{0,16}\s{0,16}")
#: The names that models give a call's tag out of habit, and ours with another mark.
_CALL_TAG = re.compile(
    r"(?:[\w|-]*[:_|-])?(?:(?:tool|function)?calls?|invoke|function|tool(?:_use|_code)?)\|?", re.IGNORECASE
)
#: JSON that follows a tag, up to the end of its first value's first word.
_JSON_BODY = r""">\s*+(?:```\w*+\s*+)?\[?\s*+\{\s*+["']\w++["']\s*+:\s*+["']?+(?P<first>[\w.-]*+)."""
#: Calls in other forms than ours. TOOLS stands for the name of any tool on offer. Words between a tag and
#: the rest make it a mention of the tag, or a type such as `Vec<Call>`.
_TAGGED_CALL = (
    rf"""(?:<[^<>]*+>\s*+)*?<[^<>]*?(?:{_JSON_BODY}|[=>]\s*+["']?+(?P<tool>TOOLS) *+["'<>({{\r\n])"""
)
_UNTAGGED_CALL = r'\{\s*+"(?:name|tool)"\s*+:\s*+"(?P<tool>TOOLS)"\s*+,\s*+"(?:arg|param)'
#: Its start, as far as that has come. No other brace holds up the stream.
_UNTAGGED_START = re.compile(r'\{\s*+(?:"(?:name|tool)"|"?\w{0,4}\Z)')
#: How much text decides whether it is such a call.
_WINDOW = 240
#: How many foreign closing tags are tried as a call's end. Each try parses the whole call.
_CLOSING_TRIES = 8

#: More text than this after a call is no closing sentence.
_CLOSING_CHARACTERS = 240
#: Markup, a label with its value, or a report of what a tool gave.
_INVENTED = re.compile(
    r"[<{\[]|```|[:：]\s*\S|\b(?:says|said|contains|returned|shows|found|(?:result|output) (?:is|was))\s",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.!?;]\s|[。！？\n]")
#: A sentence that states no fact: it has no words, leads in, or says what the model does or waits for.
_STATES_NOTHING = re.compile(
    r"^\W*$|[:：]$|^(?:and|also|then|done|ok|okay|that(?:'s| is) all)\W*$|^(?:(?:and|also|now),? )?"
    r"(?:the (?:second|third|other|next|last)\b|(?!\w*thing)\w+ing\b)"
    r"|\b(?:(?:I|we)(?:['’]ll| will| need)|I(?:['’]m| am) \w+ing|(?:this|that) (?:will|should)"
    r"|let(?: me|['’]s)|a?wait\w*|moment|stand by|request\w*|call(?:s|ed)?)\b|稍|等待|让我|我[将来会再]",
    re.IGNORECASE,
)


class _Place(Enum):
    PROSE = auto()
    CALL = auto()
    #: Inside a call that is not in our tags.
    BOTCHED_CALL = auto()
    AFTER_CALL = auto()
    RAN_ON = auto()


class ReplyParser:
    """Reads one reply.

    The prose ends at the first call, because what follows was written without its result. `tools` names the
    tools on offer. A call in other tags is prose where `quotable` holds it too, and with `examples` also
    where it stands in a code fence.
    """

    def __init__(
        self, mark: str, tools: Collection[str] = (), quotable: str = "", *, examples: bool = False
    ) -> None:
        #: The text of each call that has ended.
        self.calls: list[str] = []
        #: Whether the model tried to call a tool in some other form.
        self.botched = False
        self._mark = mark
        self._tools = tools
        self._any_tool = "|".join(map(re.escape, tools))
        self._quotable = quotable
        self._examples = examples
        self._place = _Place.PROSE
        #: The last character that was read, then the text that cannot be judged yet.
        self._text = "\n"
        self._closed = False
        self._begun = False
        self._fenced = False
        self._in_backticks = False
        #: Leading white space or an opening fence, which is prose only if prose follows.
        self._deferred = ""
        self._prose: list[str] = []
        self._call: list[str] = []
        self._closing_tries = 0
        #: The text since the last call.
        self._remark = ""

    @property
    def ran_on(self) -> bool:
        """Whether the model went past its reply, into results or turns that it made up."""
        return self._place is _Place.RAN_ON

    @property
    def at_rest(self) -> bool:
        """Whether the calls could all be there: one has ended, and no other is beginning."""
        held = self._text[1:]
        return self._place is _Place.AFTER_CALL and not (held and f"<{self._mark}:call".startswith(held))

    def feed(self, piece: str) -> str:
        """Read a piece, and return the text that is now known to be prose."""
        self._text += piece
        at = 1
        while at < len(self._text) and not self.ran_on:
            in_call = self._place in (_Place.CALL, _Place.BOTCHED_CALL)
            if (end := self._read_call(at) if in_call else self._read_text(at)) is None:
                break
            at = end
        self._text = self._text[at - 1 :]
        prose, self._prose = "".join(self._prose), []
        return prose

    def close(self) -> str:
        """End the reply, and return the last of its prose."""
        self._closed = True
        prose = self.feed("")
        if self._place in (_Place.CALL, _Place.BOTCHED_CALL):
            self._end_call()
        if _is_invented(self._remark, ended=True):
            self._place = _Place.RAN_ON
        return prose + self._deferred if self._place is _Place.PROSE else prose

    # Each `_read` method returns where to go on, or None where it needs more text.

    def _read_text(self, at: int) -> int | None:
        landmark = _LANDMARK.search(self._text, at)
        if not landmark or landmark.start() > at:
            return self._say(at, landmark.start() if landmark else len(self._text))
        if landmark[0] == "`":
            return self._read_ticks(at)
        if landmark[0] == "<":
            return self._read_tag(at)
        if _UNTAGGED_START.match(self._text, at):
            return self._read_suspect(at, _UNTAGGED_CALL)
        return self._say(at, at + 1)

    def _read_ticks(self, at: int) -> int | None:
        is_fence = self._text.startswith("```", at)
        if not (found := self._whole(_FENCE if is_fence and not self._fenced else _TICKS, at)):
            return None
        if is_fence:
            self._fenced = not self._fenced
            if self._fenced:
                self._deferred += found[0]
            if self._fenced or self._place is _Place.AFTER_CALL:
                return found.end()
        elif not self._fenced:
            self._in_backticks = not self._in_backticks
        return self._say(at, found.end())

    def _read_tag(self, at: int) -> int | None:
        if not (tag := self._whole(_TAG, at)):
            return None
        closing, name, end = tag[1], tag[2], _past(tag)
        owner, _, kind = name.partition(":")
        is_ours = owner == self._mark
        if is_ours and kind == "call" and not closing and end > tag.end():
            self._begin_call(_Place.CALL)
            return end
        if is_ours and kind == "assistant" and (closing or not self._begun):
            # A model may copy the frame, and wrap its reply in this.
            if closing:
                self._place = _Place.AFTER_CALL
                return end
            if end == len(self._text) and not self._closed:
                return None
            return end + self._text.startswith("\n", end)
        is_past_reply = self._place is _Place.AFTER_CALL or (self._begun and self._text[at - 1] == "\n")
        if is_ours and kind in ("user", "result", "system") and is_past_reply:
            self._place = _Place.RAN_ON
            return end
        if not (is_ours or _CALL_TAG.fullmatch(name)):
            return self._say(at, tag.end())
        if not closing:
            return self._read_suspect(at, _TAGGED_CALL)
        if self._place is _Place.PROSE and not (is_ours and kind == "call"):
            return self._say(at, tag.end())
        self.botched |= self._place is _Place.PROSE
        self._place = _Place.AFTER_CALL
        return end

    def _read_suspect(self, at: int, pattern: str) -> int | None:
        """Judge text that may be a call in another form."""
        if not self._tools or (self._in_backticks and not self._fenced):
            return self._say(at, at + 1)
        compiled = re.compile(pattern.replace("TOOLS", self._any_tool), re.DOTALL)
        found = compiled.match(self._text, at, at + _WINDOW)
        if not found and len(self._text) < at + _WINDOW and not self._closed:
            return None
        if found and (ours := found[0].find(f"<{self._mark}:call>")) > 0:
            return at + ours  # The other tags only wrap a proper call.
        if not found or found[0] in self._quotable:
            return self._say(at, at + 1)
        if self._fenced and (self._examples or not (found["tool"] or found["first"] in self._tools)):
            return self._say(at, at + 1)
        self.botched = True
        self._begin_call(_Place.BOTCHED_CALL)
        return at + 1

    def _read_call(self, at: int) -> int | None:
        landmark = _LANDMARK_IN_CALL.search(self._text, at)
        is_botched = self._place is _Place.BOTCHED_CALL
        if not landmark or landmark.start() > at:
            end = landmark.start() if landmark else len(self._text)
        elif landmark[0] == "\n":
            end = at if is_botched else at + 1
        elif not (tag := self._whole(_TAG, at)):
            return None
        else:
            # A closing tag of another name may be a typing error, or text inside an argument.
            closes = tag[1] and _CALL_TAG.fullmatch(tag[2]) and (is_botched or self._call_is_whole())
            end = at if closes or tag[2].startswith(f"{self._mark}:") else tag.end()
        if end == at:
            self._end_call()
        else:
            self._call.append(self._text[at:end])
        return end

    def _whole(self, pattern: re.Pattern[str], at: int) -> re.Match[str] | None:
        """The pattern's match, unless more text could make it longer."""
        found = pattern.match(self._text, at)
        return found if found and (found.end() < len(self._text) or self._closed) else None

    def _say(self, start: int, end: int) -> int:
        """Take this stretch as plain text."""
        text = self._text[start:end]
        self._in_backticks &= "\n" not in text
        if self._place is _Place.AFTER_CALL:
            self._remark, self._deferred = self._remark + self._deferred + text, ""
            if _is_invented(self._remark, ended=False):
                self._place = _Place.RAN_ON
        elif self._begun or text.strip():
            self._prose += [self._deferred, text]
            self._begun, self._deferred = True, ""
        else:
            self._deferred += text
        return end

    def _begin_call(self, place: _Place) -> None:
        """A call that follows a statement may rest on a made-up result."""
        self._place = _Place.RAN_ON if _is_invented(self._remark, ended=True) else place
        self._deferred = self._remark = ""
        self._in_backticks = False

    def _call_is_whole(self) -> bool:
        self._closing_tries += 1
        return self._closing_tries <= _CLOSING_TRIES and is_json("".join(self._call))

    def _end_call(self) -> None:
        if self._place is _Place.CALL:
            self.calls.append("".join(self._call))
        self._place, self._call, self._closing_tries = _Place.AFTER_CALL, [], 0


def _is_invented(remark: str, *, ended: bool) -> bool:
    """Whether text after a call could tell of its result. To err on this side costs only a replay."""
    if len(remark) > _CLOSING_CHARACTERS or _INVENTED.search(remark):
        return True
    sentences = _SENTENCE_END.split(re.sub(r"(?m)^\d+[.)]\s", "", remark))
    return not all(_STATES_NOTHING.search(each.strip()) for each in sentences[: None if ended else -1])


def _past(tag: re.Match[str]) -> int:
    """The position after a tag's name, and after its `>` if that follows."""
    return tag.end() + tag.string.startswith(">", tag.end())
