"""Keeping secrets out of agy's environment, and out of what it says."""

import os
import re

from harness import mask_urls

_SECRET_NAME = re.compile(
    r"(^|_)((API|ACCESS|PRIVATE)?KEYS?|PAT|PASS|PWD(?<!^PWD)|DSN)(_|$)|TOKEN($|_)|SECRET|PASSW(OR)?D|PASSPHRASE"
    r"|CREDENTIAL",
    re.IGNORECASE,
)
#: agy may need these to sign in, or to reach Google through a proxy.
_NEEDED_NAME = re.compile(r"(GEMINI|GOOGLE|AGY|ANTIGRAVITY|CLOUDSDK|SSL)_|\w+_PROXY$", re.IGNORECASE)
_GOOGLE_CREDENTIAL = re.compile(r"\bAIza[\w-]{30,}|\bya29\.[\w.-]{20,}")
_ADDRESS = re.compile(r"(?<![\w.+:/*-])[\w.+-]+@[\w-]+(\.[\w-]+)+")
#: A shorter value would be found in ordinary words.
_SHORTEST_SECRET = 8


def is_needless_secret(name: str, value: str) -> bool:
    """Whether a variable looks like a secret that agy itself has no use for."""
    return bool(_SECRET_NAME.search(name) or mask_urls(value) != value) and not _NEEDED_NAME.match(name)


def masked(text: str) -> str:
    """agy's words without the environment's secrets, Google's keys, URLs' passwords or e-mail addresses."""
    if not text:
        return text
    values = (value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name))
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= _SHORTEST_SECRET and not os.path.exists(value):
            text = text.replace(value, "***")
    return _ADDRESS.sub("<account>", mask_urls(_GOOGLE_CREDENTIAL.sub("***", text)))
