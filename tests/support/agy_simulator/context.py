"""What becomes of a message on its way to the model. The oracle tests hold this to Google's runtime."""

import re
import unicodedata

#: The wrapped message keeps 192,000 bytes, of which its opening tag takes 15.
MESSAGE_BYTES = 191_985
_WRAPPER_BYTES = 125
_UNUSUAL = re.compile("[^\t\n\r -~]")
_LIMITS = {"gemini-4-neon": 512_000, "gemini-4": 256_000, "gemini-3.8": 256_000, "gemini": 128_000}
_LIMITS |= {"claude-sonnet-4": 160_000, "claude-opus-4": 160_000, "gpt-oss": 80_000, "": 256_000}


def as_received(message):
    """The message without the characters that agy drops, and cut where agy cuts it."""
    changes = {ord(character): _cleaned(character) for character in set(_UNUSUAL.findall(message))}
    data = message.translate(changes).encode()
    if len(data) > MESSAGE_BYTES:
        data = data[:MESSAGE_BYTES] + b"\n<truncated %d bytes>" % (len(data) + _WRAPPER_BYTES - 192_000)
    return data.decode(errors="ignore")


def compaction_point(model):
    """The tokens past which agy replaces the earlier messages with a summary."""
    return next(limit for start, limit in _LIMITS.items() if model.startswith(start)) - 16_384


def runtime_tokens(messages):
    """The size of a conversation as Google's runtime estimates it, whatever usage was reported."""
    return sum(len(message.encode()) + _WRAPPER_BYTES for message in messages) // 3


def _cleaned(character):
    category = unicodedata.category(character)
    if category in ("Cf", "Co", "Cn"):
        return ""
    return " " if category in ("Cc", "Cs") or character == "\ufffd" else character
