"""Names the mistake behind a YAML syntax error, and its fix."""

import re
from collections.abc import Sequence

from harness.config.problems import Problem, Severity
from harness.config.text import split_lines
from harness.config.values import Layer, Place

EMPTY_LIST = re.compile(r"\[ *\]\s*(#.*)?")

_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_BACKSLASH = (
    "a backslash inside double quotes starts an escape",
    r"Put a Windows path in single quotes: 'C:\Users\me'.",
)
_QUOTED = re.compile(r"""(['"])(.*?)\1""")
_VALUE = r"(?:^\s*-|:)\s+"

_LOOK_ALIKES = (
    (
        r"^[ -]*[\xa0\u3000]",
        "a non-breaking or full-width space is used as indentation",
        "Indent with plain spaces.",
    ),
    (r":[\xa0\u3000]", "a non-breaking or full-width space follows the colon", "Type a plain space."),
    (r"(^[ -]*|[{,] *)[\w.-]+ *：", "a full-width colon follows the key", "Write `: ` instead."),
    (r"^[ -]*[\w.-]+:[^\s/\\]", "no space follows the colon", "Write `key: value`."),
)
#: What the line at fault looks like, what that means, and the fix. The first match counts.
_SIGNS = (
    (r"^\s*\t\s*(#|$)", "a tab stands on an empty line or before a comment", "Delete it."),
    (r"^[ -]*\t", "a tab is used as indentation", "Indent with spaces."),
    (r"^(<{7}|={7}|>{7})", "a merge conflict was left in the file", "Keep one side and delete the markers."),
    ("^\ufeff", "a byte order mark stands inside the file, as when two are joined", "Delete it."),
    (r"^\s*```", "a Markdown code fence was pasted into the file", "Delete the line."),
    *_LOOK_ALIKES,
    (r'"[A-Za-z]:\\[^\\]', *_BACKSLASH),
    (r"!!js\s+[^'\"|>].*: ", "a `!!js` expression holds `: `", "Put the expression in quotes."),
    (_VALUE + r"[@`%]", "a value starts with a character that YAML reserves", "Put the value in quotes."),
    (r"^[ -]*[\w.-]+: +[^'\"\[{#][^#]*:(\s|$)", "an unquoted value holds `: `", "Put the value in quotes."),
    (r"\t", "a tab stands where YAML needs a space", "Replace it with a space."),
)


def diagnose(text: str, layer: Layer, failures: Sequence[Exception]) -> Problem:
    lines = split_lines(text)

    def problem(line: int, message: str, fix: str) -> Problem:
        return Problem(Severity.ERROR, "syntax", message, Place(layer, line), fix)

    if control := _CONTROL.search(text):
        line = len(split_lines(text[: control.start()]))
        return problem(line, f"the control character U+{ord(control[0]):04X} is in the file", "Delete it.")
    if index := stray_empty_list(lines):
        message = "`[]` is a complete, empty list, so no other items can stand beside it"
        return problem(index, message, "Delete the `[]`.")._replace(repairable=True)
    # The parser that got further met the real mistake; the other tripped on something valid.
    failure = max(failures, key=lambda error: _line(error, "problem_mark"))
    line = min(max(_line(failure, "problem_mark"), 1), len(lines))
    if "escape" in str(getattr(failure, "problem", "")):
        return problem(line, *_BACKSLASH)
    began = _line(failure, "context_mark")
    context = str(getattr(failure, "context", None) or "")
    unclosed = "flow" in context or "scanning" in context
    for suspect in (line, began if unclosed else line - 1):
        for sign, message, fix in _SIGNS:
            if 0 < suspect <= len(lines) and re.search(sign, lines[suspect - 1][:300]):
                return problem(suspect, message, fix)
    # The parsers quote what they found, which may be part of a secret.
    words = _QUOTED.sub(
        lambda quoted: quoted[0] if len(quoted[2]) < 4 or quoted[2][0] == "<" else "…",
        str(getattr(failure, "problem", None) or "it cannot be parsed"),
    )
    if unclosed and began:
        fix = "Check the quotes, brackets, commas and colons from here on."
        return problem(began, f"not valid YAML: {words} on line {line}, {context}", fix)
    fix = "Line up the keys of one mapping, and the dashes of one list, in one column."
    return problem(line, f"not valid YAML: {words}", fix)


def look_alike(value: object, place: Place) -> Problem | None:
    """The problem of text that was meant as `key: value`, but whose colon or space is not YAML's own."""
    for sign, message, fix in _LOOK_ALIKES if isinstance(value, str) else ():
        if re.search(sign, str(value)[:300]):
            return Problem(Severity.ERROR, "syntax", message, place, fix)
    return None


def stray_empty_list(lines: Sequence[str]) -> int | None:
    """The number of a line that says `[]` at the top level of a file that also has items."""
    if any(line.lstrip(" ").startswith("- ") for line in lines):
        return next((number for number, line in enumerate(lines, 1) if EMPTY_LIST.fullmatch(line)), None)
    return None


def _line(error: Exception, mark: str) -> int:
    found = getattr(error, mark, None)
    return int(found.line) + 1 if found else 0
