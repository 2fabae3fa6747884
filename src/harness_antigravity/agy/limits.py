"""How much a conversation may hold before agy silently replaces its start with a summary.

Google sets that point for each model. Its runtime measures a conversation as UTF-8 bytes ÷ 3, and agy may
go by the usage that the service reports, so a conversation must stay under the limit by both counts.
"""

import os
import re

from harness import ErrorCode, RouteError
from harness_antigravity.agy.loading import size
from harness_antigravity.agy.settings import Settings
from harness_antigravity.agy.workspace import saved_settings

_BYTES_PER_TOKEN = 3
#: Google's figure for each model, by a pattern for the start of its id. The first match wins.
_COMPACTION_TOKENS = {
    r"gemini-4-neon": 512_000,
    r"gemini-([12]\b|3-|3\.[0-7]\b)": 128_000,
    r"gemini(-\d|$)|claude-([a-z]+-)?([5-9]|\d\d\b)": 256_000,
    r"claude": 160_000,
    r"gpt-oss": 80_000,
    r"": 128_000,
}
#: agy compacts 16,384 tokens early. The rest is for the agent's instructions and the wrappers of messages.
_RESERVE_TOKENS = 20_000


def default_model(settings: Settings) -> str:
    """Roughly the id of the model that agy uses unasked: the user's saved choice, else a new Gemini."""
    label = (saved_settings() | settings["settings"]).get("model")
    return "-".join(re.findall(r"[\w.]+", label.lower() if isinstance(label, str) else "")) or "gemini"


def conversation_tokens(model: str, settings: Settings) -> int:
    """The most tokens that we admit into one conversation with this model."""
    key, own = model.lower() or default_model(settings), settings["conversationLimits"]
    if prefixes := [prefix for prefix in own if key.startswith(prefix.lower().removesuffix("*"))]:
        return int(own[max(prefixes, key=len)])
    tokens = next(tokens for pattern, tokens in _COMPACTION_TOKENS.items() if re.match(pattern, key))
    tokens = min(tokens, _override(tokens))
    return max(tokens - _RESERVE_TOKENS, tokens // 2)


def tokens_in(text: str) -> int:
    """The size of a text as Google's runtime counts it."""
    return -(-size(text) // _BYTES_PER_TOKEN)


def check_room(model: str, settings: Settings, tokens_held: int, prompt: str) -> None:
    """Raise `CONTEXT_WINDOW_EXCEEDED` if the prompt would take the conversation past its limit."""
    tokens, limit = tokens_held + tokens_in(prompt), conversation_tokens(model, settings)
    if tokens > limit:
        raise RouteError(
            ErrorCode.CONTEXT_WINDOW_EXCEEDED,
            f"the conversation would hold about {tokens:,} tokens, and the limit is {limit:,}: beyond it agy "
            "silently replaces earlier text with a summary.\nShorten or compact the conversation, or use a "
            "model with a higher limit. The `conversationLimits` setting corrects one that is wrong.",
        )


def _override(tokens: int) -> int:
    """The point that agy's own variable asks for. Not every model obeys it, so it can only lower a limit."""
    text = os.environ.get("AGY_CLI_AUTO_COMPACT_OVERRIDE", "").strip().lower()
    if not (found := re.fullmatch(r"([1-9]\d{0,8})([k%]?)", text)):
        return tokens
    return int(int(found[1]) * {"": 1, "k": 1000, "%": tokens / 100}[found[2]])
