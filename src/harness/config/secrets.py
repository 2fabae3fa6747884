"""Hides the secrets in a row's values, whether or not a schema marks them."""

from typing import Any

from harness.config.environment import parse_reference
from harness.config.values import JS, is_js, rebuilt
from harness.masking import MASK, is_secret_name, mask_text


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
        return hide(value) if is_secret_name(key) else mask_text(value)
    if isinstance(value, dict):
        reference = parse_reference(value[JS]) if is_js(value) else None
        if is_js(value) and (is_secret_name(key) or (reference and is_secret_name(reference.name))):
            return hide(value)
        # `{name: API_KEY, value: …}` is the other common way to list variables and headers.
        named = "value" in value and is_secret_name(name := str(value.get("name")))
        return rebuilt(
            value, lambda step, item: mask_likely(item, name if named and step == "value" else step)
        )
    if isinstance(value, list):
        return rebuilt(value, lambda index, item: mask_likely(item, _option_before(value, index) or key))
    is_pin = type(value) is int and str(key).lower().endswith(("password", "passwd", "secret"))
    return MASK if is_pin else value


def _option_before(items: list[Any], index: int) -> str:
    """In a list of arguments, the option that an item is the value of, such as `--api-key`."""
    before = items[index - 1] if index else ""
    return before if isinstance(before, str) and before.startswith("--") and "=" not in before else ""
