"""Reads YAML text into values with their lines, by DeepSeek Harness's rules and within the limits."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from ruamel.yaml import events as yaml

from harness.config import limits
from harness.config.events import parse
from harness.config.problems import ConfigError, Problem, Severity
from harness.config.scalars import key_text, resolve
from harness.config.syntax_errors import look_alike
from harness.config.text import decode, encoding_of
from harness.config.values import JS, Layer, Map, Place, Scope, Seq, new_map, new_seq, placed

T = TypeVar("T")

_STANDARD = "tag:yaml.org,2002:"
_TAGGED: dict[str, tuple[type, ...]] = {
    "int": (int,),
    "float": (int, float),
    "bool": (bool,),
    "null": (type(None),),
}
_OPEN = object()
_WINDOWS_PATH = re.compile(r'"(?:[A-Za-z]:|\.\.?|~|%\w+%|\\\\[\w.-]+)\\\w\w')


def read_patches(data: bytes, layer: Layer, *, dsh: bool = False) -> tuple[list[Map], list[Problem]]:
    """The patches of one file, and what is wrong with it. A file that cannot be parsed has none.

    `dsh` also refuses the files that only DeepSeek Harness cannot read.
    """
    try:
        layer.text = decode(data, layer)
        if dsh and encoding_of(data)[1] != "utf-8":
            message = "dsh reads only UTF-8"
            return [], [Problem(Severity.ERROR, "encoding", message, Place(layer), "Save it as UTF-8.")]
        return _patches(layer.text, layer, may_be_empty=not dsh)
    except ConfigError as error:
        return [], list(error.problems)


def read_patch_text(text: str, layer: Layer) -> list[Map]:
    """The patches in `text`. Raises `ConfigError` unless all of it is a list of patches."""
    return _unless_errors(*_patches(text, layer))


def read_value(text: str, layer: Layer) -> Any:
    """The one document in `text`. Raises `ConfigError`."""
    return _unless_errors(*_document(text, layer))


def read_file(path: Path) -> Any:
    """The value of any YAML file of the user's. Raises `ConfigError` or `OSError`."""
    layer = Layer(Scope.PATCH, path)
    return read_value(decode(limits.read_bounded(path) or b"", layer), layer)


def _document(text: str, layer: Layer) -> tuple[Any, list[Problem]]:
    builder = parse(text, layer, lambda events: _Builder(events, text, layer))
    return builder.document, builder.problems


def _unless_errors(value: T, problems: list[Problem]) -> T:
    if errors := [problem for problem in problems if problem.severity is Severity.ERROR]:
        raise ConfigError(*errors)
    return value


def _patches(text: str, layer: Layer, *, may_be_empty: bool = True) -> tuple[list[Map], list[Problem]]:
    document, problems = _document(text, layer)
    if document is None and not may_be_empty:
        message, fix = "dsh does not start with a patch file that holds no list", "Write `[]` in it."
        problems.append(Problem(Severity.ERROR, "shape", message, Place(layer), fix, repairable=True))
    if document is None:
        return [], problems
    if not isinstance(document, Seq):
        return [], [_not_a_list(document, layer)]
    for patch, place in zip(document, document.places, strict=True):
        if not isinstance(patch, Map):
            fix = "Write `- id: ROW` and the keys to change, or `- insert:` and a list of rows."
            shape = Problem(Severity.ERROR, "shape", "a patch must be a mapping", place, fix)
            problems.append(look_alike(patch, place) or shape)
    return [patch for patch in document if isinstance(patch, Map)], problems


def _not_a_list(document: Any, layer: Layer) -> Problem:
    place = getattr(document, "place", Place(layer, 1))
    if lone := isinstance(document, Map) and ("id" in document or "insert" in document):
        message = "the file is one mapping with no leading `-`, but it must be a list of patches"
        fix = "Put `- ` before the first key and indent the rest by two spaces."
    else:
        message = "the file must be a list of patches"
        fix = "Begin each patch with `- id: ROW` or `- insert:`. A space must follow the dash."
    return look_alike(document, place) or Problem(
        Severity.ERROR, "shape", message, place, fix, repairable=lone
    )


class _Builder:
    """Builds one document from a parser's events."""

    def __init__(self, events: Iterator[Any], text: str, layer: Layer) -> None:
        self.problems: list[Problem] = []
        self.document: Any = None
        self._next = events.__next__
        self._text = text
        self._layer = layer
        self._place = Place(layer, 1)
        self._anchors: dict[str, Any] = {}
        self._values = self._aliased_values = self._aliased_text = 0
        self._next()
        if isinstance(self._next(), yaml.DocumentStartEvent):
            self.document = self._value(self._next(), 0)
            self._next()
            if isinstance(event := self._next(), yaml.DocumentStartEvent):
                self._at(event)
                self._stop("syntax", "a second YAML document starts here", "Delete the `---` line.")

    def _at(self, event: Any) -> Place:
        line = event.start_mark.line + 1
        if line != self._place.line:
            self._place = Place(self._layer, line)
        return self._place

    def _value(self, event: Any, depth: int) -> Any:
        self._values += 1
        if self._values > limits.MAX_VALUES:
            self._stop("limit", f"the file holds more than {limits.MAX_VALUES:,} values", "Split it.")
        kind, anchor = type(event), event.anchor
        if kind is yaml.ScalarEvent:
            if event.ctag:
                value = self._tagged(event)
            else:
                value = event.value if event.style else resolve(event.value)
            if event.style == '"':
                self._check_windows_path(event)
        elif kind is yaml.AliasEvent:
            return self._alias(event, depth)
        else:
            value = self._collection(event, depth)
        if anchor:
            self._anchors[anchor] = value
        return value

    def _collection(self, event: Any, depth: int) -> Any:
        place = self._at(event)
        self._check_depth(depth)
        is_list = type(event) is yaml.SequenceStartEvent
        if event.ctag and event.tag not in ("!", _STANDARD + ("seq" if is_list else "map")):
            self._bad_tag(event)
        if event.anchor:
            self._anchors[event.anchor] = _OPEN
        return self._list(place, depth + 1) if is_list else self._mapping(place, depth + 1)

    def _list(self, place: Place, depth: int) -> Seq:
        items = new_seq(place)
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.places.append(self._at(event))
            items.append(self._value(event, depth))
        return items

    def _mapping(self, place: Place, depth: int) -> Map:
        mapping = new_map(place)
        places = mapping.places
        while type(event := self._next()) is not yaml.MappingEndEvent:
            here = self._at(event)
            key = self._value(event, depth)
            if type(key) is not str:
                key = self._key(key, here)
            if "：" in key and (problem := look_alike(key, here)):
                self.problems.append(problem._replace(severity=Severity.WARNING))
            if key in places:
                related = (("first written at", places[key]), ("written again at", here))
                fix = "Keep one of them. If a new patch or row starts here, put `- ` before it."
                self.problems.append(
                    Problem(Severity.ERROR, "duplicate-key", f"duplicate key: {key}", here, fix, related)
                )
            places[key] = here
            mapping[key] = self._value(self._next(), depth)
        if JS in mapping and isinstance(mapping[JS], str):
            return placed({JS: mapping[JS]}, place)  # type: ignore[no-any-return]
        return mapping

    def _key(self, key: Any, place: Place) -> str:
        if isinstance(key, dict | list):
            message = "a list or mapping is used as a key, and so turns into meaningless text"
            fix = "Put a value such as `{{name}}` in quotes."
            self.problems.append(Problem(Severity.WARNING, "odd-key", message, place, fix))
        return key_text(key)

    def _tagged(self, event: Any) -> Any:
        word, name = event.value, event.tag.removeprefix(_STANDARD)
        bare = not word and not event.style
        if event.tag == "!":
            return None if bare else word
        if name == "str":
            return word
        if name == "js" and not bare:
            return placed({JS: word}, self._at(event))
        if name in ("seq", "map") and bare:
            return placed([] if name == "seq" else {}, self._at(event))
        value = resolve(word)
        if type(value) not in _TAGGED.get(name, ()):
            self._bad_tag(event)
        return value

    def _bad_tag(self, event: Any) -> None:
        tag = event.tag.replace(_STANDARD, "!!")
        if tag.removeprefix("!!") in (*_TAGGED, "js", "str", "seq", "map"):
            message, fix = f"the value does not fit its tag `{tag}`", "Correct the value, or delete the tag."
        else:
            # The tag is not repeated: it may be an unquoted password that starts with `!`.
            message = "a value starts with `!`, which makes it a tag that patch files do not have"
            fix = "Put text in quotes. An expression is written `!!js CODE`."
        self.problems.append(Problem(Severity.ERROR, "syntax", message, self._at(event), fix))

    def _check_windows_path(self, event: Any) -> None:
        """Warn of `"C:\\new\\tools"`, which is valid YAML but holds a line end and a tab."""
        if _WINDOWS_PATH.match(self._text, event.start_mark.index):
            message = "a backslash in this double-quoted Windows path was read as an escape"
            fix = r"Put it in single quotes: 'C:\new\tools'."
            self.problems.append(Problem(Severity.WARNING, "windows-path", message, self._at(event), fix))

    def _alias(self, event: Any, depth: int) -> Any:
        self._at(event)
        if event.anchor not in self._anchors:
            fix = "Define it above with `&`. If the value is text that starts with `*`, put it in quotes."
            self._stop("syntax", "an alias names no anchor", fix)
        if self._anchors[event.anchor] is _OPEN:
            self._stop("syntax", "an alias stands inside the value that it names", "Write the value out.")
        self._charge(self._anchors[event.anchor], depth)
        # Sharing is safe: composing never changes a value that was read.
        return self._anchors[event.anchor]

    def _charge(self, value: Any, depth: int) -> None:
        """Count an aliased value as if it were written out, since a dump will write it out."""
        self._aliased_values += 1
        if isinstance(value, str):
            self._aliased_text += len(value)
        if self._aliased_values > limits.MAX_ALIASED_VALUES or self._aliased_text > limits.MAX_ALIASED_TEXT:
            size = f"{limits.MAX_ALIASED_VALUES:,} values or {limits.MAX_ALIASED_TEXT >> 20} MiB of text"
            self._stop("limit", f"aliases expand to more than {size}", "Use fewer aliases of aliases.")
        if isinstance(value, dict | list):
            self._check_depth(depth)
            for item in [*value, *value.values()] if isinstance(value, dict) else value:
                self._charge(item, depth + 1)

    def _check_depth(self, depth: int) -> None:
        if depth >= limits.MAX_DEPTH:
            self._stop("limit", f"values nest more than {limits.MAX_DEPTH} levels deep", "Flatten them.")

    def _stop(self, code: str, message: str, fix: str) -> NoReturn:
        raise ConfigError(*self.problems, Problem(Severity.ERROR, code, message, self._place, fix))
