"""Values from the environment: `!!js process.env.NAME`, alone or with a literal after `??` or `||`.

An expression is matched against this one pattern. No JavaScript runs.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from harness.config.values import ABSENT

_REFERENCE = r"""(?xs)
    \s* (?P<variable> process\.env
        (?: \.(?P<name>[A-Za-z_$][\w$]*) | \[(?P<q>["'])(?P<key>[^"'\\]+)(?P=q)\] ) )
    (?: \s* (?P<operator>\?\?|\|\|) \s* (?P<literal>
        '(?:[^'\\\n]|\\.)*+' | "(?:[^"\\\n]|\\.)*+" | `(?:[^`\\$]|\\.|\$(?!\{))*+`
      | -?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,2})? | true | false | null | undefined
    ) )? \s*
"""
_ESCAPE = r"(?s)\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{(10[0-9a-fA-F]{4}|[0-9a-fA-F]{1,5})\}|(.))"
_CONTROLS = dict(zip("nrtbfv0", "\n\r\t\b\f\v\0", strict=True)) | {"\n": ""}
# How shells, Compose, editors and other gateways spell a variable. Here each is plain text.
_PLACEHOLDER = r"""(?x)
    (?:(?:Bearer|Basic|[Tt]oken)\ )? [^\s$]* \$\{ (?:env:)? ([A-Za-z_]\w*+) (?::?[-?][^}]*)? \} \S*
  | \$ ([A-Z][A-Z_]+[A-Z0-9_]*+) | % ([A-Za-z_]\w++) %
  | (?: process\.env\. | os\.environ/ | \$env: ) ([A-Za-z_]\w*+) | \{env: ([A-Za-z_]\w*+) \}
"""


class Reference(NamedTuple):
    """An expression that reads one environment variable."""

    name: str
    #: The expression up to its operator, as written.
    variable: str
    #: `??`, `||`, or empty where there is no fallback.
    operator: str
    #: The fallback, as written.
    literal: str

    @property
    def falls_back_to_text(self) -> bool:
        return self.literal.startswith(("'", '"', "`"))

    def read(self, environment: Mapping[str, str]) -> tuple[Any, bool]:
        """The value as text, and whether it was a string rather than a number or a boolean.

        The value is `ABSENT` for an unset variable with no fallback, and None for `null` or `undefined`.
        """
        value = environment.get(self.name)
        if value or (value is not None and self.operator != "||"):
            return value, True
        if self.falls_back_to_text:
            text = re.sub(_ESCAPE, _unescaped, self.literal[1:-1])
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"), True
        return {"": ABSENT, "null": None, "undefined": None}.get(self.literal, self.literal), False


def parse_reference(code: str) -> Reference | None:
    """The variable that an expression reads. None for any other JavaScript."""
    found = re.fullmatch(_REFERENCE, code)
    if not found:
        return None
    name = found["name"] or found["key"]
    return Reference(name, found["variable"], found["operator"] or "", found["literal"] or "")


def placeholder_name(value: Any) -> str:
    """The variable that a string such as `${NAME}` was meant to read. Empty for any other value."""
    suspect = isinstance(value, str) and len(value) < 500 and ("$" in value or "%" in value or "env" in value)
    found = suspect and re.fullmatch(_PLACEHOLDER, value)
    return found[found.lastindex or 0] if found else ""


def placeholder_fix(name: str) -> str:
    return f"To read the whole value from the environment, write `!!js process.env.{name}`."


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1] or escape[2] or escape[3]
    return chr(int(code, 16)) if code else _CONTROLS.get(escape[4], escape[4])
