"""Writes values and whole trees as block YAML that any reader takes for the same values."""

from collections.abc import Callable
from functools import cache
from typing import Any

from harness.config.scalars import write_flow, write_scalar
from harness.config.values import Layer, Map, Place, Seq, is_js

# Parsers look only this far for the colon of a key.
_LONGEST_SIMPLE_KEY = 250


class YamlWriter:
    """Writes block YAML. With `annotate`, each key is followed by its file and line, or `default`."""

    def __init__(self, *, annotate: bool = False, literals: bool = True) -> None:
        self._literals = literals
        self.lines: list[str] = []
        self._annotate = annotate
        self._labels: dict[Layer, str] = {}
        # Keys and defaults come again in every row.
        self._word = cache(write_scalar)

    def block(self, value: dict[str, Any] | list[Any], lead: str) -> None:
        """A collection that is not empty. `lead` starts its first line, and as many spaces the others."""
        pad = " " * len(lead)
        if isinstance(value, list):
            places = value.places if isinstance(value, Seq) else [None] * len(value)
            for item, place in zip(value, places, strict=True):
                self.item(item, lead, place)
                lead = pad
            return
        where, inner = value.places if isinstance(value, Map) else {}, pad + "  "
        for key, item in value.items():
            word = self._word(key)
            if len(word) > _LONGEST_SIMPLE_KEY:
                self.lines.append(f"{lead}? {word}")
                lead, word = pad, ""
            self._entry(f"{lead}{word}:", item, inner, self._note(where.get(key)))
            lead = pad

    def item(self, value: Any, lead: str, place: Place | None) -> None:
        if is_block(value):
            self.block(value, lead + "- ")
        else:
            self._entry(lead + "-", value, " " * (len(lead) + 2), self._note(place) if place else "")

    def _entry(self, head: str, value: Any, pad: str, note: str) -> None:
        if isinstance(value, str):
            if "\n" in value and self._literals and _fits_literal(value):
                self.lines.append(f"{head} {'|' if value.endswith(chr(10)) else '|-'}{note}")
                self.lines += (line and pad + line for line in value.removesuffix("\n").split("\n"))
            else:
                self.lines.append(f"{head} {self._word(value)}{note}")
        elif not isinstance(value, (dict, list)):
            self.lines.append(f"{head} {write_scalar(value)}{note}")
        elif is_block(value):
            self.lines.append(head + note)
            self.block(value, pad)
        else:
            self.lines.append(f"{head} {write_flow(value)}{note}")

    def _note(self, place: Place | None) -> str:
        if not self._annotate:
            return ""
        if place is None:
            return "  # default"
        layer, line = place
        label = self._labels.get(layer) or self._labels.setdefault(layer, one_line(layer.label))
        return f"  # {label}:{line}" if line else f"  # {label}"


def is_block(value: Any) -> bool:
    """Whether the value takes lines of its own."""
    return isinstance(value, (dict, list)) and bool(value) and not is_js(value)


def dump_yaml(rows: list[Any], value_of: Callable[[Any], Any]) -> str:
    """Top-level rows, under a comment wherever the layers that made them change."""
    writer = YamlWriter(annotate=True)
    previous = None
    for row in rows:
        layers = (row.place.layer, *row.patched_by)
        if layers != previous:
            patched = ", patched by " + ", ".join(layer.name for layer in layers[1:]) if layers[1:] else ""
            writer.lines.append(one_line(f"# == {layers[0].name}{patched}"))
            previous = layers
        writer.item(value_of(row), "", row.place)
    return "\n".join(writer.lines or ["[]"]) + "\n"


def _fits_literal(text: str) -> bool:
    return (
        text[0] not in " \n"
        and not text.endswith(("\n\n", " "))
        and " \n" not in text
        and text.replace("\n", "").isprintable()
    )


def one_line(text: str) -> str:
    """The text with escapes for what is not printable, such as a line end in a file's name."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
