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
_JUDGED_BYTES = 100
#: In a notebook, or in JSON within JSON, each quote has a backslash before it.
_QUOTED = (
    rb"""[bru@]?(?P<quote>"{3}|\\?["'`])"""
    rb"(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\\\n])){4,}+)(?P=quote)"
)
_ASSIGNED = re.compile(
    rb"""[\\"'`\]]{0,3}[ \t]{0,80}+(?:"""
    # An equals sign, perhaps after a type and before a bracket.
    rb"(?::[ \t]{0,80}+[\w&\[\]|' ]{1,30}?|string)?[ \t]{0,80}+(?:=>|[:?]?=(?!=))"
    rb"(?:[ \t]{0,80}+(?:\(|\w+\(default=)?\s{0,80}+(?=[\"']))?"
    # The second half of a pair of `name` and `value`.
    rb"|(?:\r?\n[ \t]{0,80}+|,[ \t]{0,80}+\"?)?value\"?[:=]"
    # A colon, perhaps before one of YAML's blocks.
    rb"|:(?:[ \t]{0,80}+[|>]-?\s{1,80}+)?"
    rb")[ \t]{0,80}+(?:" + _QUOTED + rb"|(?P<bare>[^\s\"'`]{4,100}))"
)
_ELEMENT = re.compile(rb">(?P<bare>[^\s<]{4,}+)</")
#: An argument, a default, or the word after a flag.
_FOLLOWING = re.compile(
    rb"""["'`\])]{0,2}(?:[ \t]{0,80}+(?:[,(]|\|\||\?\?|or )|[ \t])(?:\s{0,80}+(?:default=)?"""
    + _QUOTED
    + rb"|[ \t]{0,80}+(?P<bare>[^\s\"'`=]{6,100}+)(?!=))"
)
#: What comes before a setting that has its line to itself, and the rest of that line's value.
_LINE_START = re.compile(rb"(?:\A|\n)[ \t]*(?:export |- )?[\w.-]*\Z")
_LINE_REST = re.compile(rb"(?:[ \t]+[^\s#;\\]\S*)*")
_WORD_REST = re.compile(rb"[^\s\"'`<]*")
#: Templates, references and made-up examples.
_STAND_IN = re.compile(
    rb"\$[{(].*|\$[A-Z_]+|\$[a-z_]+|.*\{\{.*|.*\{[A-Za-z_.\[\]]*\}.*|<.*>|\[.*\]|%\(?\w*\)?[s%]|![A-Za-z]+|(.)\1*"
    rb"|[A-Z]+(?:_[A-Z]+)+|(?:\w+://|~?\.{0,2}/[a-z]+/).*|.*\.\.\.|[^\w\x80-\xff]+|[a-z_.]+[(\[]"
    rb"|(?i:(?:true|false|null|none|string|required|optional)\W*|placeholder"
    rb"|(?:your|test|fake|dummy|example)[ _-][a-z _-]+|[a-z_-]*api[_-]key)"
)
_KEYWORD = re.compile(rb"pass|secret|key|token", re.IGNORECASE)
_WORD = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_EXPRESSION = re.compile(rb"[(\[{]|^\w+(?:\.\w+)+\W*$|^[\w*]+[,;:)]|^[a-z]+_|,\w+:")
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
    # Only the start of a long value is judged, so that the time stays in proportion to the text.
    value = text[start : min(end, start + _JUDGED_BYTES)]
    is_literal = not (is_bare and _SOURCE.search(path))
    is_setting = bool(assigned and is_literal)
    if _STAND_IN.fullmatch(value) or (is_bare and not is_setting and _EXPRESSION.search(value)):
        return
    before = text[max(name[0] - 80, 0) : name[1]]
    whole_name = re.split(rb"[^\w-]", before)[-1]
    if not _PASSWORD_NAME.search(whole_name):
        is_token = is_setting and whole_name.lower().endswith(b"token") and len(value) >= 12
        is_secret = _looks_random(value, 12 if assigned else 20) or (is_token and _mixes_digits(value))
    elif is_setting and not is_translation(path):
        if is_bare and _LINE_START.search(before) and (rest := _LINE_REST.match(text, end)):
            value, end = value + rest[0][:_JUDGED_BYTES], rest.end()
        is_secret = not _is_label(whole_name, value, text[end : end + 2])
    else:
        is_secret = _looks_random(value, 8) or (is_literal and _mixes_digits(value))
    if is_secret:
        rest = _WORD_REST.match(text, end) if is_bare else None
        yield start, rest.end() if rest else end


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
    """Whether a value is one word with digits in it, and longer than names such as `base64`."""
    is_word = len(value) > 6 and b" " not in value
    return is_word and bool(re.search(rb"\d", value) and re.search(rb"[A-Za-z]{2}", value))


def _looks_random(value: bytes, shortest: int) -> bool:
    """Whether a value is no words: it falls into short runs of one kind of character, or is one long run."""
    if len(value) < shortest or not re.fullmatch(rb"[!-\[\]-~]+", value):
        return False
    lengths = [len(word) for word in _WORD.findall(value)]
    if not lengths or not re.search(rb"[A-Za-z]", value):
        return False
    numbers = len(re.findall(rb"[A-Za-z]\d|\d[A-Za-z]", value))
    is_choppy = shortest <= sum(lengths) < 3 * len(lengths)
    return numbers >= 3 or is_choppy or (lengths[0] == len(value) >= 20 and value.islower())
