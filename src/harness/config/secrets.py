"""Hides the secrets in a row's values, whether or not a schema marks them."""

import re
from functools import lru_cache
from typing import Any

from harness.config.environment import parse_reference
from harness.config.values import JS, KeyPath, is_js, rebuilt
from harness.masking import MASK, is_secret_name, mask_text

_RANDOM = r"(?=[\w+/=.:-]{20,512}\Z)(?=.*\d).*[A-Za-z0-9]{16}.*"


def hide(value: Any) -> Any:
    """What to show for a secret. That it is unset, or which variable holds it, gives nothing away."""
    if is_js(value) and (reference := parse_reference(value[JS])):
        secret = reference.falls_back_to_text and reference.literal[1:-1]
        return {JS: f"{reference.variable} {reference.operator} '{MASK}'"} if secret else value
    if isinstance(value, (dict, list)) and not is_js(value) and JS in repr(value):
        return rebuilt(value, lambda _, item: hide(item))
    return value if value in ("", None, [], {}) else MASK


def mask_likely(value: Any, key: str | int = "") -> Any:
    """A value that stands under `key`, without what its key's name or its own shape shows to be secret."""
    if isinstance(value, str):
        return hide(value) if is_secret_name(key) or _is_random_key(value, key) else mask_text(value)
    if isinstance(value, list):
        return rebuilt(
            value, lambda index, item: mask_likely(item, (index and _option(value[index - 1])) or key)
        )
    if not isinstance(value, dict):
        is_pin = is_secret_name(key) and type(value) is int and not str(key).lower().endswith("token")
        return MASK if is_pin else value
    if is_js(value):
        reference = parse_reference(value[JS])
        if is_secret_name(key) or (reference and is_secret_name(reference.name)):
            return hide(value)
    masked = rebuilt(value, lambda step, item: mask_likely(item, key if _holds_secrets(key) else step))
    # `{name: API_KEY, value: …}` is the other common way to list variables and headers.
    if "value" in value and is_secret_name(str(value.get("name"))):
        masked["value"] = hide(value["value"])
    return masked


def telling_key(path: KeyPath) -> str | int:
    """The key that says what a value is: its own, or that of a collection of secrets such as `apiKeys`."""
    return next(filter(_holds_secrets, path), path[-1]) if path else ""


@lru_cache(4096)
def _holds_secrets(key: str | int) -> bool:
    return str(key).lower().endswith("s") and is_secret_name(key)


def _is_random_key(text: str, name: str | int) -> bool:
    """A name such as `key` or `openaiKey` may hold anything, so there the value must look random too."""
    return str(name).lower().endswith(("key", "auth")) and bool(re.fullmatch(_RANDOM, text))


def _option(item: Any) -> str:
    """The name of an argument such as `--api-key`, whose value is the next item of its list."""
    return item if isinstance(item, str) and item.startswith("--") and "=" not in item else ""
