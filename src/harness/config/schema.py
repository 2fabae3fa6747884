"""Reads a plugin's JSON Schema: its defaults, its secret and guarded settings, and their types."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from harness.config.secrets import hide, mask_likely, telling_key
from harness.config.values import ABSENT, KeyPath, is_js, is_mapping, plain, rebuilt

Part = dict[str, Any]

# These apply to a value for certain, so defaults come from them alone. A secret may be marked in any branch.
_CERTAIN = ("allOf",)
_POSSIBLE = ("allOf", "anyOf", "oneOf", "then", "else")


class Schema:
    """A plugin's schema. Through `$ref` and `allOf`, several of its parts may describe one value."""

    def __init__(self, root: Part) -> None:
        self.root = root
        self._top = self._expand([root], _CERTAIN)
        self._has_secrets = any(part.get("writeOnly") is True for part in _all_parts(root))
        self._fillings: dict[tuple[int, ...], list[tuple[str, list[Part], Any]]] = {}

    def at(self, path: KeyPath, *, certain: bool = False) -> list[Part]:
        """The parts that describe the value at `path`. None do for a key that the schema does not know."""
        branches = _CERTAIN if certain else _POSSIBLE
        parts = self._expand([self.root], branches)
        for step in path:
            parts = self._below(parts, step, branches)
        return parts

    def keys(self, path: KeyPath = ()) -> list[str]:
        """The declared keys, but for those that are declared only to be refused."""
        parts = self.at(path)
        return [
            key
            for key in _keys(parts)
            if not any(part.get("not") in ({}, True) for part in self._below(parts, key, _CERTAIN))
        ]

    def word(self, path: KeyPath, keyword: str) -> Any:
        """The first value of `keyword`, such as the description, that the schema gives for `path`."""
        return next((part[keyword] for part in self.at(path) if keyword in part), None)

    def default(self, path: KeyPath, missing: Any) -> Any:
        return _default(self.at(path, certain=True), missing)

    def types(self, path: KeyPath) -> list[str]:
        kinds = [part["type"] for part in self.at(path) if "type" in part]
        return list(
            dict.fromkeys(name for kind in kinds for name in ([kind] if isinstance(kind, str) else kind))
        )

    def is_secret(self, path: KeyPath) -> bool:
        return any(_secret(self.at(path[:length])) for length in range(len(path) + 1))

    def is_guarded(self, path: KeyPath) -> bool:
        """Whether the setting, one around it or one inside it decides where data goes or what may run."""
        around = (part for length in range(len(path)) for part in self.at(path[:length]))
        inside = self._expand([inner for part in self.at(path) for inner in _all_parts(part)], _POSSIBLE)
        return any(part.get("x-guarded") is True for part in (*around, *inside))

    def secret_keys(self) -> set[str]:
        """The name of every key, at any depth, that holds a secret or a collection of them."""
        return {
            key
            for part in _all_parts(self.root)
            if isinstance(part.get("properties"), dict)
            for key, setting in part["properties"].items()
            if any(_secret(self._expand([inner], _POSSIBLE)) for inner in _all_parts(setting))
        }

    def fill(self, config: Any) -> Any:
        """`config` with every default that it lacks. The original is left as it is."""
        return self._fill({} if config is None else config, self._top, ())

    def mask(self, value: Any, path: KeyPath = ()) -> Any:
        """The value at `path` with its secrets hidden: those that are marked, and the likely ones."""
        if self._has_secrets:
            value = hide(value) if self.is_secret(path) else self._mask(value, self.at(path))
        return mask_likely(value, telling_key(path))

    @cached_property
    def targets(self) -> dict[int, Any]:
        """What each part's `$ref` points to, by the part's `id()`."""
        from harness.config.references import reference_targets

        return reference_targets(self.root)

    def _mask(self, value: Any, parts: list[Part]) -> Any:
        if _secret(parts):
            return hide(value)
        if not parts or not isinstance(value, (dict, list)) or is_js(value):
            return value
        return rebuilt(value, lambda step, item: self._mask(item, self._below(parts, step, _POSSIBLE)))

    def _fill(self, value: Any, parts: list[Part], inventing: tuple[tuple[int, ...], ...]) -> Any:
        """Add the defaults. `inventing` holds the schemas being filled, so that a recursive one ends."""
        if not parts or not isinstance(value, (dict, list)) or is_js(value):
            return value
        filled = rebuilt(
            value,
            lambda step, item: (
                self._fill(item, self._below(parts, step, _CERTAIN), inventing)
                if isinstance(item, (dict, list))
                else item
            ),
        )
        shape = tuple(map(id, parts))
        if getattr(value, "extends_default", False) and is_mapping(whole := _default(parts, None)):
            filled.update({key: plain(item) for key, item in whole.items() if key not in filled})
        if isinstance(filled, dict) and shape not in inventing:
            for key, below, default in self._filling(shape, parts):
                if key in filled:
                    continue
                if isinstance(default, (dict, list)):
                    filled[key] = (
                        self._fill(plain(default), below, (*inventing, shape)) if below else plain(default)
                    )
                elif default is not ABSENT:
                    filled[key] = default
                elif _keys(below):
                    made = self._fill({}, below, (*inventing, shape))
                    # An optional object that defaults cannot complete stays absent.
                    if made and all(name in made for part in below for name in part.get("required", ())):
                        filled[key] = made
        return filled

    def _filling(self, shape: tuple[int, ...], parts: list[Part]) -> list[tuple[str, list[Part], Any]]:
        if shape not in self._fillings:
            belows = ((key, self._below(parts, key, _CERTAIN)) for key in _keys(parts))
            self._fillings[shape] = [(key, below, _default(below, ABSENT)) for key, below in belows]
        return self._fillings[shape]

    def _below(self, parts: list[Part], step: str | int, branches: tuple[str, ...]) -> list[Part]:
        found: list[Any] = []
        for part in parts:
            if isinstance(step, int):
                leading = part.get("prefixItems", ())
                found.append(leading[step] if step < len(leading) else part.get("items"))
                continue
            own = [
                inner
                for pattern, inner in part.get("patternProperties", {}).items()
                if re.search(pattern, step)
            ]
            if step in part.get("properties", ()):
                own.insert(0, part["properties"][step])
            found += own or [part.get("additionalProperties")]
        return self._expand(found, branches)

    def _expand(self, schemas: list[Any], branches: tuple[str, ...]) -> list[Part]:
        parts: dict[int, Part] = {}
        waiting = schemas[::-1]
        while waiting:
            part = waiting.pop()
            if isinstance(part, dict) and id(part) not in parts:
                parts[id(part)] = part
                for keyword in branches:
                    branch = part.get(keyword, ())
                    waiting += [branch] if isinstance(branch, dict | bool) else branch[::-1]
                if "$ref" in part:
                    waiting.append(self.targets[id(part)])
        return list(parts.values())


def _default(parts: list[Part], missing: Any) -> Any:
    return next((part["default"] for part in parts if "default" in part), missing)


def _secret(parts: list[Part]) -> bool:
    return any(part.get("writeOnly") is True for part in parts)


def _keys(parts: list[Part]) -> list[str]:
    return list(dict.fromkeys(key for part in parts for key in part.get("properties", ())))


def _all_parts(value: Any) -> Iterator[Part]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _all_parts(item)
