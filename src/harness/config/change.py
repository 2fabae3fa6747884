"""Turns `set` and `unset` into edits of one layer. No I/O."""

from contextlib import suppress
from typing import Any

from harness.config.composed_config import ComposedConfig
from harness.config.difference import differences
from harness.config.document import EditRefused, PatchDocument
from harness.config.merging import dropped, merge_value
from harness.config.rows import Row
from harness.config.values import ABSENT, KeyPath, Layer, Map, is_mapping, look_up, place_in, plain


def with_value(value: Any, path: KeyPath, new: Any) -> Any:
    """A copy of `value` that has `new` at `path`. `ABSENT` deletes, and takes emptied mappings with it."""
    if not path:
        return new
    copy = plain(value) if is_mapping(value) else {}
    copy[path[0]] = with_value(copy.get(path[0]), path[1:], new)
    if copy[path[0]] is ABSENT or (new is ABSENT and copy[path[0]] == {}):
        del copy[path[0]]
    return copy


class LayerEdit:
    """The edits of one row in one file. A path starts at the row, as in `("config", "model")`."""

    def __init__(self, document: PatchDocument, composed: ComposedConfig, layer: Layer, row: Row) -> None:
        """`layer` is the document's, and the last of `composed`."""
        self._document = document
        self._layer = layer
        self._row = row
        self._schema = composed.schema(row)
        self._dsh = composed.dialect.dsh
        self._paths = write_paths(composed.patches[layer])
        steps = zip(row.edits, [None, *row.configs()], strict=False)
        #: This layer's edits of the settings, each with the settings before it.
        self._own = [(write, key, below) for (write, key), below in steps if write.place.layer is layer]

    def set(self, path: KeyPath, value: Any) -> PatchDocument:
        """Edit what the file already says of the row, or else add a patch."""
        row, inner = self._row, path[1:]
        now, last = row.fields.get("config"), row.writes[-1]
        with suppress(EditRefused):
            if inner and self._own:
                write, key, below = self._own[-1]
                at, new = self._edit(key, write[key], below, inner, value)
                return self._document.put((*self._paths[id(write)], key, *at), new)
            write = (None if inner else row.setter("disabled")) or last
            write = write if write.place.layer is self._layer else last
            if write.place.layer is self._layer:
                key, new = self._addition(now, inner, value, inserted=write is row.writes[0])
                return self._document.put((*self._paths[id(write)], key), new)
        key, new = self._addition(now, inner, value, inserted=False)
        return self._document.append({"id": row.fields["id"], key: new})

    def unset(self, path: KeyPath) -> PatchDocument:
        """Hand the key back to the lower layers."""
        document, inner = self._document, path[1:]
        own = [(write, "disabled") for write in self._row.writes if write.place.layer is self._layer]
        # From the last, so that a patch that goes does not move those still to be done.
        for write, key in reversed([(write, key) for write, key, _ in self._own] if inner else own):
            if key == "config":
                document = self._unset_in_config(document, write, inner)
            elif look_up(write, (key, *inner)) is not ABSENT:
                document = self._remove(document, write, (key, *inner))
        return document

    def _addition(self, now: Any, inner: KeyPath, value: Any, *, inserted: bool) -> tuple[str, Any]:
        """The key and value to add to a patch or row that says nothing of the setting yet."""
        if not inner:
            return "disabled", value
        if self._dsh or inserted:
            # dsh has only `config`, which must repeat the row's other settings to keep them.
            return "config", with_value(now, *self._edit("config", now, None, inner, value))
        return "merge", with_value(None, *self._edit("merge", None, now, inner, value))

    def _edit(self, key: str, written: Any, below: Any, inner: KeyPath, value: Any) -> tuple[KeyPath, Any]:
        """Where to put what in a `config` or `merge`, so that no other setting changes."""
        for length in range(1, len(inner)):
            at, rest = inner[:length], inner[length:]
            if key == "merge" and look_up(written, at) is None:
                return at, merge_value(look_up(below, at), with_value(None, rest, value))
            default = self._schema.default(at, None) if self._schema else None
            if key == "config" and default and look_up(written, at) is ABSENT:
                return at, with_value(default, rest, value)
        return inner, merge_value(look_up(below, inner), value) if key == "merge" else value

    def _unset_in_config(self, document: PatchDocument, write: Map, inner: KeyPath) -> PatchDocument:
        """Give a key of a `config` the lower layers' value. Deleting it would give the default."""
        first, _, lower = self._own[0]
        at, inherited = self._paths[id(write)], look_up(lower, inner)
        whole = with_value(write["config"], inner, inherited)
        written = look_up(write["config"], inner) is not ABSENT
        if inherited is ABSENT and not written:
            return document
        if write is first and not any(differences(whole, lower or {})):
            return self._remove(document, write, ("config",))
        if inherited is not ABSENT:
            drops_nothing = write is first and not any(dropped(lower, whole, write.place))
            if drops_nothing and not self._dsh and "merge" not in document.get(at):
                document = document.rename({(*at, "config"): "merge"})
                return self._remove(document, write, ("merge", *inner)) if written else document
            # A profile's value is not copied into the machine's patch, where it would reach every profile.
            if self._dsh or not place_in(lower, inner, write.place).layer.is_users:
                return document.put((*at, "config", *inner), inherited)
        return self._remove(document, write, ("config", *inner)) if written else document

    def _remove(self, document: PatchDocument, write: Map, path: KeyPath) -> PatchDocument:
        """Delete a key, with each mapping and patch that has nothing else to say."""
        at = self._paths[id(write)]
        now = document.get(at)
        # An empty `config` still says something: that the lower layers' settings are gone.
        while len(path) > (2 if path[0] == "config" else 1) and len(look_up(now, path[:-1])) == 1:
            path = path[:-1]
        bare = len(at) == len(path) == 1 and now.keys() <= {"id", "name", path[0]}
        return document.remove(at if bare else (*at, *path))


def write_paths(patches: list[Map]) -> dict[int, KeyPath]:
    """Where each patch, and each row that one inserts, stands in its file, by its `id()`."""
    found: dict[int, KeyPath] = {}

    def search(items: Any, path: KeyPath) -> None:
        for index, item in enumerate(items if isinstance(items, list) else ()):
            if isinstance(item, dict):
                found[id(item)] = (*path, index)
                for key in ("insert", "config"):
                    search(item.get(key), (*path, index, key))

    search(patches, ())
    return found
