"""Finds secrets that have no known shape by the words before them, as in `PASSWORD = "…"`. No I/O."""

import re
from collections.abc import Iterator

#: A start and an end in some text.
Span = tuple[int, int]

#: In these files a value without quotes is an expression, and a copy's name may go on after the extension.
_SOURCE = re.compile(
    r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|rb|java|kts?|scala|swift|cs|php|c|cc|cpp|h|hpp|lua|dart|exs?|vue|svelte|tf"
    r"|p[lm])\b(?!.*(?:/|\.(?:ya?ml|ini|conf)\b))",
    re.IGNORECASE,
)
_TRANSLATIONS = re.compile(r"(?:^|/)(?:locales?|i18n|l10n|langs?|translations?)/", re.IGNORECASE)
#: Any word that is assigned to one of these is a secret.
_PASSWORD_NAME = re.compile(
    rb"(?:passw(?:or)?d|passphrase|(?:\b|_|db|pg|require)pass|(?:_|bind|root)pwd?|psk|secret"
    rb"|(?:api|secret)[_-]?key)(?:[_-]?(?:v?\d+|prod|production|staging|live|dev|base|admin|root|readonly))?$",
    re.IGNORECASE,
)
#: These need a value with digits in it, and all other names one that looks random.
_SECRET_NAME = re.compile(
    rb"(?:passw|secret)(?!.*(?:name|file|path|dir|id|ur[li]|ref|arn|type|field|hash|algo|version|encod))"
    rb"|(?:token|pwd?|_auth|authorization|credentials?|(?:access|encryption|jwt|private|signing)[_-]?key)$",
    re.IGNORECASE,
)
_JUDGED_BYTES = 100
# Every repetition below has a bound or gives nothing back, so the time stays in proportion to the text.
_BLANK = rb"[ \t]{0,80}+"
_SPACE = rb"\s{0,120}+"
_NAME_END = rb"""[\\"'`\]*]{0,3}""" + _BLANK
#: In a notebook, or in JSON within JSON, each quote has a backslash before it.
_QUOTED = (
    rb"""[bru@]?(?P<quote>"{3}|'{3}|\\?["'`])"""
    rb"(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\\\n])){4,}+)(?P=quote)"
)
_VALUE = rb"(?:" + _QUOTED + rb"|(?P<bare>[^\s\"'`]{4,100}))"
#: What may lie between a name and its value.
_OPERATORS = (
    # The second half of a pair of `name` and `value`, or a variable's default in Terraform.
    rb"(?:,|:" + _BLANK + rb"\{)?" + _SPACE + rb"\"?(?:ParameterV|[Vv])alue\"?" + _BLANK + rb"[:=]",
    rb"\{[^{}]{0,400}?\sdefault" + _BLANK + rb"=",
    # An equals sign, perhaps after a type, and perhaps before a bracket or a call that wraps a text.
    rb"(?::" + _BLANK + rb"[\w&\[\]|' ]{1,30}?|string|\[\w{0,30}\]|\{ get;[\w ;]{0,20}\})?" + _BLANK
    + rb"(?:=>|<-|(?:[:?]|\|\||\?\?)?=(?!=))"
    + rb"(?:" + _BLANK + rb"(?:[(\[\\]|\w{1,30}\(default=|ConvertTo-SecureString"
    + rb"|(?:Secret\w{0,6}|String::from|\[\]byte)\()?" + _SPACE + rb"(?=[\"']))?",
    # A colon: in the shell's `${NAME:-default}`, before a value on the next line, or with YAML's marks.
    rb":-(?=[^\s}]{1,200}\})",
    rb":" + _BLANK + rb"\r?\n" + _SPACE + rb"(?:- )?(?=[^\s:]{4,200}+,?\r?\n)",
    rb":(?:\*\*|" + _BLANK + rb"(?:[|>]-?\s" + _SPACE + rb"|&\w{1,40} |!!str |\[" + _SPACE + rb"(?=[\"'])))?",
)  # fmt: skip
_ASSIGNED = re.compile(_NAME_END + rb"(?:" + rb"|".join(_OPERATORS) + rb")" + _BLANK + _VALUE)
#: The text of an XML element, or of the one after it as in a property list.
_ELEMENT = re.compile(
    rb"(?:</(?:key|name)>" + _SPACE + rb"<(?:string|value)|(?P<attribute>[\"'])?(?: [^<>\n]{0,200}+)?)>"
    + _SPACE + rb"(?:<!\[CDATA\[)?(?P<bare>(?:(?!\]\]>)[^\s<>]){4,}+)(?:\]\]>)?" + _SPACE + rb"</"
)  # fmt: skip
#: An argument, a default, or the word after a flag.
_FOLLOWING = re.compile(
    rb"""["'`\])]{0,2}(?:""" + _BLANK + rb"(?:[,(]|\|\||\?\?|or )|[ \t])"
    + rb"(?:" + _SPACE + rb"(?:default=)?" + _QUOTED
    + rb"|" + _BLANK + rb"(?P<bare>[^\s\"'`=]{6,100}+={0,2}+)(?!(?<==)\S))"
)  # fmt: skip
#: The default in the shell's `${NAME:-default}`, from the dollar sign or from after the name.
_TO_BRACE = re.compile(rb"([^\n}]{0,200}+)\}")
_DEFAULT = re.compile(rb"\$\{\w{1,80}:?[-=]" + _TO_BRACE.pattern)
#: Whatever the syntax, a word in quotes soon after the name.
_NEARBY_BYTES = 160
_NEARBY = re.compile(rb"""(?<=["'`])[^\s"'`\\]{8,}+(?=\\?["'`])""")
_NEXT_IN_LIST = re.compile(rb"""(?:["']?\r?\n[ \t]{0,80}+- |["'],)""" + _SPACE + _VALUE + rb"(?![^\s,\]])")
#: The end of a line on which a string or a comment has begun.
_IN_TEXT = re.compile(
    rb"""(?:\A|\n)(?:[^\n"']|"[^\n"]*+"|'[^\n']*+')*?(?:"[^\n"]*|'[^\n']*|(?:# |// ).*)\Z"""
)
#: What comes before a setting that has its line to itself, and the rest of that line's value.
_LINE_START = re.compile(rb"(?:\A|\n)[ \t]*(?:export |- )?[\w.-]*\Z")
_LINE_REST = re.compile(rb"(?:[ \t]+[^\s#;\\]\S*)*")
_WORD_REST = re.compile(rb"[^\s\"'`<]*")
_STAND_IN = re.compile(
    rb"\$[{(].*|\$[A-Z_]+|\$[a-z_]+|.*\{\{.*|.*\{[A-Za-z_.\[\]]*\}.*|<.*>|\[.*\]|%\(?\w*\)?[s%]|![A-Za-z]+|(.)\1*"
    rb"|\?[A-Za-z_ ]+|.{0,3}|[A-Z]+(?:_[A-Z\d]{1,12}){3,}"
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
_DATA_BLOCK = re.compile(
    rb"^([ \t]*)(?:data|stringData):[ \t]*\r?\n((?:(?:\1[ \t]|[ \t]*#).*\n?|[ \t]*\r?\n)+)", re.MULTILINE
)
_DATA_VALUE = re.compile(
    rb"""^[ \t]+(?:[\w."'-]+:[ \t]+|(?![\w."'-]+:))([^\s|>{$#][^\r\n]{3,})""", re.MULTILINE
)
_JSON_DATA_BLOCK = re.compile(rb'"(?:data|stringData)":\s*+\{((?:[^"{}]|"(?:\\.|[^"\\])*+")*+)\}')
_JSON_DATA_VALUE = re.compile(rb'":\s*+"((?:\\.|[^"\\]){4,}+)"')


def is_translation(path: str) -> bool:
    """Whether a file holds a program's texts in some language, where "password" is only a label."""
    return _TRANSLATIONS.search(path) is not None


def is_stand_in(value: bytes) -> bool:
    """Whether a value is a template, a reference or a made-up example, to judge by its start."""
    return _STAND_IN.fullmatch(value[:_JUDGED_BYTES]) is not None


def value_after(path: str, text: bytes, name: Span) -> Iterator[Span]:
    """The secret that follows a name such as `password`, or those of a list."""
    assigned = _ASSIGNED.match(text, name[1]) or _ELEMENT.match(text, name[1])
    found = assigned or _FOLLOWING.match(text, name[1])
    before = text[max(name[0] - 80, 0) : name[1]]
    # In `<label for="password">`, the name is not the element's own.
    is_assigned = bool(assigned and not assigned.groupdict().get("attribute"))
    is_list = bool(assigned and re.search(rb"[:=]\s*[\[-]\s*[\"']?\Z", text[name[1] : _span(assigned)[0]]))
    secret = found and _judged(path, before, found, is_assigned=is_assigned)
    if not secret:
        yield from _nearby(text, _last_name(before), name[1])
    while secret:
        yield secret
        found = _NEXT_IN_LIST.match(text, secret[1]) if is_list else None
        secret = found and _judged(path, before, found, is_assigned=is_assigned)


def _nearby(text: bytes, name: bytes, start: int) -> Iterator[Span]:
    """The words in quotes that look like secrets, on the rest of a name's line and on the next."""
    if not (_PASSWORD_NAME.search(name) or _SECRET_NAME.search(name)):
        return
    line, *below = text[start : start + _NEARBY_BYTES].split(b"\n", 2)
    # The next line must go on with this one, and not give another name its value.
    goes_on = below and re.match(rb"""\s*(?:["'`][^\s:]*\s*$|[\w:"]*value\b)""", below[0])
    for word in _NEARBY.finditer(b"\n".join([line, below[0]]) if goes_on else line):
        is_chosen = _PASSWORD_NAME.search(name) and _looks_chosen(word[0]) and not word[0].islower()
        if not is_stand_in(word[0]) and (is_chosen or _looks_random(word[0], 20)):
            yield start + word.start(), start + word.end()


def _last_name(text: bytes) -> bytes:
    return re.split(rb"[^\w-]", text)[-1]


def _span(found: re.Match[bytes]) -> Span:
    return found.span("bare" if found["bare"] else "quoted")


def _judged(path: str, before: bytes, found: re.Match[bytes], *, is_assigned: bool) -> Span | None:
    """Where a value lies, if it is a secret. `before` ends with its name."""
    text, (start, end), is_bare = found.string, _span(found), bool(found["bare"])
    default = _DEFAULT.match(text, start)
    if default := default or (re.search(rb"\$\{\w+\Z", before) and _TO_BRACE.match(text, start)):
        (start, end), is_bare = default.span(1), False
    # Only the start of a long value is judged, so that the time stays in proportion to the text.
    value = text[start : min(end, start + _JUDGED_BYTES)]
    is_code = bool(is_bare and _SOURCE.search(path))
    is_setting = is_assigned and not is_code
    code = value if is_code else value.removesuffix(b";")
    if is_stand_in(value) or (is_bare and not is_setting and _EXPRESSION.search(code)):
        return None
    is_literal = not is_code or bool(_IN_TEXT.search(before))
    name = _last_name(before)
    if not (is_literal or is_assigned):
        return None
    if not _PASSWORD_NAME.search(name):
        is_chosen = is_assigned and is_literal and _SECRET_NAME.search(name) and _looks_chosen(value)
        is_secret = bool(is_chosen) or _looks_random(value, 12 if is_assigned else 20)
    elif is_setting and not is_translation(path):
        if is_bare and _LINE_START.search(before) and (rest := _LINE_REST.match(text, end)):
            value, end = value + rest[0][:_JUDGED_BYTES], rest.end()
        is_secret = not _is_label(name, value, text[end : end + 2])
    else:
        is_secret = _looks_random(value, 8) or (is_literal and _mixes_digits(value))
    rest = _WORD_REST.match(text, end) if is_secret and is_bare and found.re is not _ELEMENT else None
    return (start, rest.end() if rest else end) if is_secret else None


def key_after(text: bytes, header: Span) -> Iterator[Span]:
    """The lines of a private key. Its header alone also occurs in code that handles keys."""
    if found := _KEY_BODY.match(text, header[1]):
        yield header[0], found.end()


def kubernetes_values(text: bytes) -> Iterator[Span]:
    """Each value under `data` and `stringData`, in the documents that define a Secret."""
    for document in re.finditer(rb"(?s).+?(?:\n---|\Z)", text):
        if re.search(rb"kind:[ \t]+[\"']?Secret\b", document[0]):
            for block in _DATA_BLOCK.finditer(text, *document.span()):
                yield from (value.span(1) for value in _DATA_VALUE.finditer(text, *block.span(2)))
    if re.search(rb'"kind":\s*"Secret"', text):
        for block in _JSON_DATA_BLOCK.finditer(text):
            yield from (value.span(1) for value in _JSON_DATA_VALUE.finditer(text, *block.span(1)))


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


def _looks_chosen(value: bytes) -> bool:
    """Whether a value is like `Winter2026!`, and unlike code or a name such as `aws-ec2-token`."""
    is_name = re.fullmatch(rb"[a-z\d]+(?:[_.:-][a-z\d]+)+\W*", value) and _KEYWORD.search(value)
    return len(value) >= 8 and _mixes_digits(value) and not (is_name or _EXPRESSION.search(value))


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
