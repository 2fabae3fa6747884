"""Finds secrets that have no known shape by the words before them, as in `PASSWORD = "…"`. No I/O."""

import re
from collections.abc import Iterator

#: A start and an end in some text.
Span = tuple[int, int]

#: In these files a value without quotes is an expression, and a copy's name may go on after the extension.
_SOURCE = re.compile(
    r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|rb|java|kts?|scala|swift|cs|php|c|cc|cpp|h|hpp|lua|dart|exs?|vue|svelte|tf)\b",
    re.IGNORECASE,
)
_TRANSLATIONS = re.compile(r"(?:^|/)(?:locales?|i18n|l10n|langs?|translations?)/", re.IGNORECASE)
#: Any word that is assigned to one of these is a secret. Other names need a value that looks random.
_PASSWORD_NAME = re.compile(
    rb"(?:passw(?:or)?d|passphrase|(?:\b|_)pass|_pwd|secret|(?:api|secret)[_-]?key)"
    rb"(?:[_-]?(?:\d+|prod|production|staging|live|dev))?$",
    re.IGNORECASE,
)
_NAME = re.compile(rb"[\w-]*$")
#: In a notebook, or in JSON within JSON, each quote has a backslash before it.
_QUOTED = (
    rb"""[bru@]?(?P<quote>"{3}|\\?["'`])"""
    rb"(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\\\n])){4,4096}+)(?P=quote)"
)
_ASSIGNED = re.compile(
    rb"""[\\"'`\]]{0,3}[ \t]*(?:"""
    # An equals sign, perhaps after a type and before a bracket.
    rb"(?::[ \t]*[\w&\[\]|' ]{1,30}?|string)?[ \t]*(?:=>|[:?]?=(?!=))"
    rb"(?:[ \t]*(?:\(|\w+\(default=)?\s*(?=[\"']))?"
    # The second half of a pair of `name` and `value`.
    rb"|(?:\r?\n[ \t]*|,[ \t]*\"?)?value\"?[:=]"
    # A colon, perhaps before one of YAML's blocks.
    rb"|:(?:[ \t]*[|>]-?\s+)?"
    rb")[ \t]*(?:" + _QUOTED + rb"|(?P<bare>[^\s\"'`]{4,4096}))"
)
_ELEMENT = re.compile(rb">(?P<bare>[^\s<]{4,4096})</")
#: An argument, a default, or the word after a flag.
_FOLLOWING = re.compile(
    rb"""["'`\])]{0,2}(?:[ \t]*(?:[,(]|\|\||\?\?|or )|[ \t])(?:\s*(?:default=)?"""
    + _QUOTED
    + rb"|[ \t]*(?P<bare>[^\s\"'`=]{6,4096})(?!=))"
)
#: What comes before a setting that has its line to itself, and the rest of that line's value.
_LINE_START = re.compile(rb"(?:\A|\n)[ \t]*(?:export |- )?[\w.-]*\Z")
_LINE_REST = re.compile(rb"(?:[ \t]+[^\s#;\\]\S*)*")
#: Templates, references and made-up examples.
_STAND_IN = re.compile(
    rb"\$[{(].*|\$[A-Z_]+|\$[a-z_]+|.*\{\{.*|.*\{[A-Za-z_.\[\]]*\}.*|<.*>|\[.*\]|%\(?\w*\)?[s%]|![A-Za-z]+|(.)\1*"
    rb"|[A-Z]+(?:_[A-Z]+)+|(?:\w+://|~?\.{0,2}/[a-z]+/).*|.*\.\.\.|[^\w\x80-\xff]+|[a-z_.]+[(\[]"
    rb"|(?i:(?:true|false|null|none|string|required|optional)\W*|placeholder"
    rb"|(?:your|test|fake|dummy|example)[ _-][a-z _-]+|[a-z_-]*api[_-]key)"
)
_KEYWORD = re.compile(rb"pass|secret|key|token", re.IGNORECASE)
_WORD = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_EXPRESSION = re.compile(rb"[(\[{]|^\w+(?:\.\w+)+\W*$|^[\w*]+[,;:)]|^[a-z]+_")
_KEY_BODY = re.compile(
    rb"[^\0]{0,200}?[A-Za-z0-9+/]{60,}+(?:[^A-Za-z0-9+/-]{0,40}+(?:[A-Za-z0-9+/=]{16,}|n))*+"
)
_DATA_BLOCK = re.compile(rb"^([ \t]*)(?:data|stringData):[ \t]*\r?\n((?:\1[ \t].*\n?)+)", re.MULTILINE)
_DATA_VALUE = re.compile(rb"^[ \t]+(?:[\w.-]+:[ \t]+|(?![\w.-]+:))([^\s|>{$#][^\r\n]{3,})", re.MULTILINE)


def is_translation(path: str) -> bool:
    """Whether a file holds a program's texts in some language, where "password" is only a label."""
    return _TRANSLATIONS.search(path) is not None


def value_after(path: str, text: bytes, name: Span) -> Iterator[Span]:
    """The secret that follows a name such as `password`, if one does."""
    assigned = _ASSIGNED.match(text, name[1]) or _ELEMENT.match(text, name[1])
    if not (found := assigned or _FOLLOWING.match(text, name[1])):
        return
    is_bare = bool(found["bare"])
    start, end = found.span("bare" if is_bare else "quoted")
    is_literal = not (is_bare and _SOURCE.search(path))
    if _STAND_IN.fullmatch(text, start, end):
        return
    if is_bare and not (is_literal and assigned) and _EXPRESSION.search(text[start:end]):
        return
    before = text[max(name[0] - 80, 0) : name[1]]
    whole_name = _NAME.findall(before)[0]
    if not _PASSWORD_NAME.search(whole_name):
        is_token = assigned and is_literal and whole_name.lower().endswith(b"token") and end - start >= 12
        is_secret = _looks_random(text[start:end], 12 if assigned else 20)
        is_secret = is_secret or bool(is_token and _mixes_digits(text[start:end]))
    elif assigned and is_literal and not is_translation(path):
        if is_bare and _LINE_START.search(before) and (rest := _LINE_REST.match(text, end)):
            end = rest.end()
        is_secret = not _is_label(whole_name, text[start:end], text[end : end + 2])
    else:
        is_secret = _looks_random(text[start:end], 8) or (is_literal and _mixes_digits(text[start:end]))
    if is_secret:
        yield start, end


def key_after(text: bytes, header: Span) -> Iterator[Span]:
    """The lines of a private key. Its header alone also occurs in code that handles keys."""
    if found := _KEY_BODY.match(text, header[1]):
        yield header[0], found.end()


def kubernetes_values(text: bytes) -> Iterator[Span]:
    """Each value under `data` and `stringData`, in the YAML documents that define a Secret."""
    for document in re.finditer(rb"(?s).+?(?:\n---|\Z)", text):
        if re.search(rb"kind:[ \t]+[\"']?Secret\b", document[0]):
            for block in _DATA_BLOCK.finditer(text, *document.span()):
                yield from (value.span(1) for value in _DATA_VALUE.finditer(text, *block.span(2)))


def _is_label(name: bytes, value: bytes, after: bytes) -> bool:
    """Whether a value only repeats the name, or is part of a sentence about it."""
    words = [word.lower() for word in _WORD.findall(value)]
    if words and value.isascii() and b"".join(words) in re.sub(rb"[_-]", b"", name.lower()):
        return True
    if _mixes_digits(value):
        return False
    is_sentence = b" " in value and _KEYWORD.search(value)
    return bool(is_sentence or re.fullmatch(rb" [a-z]", after))


def _mixes_digits(value: bytes) -> bool:
    return b" " not in value and bool(re.search(rb"\d", value) and re.search(rb"[A-Za-z]{2}", value))


def _looks_random(value: bytes, shortest: int) -> bool:
    """Random text falls apart into runs of two or three characters of one kind, or is one long run."""
    if len(value) < shortest or not re.fullmatch(rb"[!-\[\]-~]+", value):
        return False
    lengths = [len(word) for word in _WORD.findall(value)]
    if not lengths or not re.search(rb"[A-Za-z]", value):
        return False
    numbers = len(re.findall(rb"[A-Za-z]\d|\d[A-Za-z]", value))
    is_choppy = shortest <= sum(lengths) < 3 * len(lengths)
    return numbers >= 3 or is_choppy or lengths[0] == len(value) >= 20
