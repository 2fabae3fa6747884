"""Splitting a prompt into messages that agy takes whole. No I/O.

agy drops the end of a message at about 192,000 bytes, and still reports success.
"""

import hashlib
import re
from itertools import pairwise

#: The most UTF-8 bytes in a message of ours. agy's own additions count against its cap too.
MESSAGE_BYTES = 150_000
_PART_BYTES = MESSAGE_BYTES - 600
#: How far a cut may move back to spare a line or a word.
_SLACK = 2000
_ACKNOWLEDGEMENT = "Use no tool, and reply only with OK."
#: Under a schema, agy follows a turn that lacks `finish` with one of its own, which demands the answer.
_PLACEHOLDER = (
    "Call only the finish tool, with the shortest placeholder that fits. It is thrown away: "
    "you will give the real answer after the last part."
)


def turns_needed(prompt: bytes) -> int:
    """How many messages, and so model calls, a prompt takes."""
    return len(_cuts(prompt)) - 1


def encoded(text: str) -> bytes:
    """The text in UTF-8, as the limits count it. Half an emoji is kept."""
    return text.encode("utf-8", "surrogatepass")


def decoded(data: bytes) -> str:
    """The reverse of `encoded`."""
    return data.decode("utf-8", "surrogatepass")


def size(text: str) -> int:
    """The text's length in UTF-8 bytes."""
    return len(text) if text.isascii() else len(encoded(text))


def split(prompt: str) -> list[str]:
    """Pieces that add up to the prompt, each small enough for one message."""
    data = encoded(prompt)
    return [decoded(data[start:end]) for start, end in pairwise(_cuts(data))]


def messages(prompt: str, *, structured: bool = False) -> list[str]:
    """The prompt as it is, or its pieces, each telling the model whether to wait for more."""
    pieces = split(prompt)
    if len(pieces) == 1:
        return pieces
    waiting = f"More follows. Do not act on it yet. {_PLACEHOLDER if structured else _ACKNOWLEDGEMENT}"
    last = "That was the last part. Join the parts in order, and respond to the whole message now."
    return [
        f"Part {number} of one long message is between the tags below.\n"
        f"{_tagged(piece)}\n{last if number == len(pieces) else waiting}"
        for number, piece in enumerate(pieces, 1)
    ]


def _tagged(piece: str) -> str:
    """No text can hold its own hash, and equal prompts give equal parts, which the provider can cache."""
    tag = f"p{hashlib.sha256(encoded(piece)).hexdigest()[:12]}:part"
    return f"<{tag}>{piece}</{tag}>"


def _cuts(data: bytes) -> list[int]:
    """Where each message starts, and where the last one ends."""
    cuts = [0]
    while len(data) > MESSAGE_BYTES and len(data) - cuts[-1] > _PART_BYTES:
        cuts.append(_cut_before(data, cuts[-1] + _PART_BYTES))
    return [*cuts, len(data)]


def _cut_before(data: bytes, end: int) -> int:
    """The best place at or before `end`: after a line, else outside a word, else between characters."""
    if (newline := data.rfind(b"\n", end - _SLACK, end)) >= 0:
        return newline + 1
    if gap := re.search(rb"[^!-~]", data[end : end - _SLACK : -1]):
        end -= gap.start()
    while data[end] & 0xC0 == 0x80:
        end -= 1
    return end
