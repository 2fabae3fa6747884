"""A patch file that can be changed without disturbing its comments, order, quoting or line ends.

An edit touches only the characters of its own value. Its result is then read again, and refused unless
it means exactly what was asked for.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from harness.config import splice
from harness.config.problems import ConfigError
from harness.config.read import read_patch_text
from harness.config.rows import identity
from harness.config.spans import Entry, Span, column, comments, find_spans, line_end
from harness.config.splice import Splice
from harness.config.text import split_lines
from harness.config.values import KeyPath, Layer, Map, Place, is_js, place_in, plain, same, truthy
from harness.errors import HarnessError


class EditRefused(HarnessError):
    """The text is written in a way, such as with a shared anchor, that makes the edit change more."""


class PatchDocument:
    """The text of a patch file. Each edit returns a new one.

    A path starts with a patch's position, as in `(0, "config")`.
    """

    def __init__(self, text: str, layer: Layer, patches: list[Map] | None = None) -> None:
        """Raises `ConfigError` for text that is no list of patches. Pass `patches` if it has been read."""
        self.text = text
        self.layer = layer
        #: Dicts and lists that also know their lines: `patch.place.line`, `patch.places[key].line`.
        self.patches: list[Map] = read_patch_text(text, layer) if patches is None else patches

    def get(self, path: KeyPath) -> Any:
        return _get(self.patches, path)

    def put(self, path: KeyPath, value: Any) -> "PatchDocument":
        """Set a key, or an item that is there. Missing mappings on the way are made."""
        wanted = plain(self.patches)
        holder = wanted
        for step, following in pairwise(path):
            inner = holder.get(step) if isinstance(holder, dict) else holder[step]
            if isinstance(following, str) and (not isinstance(inner, dict) or is_js(inner)):
                holder[step] = {}
            holder = holder[step]
        holder[path[-1]] = plain(value)
        if same(wanted, self.patches):
            return self
        chain = self._chain(path)
        entry = chain[-1][1]
        if len(chain) == len(path):
            if (
                entry.value.entries
                and comments(self.text, entry)
                and (edited := self._piecewise(path, value))
            ):
                return edited
        elif isinstance(self.get(path[: len(chain)]), dict) and self._can_grow(chain):
            key = str(path[len(chain)])
            addition = {key: _get(wanted, path[: len(chain) + 1])}
            splices = splice.add(self.text, entry.value, len(entry.value.entries or ()), addition)
            return self._checked(splices, wanted, path)
        return self._rewritten(chain, wanted, path)

    def insert(self, path: KeyPath, value: Any) -> "PatchDocument":
        """Add an item to a list. The path ends with the position that it is to have."""
        wanted = plain(self.patches)
        index = int(path[-1])
        _get(wanted, path[:-1]).insert(index, plain(value))
        if not self.patches:
            return self._checked(splice.fill_empty(self.text, self._root, wanted), wanted, path)
        chain = self._chain(path[:-1])
        if chain and (len(chain) < len(path) - 1 or not self._can_grow(chain)):
            return self._rewritten(chain, wanted, path)
        items = chain[-1][1].value if chain else self._top
        return self._checked(splice.add(self.text, items, index, [value]), wanted, path)

    def append(self, patch: Any) -> "PatchDocument":
        return self.insert((len(self.patches),), patch)

    def remove(self, *paths: KeyPath) -> "PatchDocument":
        """Delete keys and items. Their comments stay, and a file with no patch left says `[]`."""
        wanted = plain(self.patches)
        by_holder: dict[KeyPath, set[str | int]] = {}
        for path in sorted(paths, reverse=True):
            del _get(wanted, path[:-1])[path[-1]]
            by_holder.setdefault(path[:-1], set()).add(path[-1])
        splices: list[Splice] = []
        for at, steps in by_holder.items():
            chain, holder = self._chain(at), self.get(at)
            span = chain[-1][1].value if chain else self._top
            if chain and (
                len(chain) < len(at) or not span.entries or (span.is_block and len(steps) == len(holder))
            ):
                written = plain(self.get(at[: len(chain)]))
                for step in sorted(steps, reverse=True):
                    del _get(written, at[len(chain) :])[step]
                splices += splice.replace(self.text, *chain[-1], written)
            else:
                order = holder if isinstance(holder, dict) else range(len(holder))
                splices += splice.remove(
                    self.text, span, {index for index, step in enumerate(order) if step in steps}
                )
        return self._checked(splices, wanted, paths[0])

    def rename(self, keys: Mapping[KeyPath, str]) -> "PatchDocument":
        """Respell keys in place. The new ones must need no quotes."""
        wanted, splices = plain(self.patches), []
        for path, key in keys.items():
            holder = _get(wanted, path[:-1])
            holder[key] = holder.pop(path[-1])
            chain = self._chain(path)
            if len(chain) == len(path) and (old := chain[-1][1].key):
                splices.append(Splice(old.start, old.end, old.style + key + old.style))
        return self._checked(splices, wanted, next(iter(keys)))

    def replace(self, values: Mapping[KeyPath, Any]) -> "PatchDocument":
        """Give keys that are there other values."""
        wanted, splices = plain(self.patches), []
        for path, value in values.items():
            _get(wanted, path[:-1])[path[-1]] = value
            if len(chain := self._chain(path)) == len(path):
                splices += splice.replace(self.text, *chain[-1], value)
        return self._checked(splices, wanted, next(iter(values)))

    def find_inserted(self, row_id: Any) -> KeyPath | None:
        """The path of the last row with this id that the file inserts, in a group or not."""
        found = (path for path in self.inserted() if identity(self.get(path).get("id")) == identity(row_id))
        return max(found, default=None)

    def inserted(self) -> list[KeyPath]:
        """The path of every row that the file inserts, each group before its members."""

        def rows(path: KeyPath) -> list[KeyPath]:
            items, found = _get(self.patches, path[:-1]).get(path[-1]), []
            for index, row in enumerate(items if isinstance(items, list) else ()):
                if isinstance(row, dict):
                    found.append((*path, index))
                    found += rows((*path, index, "config")) if truthy(row.get("group")) else []
            return found

        return [path for index in range(len(self.patches)) for path in rows((index, "insert"))]

    def remove_inserted(self, path: KeyPath) -> "PatchDocument":
        """Delete an inserted row, and with it an `insert` that has no other."""
        alone = len(path) == 3 and len(self.get(path[:2])) == 1
        return self.remove(path[:1] if alone else path)

    def lift_as_overrides(self, paths: Sequence[KeyPath]) -> "PatchDocument":
        """Make rows of top-level inserts patches of their own, right after their `insert`, without `name`.

        Their comments go with them. A row that sets nothing is only deleted. The paths are in order.
        """
        by_patch: dict[int, list[KeyPath]] = {}
        for path in paths:
            by_patch.setdefault(int(path[0]), []).append(path)
        # First each row is copied to its new place. Then the originals and the names are deleted.
        wanted: list[Any] = []
        splices: list[Splice] = []
        leftovers: list[KeyPath] = []
        for index, patch in enumerate(plain(self.patches)):
            wanted.append(patch)
            if own := by_patch.get(index):
                at = len(wanted) - 1
                whole = len(own) == len(patch["insert"])
                leftovers += [(at,)] if whole else [(at, *path[1:]) for path in own]
                moved = [path for path in own if self.get(path).keys() - {"id", "name"}]
                leftovers += ((at + n, "name") for n, path in enumerate(moved, 1) if "name" in self.get(path))
                wanted += (plain(self.get(path)) for path in moved)
                splices += self._copied_after(index, moved, patch["insert"]) if moved else []
        return self._checked(splices, wanted, paths[0]).remove(*leftovers)

    def _copied_after(self, index: int, paths: list[KeyPath], rows: list[Any]) -> list[Splice]:
        """Copy rows to after their patch. One that takes its comments along leaves `{}` in `rows`."""
        chains = [self._chain(path) for path in paths]
        if len(chains[0]) < len(paths[0]) or not chains[0][-1][0].is_block:
            return splice.add(self.text, self._top, index + 1, [self.get(path) for path in paths])
        splices = []
        lines: list[str] = []
        for path, ((_, patch), *_, (_, entry)) in zip(paths, chains, strict=True):
            start, end = splice.start_with_comments(self.text, entry), line_end(self.text, entry.value.end)
            depth = column(self.text, entry.start)
            excess = depth - column(self.text, patch.start)
            lines += (line[:excess].lstrip(" ") + line[excess:] for line in split_lines(self.text[start:end]))
            splices.append(Splice(start, end, " " * depth + "- {}"))
            rows[int(path[-1])] = {}
        return [*splices, splice.add_lines(self.text, self._top, index + 1, lines)]

    @cached_property
    def _root(self) -> Span | None:
        return find_spans(self.text, self.layer)

    @property
    def _top(self) -> Span:
        assert self._root
        return self._root

    def _chain(self, path: KeyPath) -> list[tuple[Span, Entry]]:
        """Each collection on the path with its entry, for as far as the path is written out in place."""
        chain = []
        span: Span = self._top
        value: Any = self.patches
        for step in path:
            steps = list(value) if isinstance(value, dict) else range(len(span.entries or ()))
            if not span.entries or step not in steps or is_js(value):
                break
            entry = span.entries[steps.index(step)]  # type: ignore[arg-type]
            chain.append((span, entry))
            span, value = entry.value, value[step]
        return chain

    def _can_grow(self, chain: list[tuple[Span, Entry]]) -> bool:
        """An alias cannot, and an empty `{}` among blocks is better written anew as a block."""
        parent, entry = chain[-1]
        return bool(entry.value.entries) or (entry.value.flow and parent.flow)

    def _piecewise(self, path: KeyPath, value: Any) -> "PatchDocument | None":
        """Reach `value` entry by entry, so that the comments of those that stay keep their places."""
        old, edited = self.get(path), self
        if isinstance(old, dict) and isinstance(value, dict) and value and not is_js(value):
            for key, item in value.items():
                edited = edited.put((*path, key), item)
            for key in [key for key in old if key not in value]:
                edited = edited.remove((*path, key))
            return edited
        if isinstance(old, list) and isinstance(value, list) and value:
            for index, item in enumerate(value):
                ahead = [same(item, other) for other in edited.get(path)[index:]]
                if not any(ahead):
                    edited = edited.insert((*path, index), item)
                for _ in range(ahead.index(True) if any(ahead) else 0):
                    edited = edited.remove((*path, index))
            while len(edited.get(path)) > len(value):
                edited = edited.remove((*path, len(value)))
            return edited
        return None

    def _rewritten(self, chain: list[tuple[Span, Entry]], wanted: Any, path: KeyPath) -> "PatchDocument":
        splices = splice.replace(self.text, *chain[-1], _get(wanted, path[: len(chain)]))
        return self._checked(splices, wanted, path)

    def _checked(self, splices: Iterable[Splice], wanted: Any, path: KeyPath) -> "PatchDocument":
        try:
            edited = PatchDocument(splice.spliced(self.text, splices), self.layer)
            if same(edited.patches, wanted):
                return edited
        except ConfigError:
            pass
        index = int(path[0])
        place = Place(self.layer)
        if index < len(self.patches):
            place = place_in(self.patches[index], path[1:], self.patches[index].place)
        raise EditRefused(
            f"{place}: this cannot be changed without changing something else, such as an alias of it.\n"
            "Nothing was written. Edit the file by hand."
        )


def _get(value: Any, path: KeyPath) -> Any:
    for step in path:
        value = value[step]
    return value
