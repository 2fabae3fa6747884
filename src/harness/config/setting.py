"""Finds the row and the key that `ID.KEY` on a command line names."""

import re
from typing import Any, NamedTuple

from harness.config.composed_config import ComposedConfig
from harness.config.problems import did_you_mean
from harness.config.rows import ROW_KEYS, Row, walk
from harness.config.schema import Schema
from harness.config.values import ABSENT, KeyPath, dotted, look_up
from harness.errors import HarnessError

_DOT = re.compile(r"(?<!\\)\.")


class Setting(NamedTuple):
    """A row, or one key of it."""

    row: Row
    #: From the row's own keys, as in `("config", "model")` or `("disabled",)`. Empty for the whole row.
    path: KeyPath

    @property
    def in_config(self) -> bool:
        return self.path[:1] == ("config",)

    @property
    def name(self) -> str:
        return dotted((self.row.id, *(self.path[1:] if self.in_config else self.path)))


def find_setting(composed: ComposedConfig, address: str) -> Setting:
    """The setting at an address. Ids and keys may hold dots, so the longest one that exists counts."""
    words = [word.replace("\\.", ".") for word in _DOT.split(address)]
    rows = {row.id: row for row in walk(composed.tree.rows) if row.id}
    length = next((n for n in range(len(words), 0, -1) if ".".join(words[:n]) in rows), 0)
    if not length:
        owners = [name for name, row in rows.items() if words[0] in composed.setting_keys(row)]
        meant = " or ".join(f"`{name}.{address}`" for name in owners[:3])
        hint = f"Did you mean {meant}? " if meant else did_you_mean(words[0], rows)
        lister = composed.dialect.commands.list_rows
        raise HarnessError(f"no row has the id `{words[0]}`.\n{hint}`{lister}` lists the rows.")
    row, words = rows[".".join(words[:length])], words[length:]
    if "" in words:
        raise HarnessError(f"`{address}` has an empty key. Write ID.KEY.")
    if (
        words
        and words[0] in ROW_KEYS
        and (words[0] == "disabled" or words[0] not in composed.setting_keys(row))
    ):
        if words[0] != "config":
            return Setting(row, tuple(words))
        words = words[1:]
    if not words:
        return Setting(row, ())
    return Setting(row, ("config", *_keys(words, composed.schema(row), composed.config(row))))


def require_known(composed: ComposedConfig, setting: Setting) -> None:
    """Refuse a key of `config` that no schema describes and that no layer has written."""
    row, path = setting
    schema = composed.schema(row)
    if (
        setting.in_config
        and not (schema and schema.at(path[1:]))
        and look_up(composed.config(row), path[1:]) is ABSENT
        and all(look_up(write[key], path[1:]) is ABSENT for write, key in row.edits)
    ):
        known = schema.keys(path[1:-1]) if schema else composed.setting_keys(row)
        raise HarnessError(
            f"row {row.id} has no setting `{dotted(path[1:])}`.\n"
            f"{did_you_mean(str(path[-1]), known)}"
            f"`{composed.dialect.commands.explain} {row.id}` lists its settings."
        )


def _keys(words: list[str], schema: Schema | None, config: Any) -> KeyPath:
    path: KeyPath = ()
    while words:
        written = look_up(config, path)
        known = {*(schema.keys(path) if schema else ()), *(written if isinstance(written, dict) else ())}
        length = next((n for n in range(len(words), 0, -1) if ".".join(words[:n]) in known), 0)
        if schema and ".".join(words[:length]) not in schema.keys(path):
            # A key of a map of scalars takes all the rest: `gpt-4.1` is no member of `gpt-4`.
            types = schema.types((*path, ".".join(words)))
            length = len(words) if types and "object" not in types else length
        length = length or 1
        path, words = (*path, ".".join(words[:length])), words[length:]
    return path
