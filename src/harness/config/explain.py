"""The history of a setting: who set it, and over which other values."""

from typing import Any, NamedTuple

from harness.config.composed_config import ComposedConfig
from harness.config.merging import merged_at
from harness.config.setting import Setting, require_known
from harness.config.values import ABSENT, KeyPath, Place, is_mapping, look_up, place_in
from harness.masking import MASK

_ROW_KEYS: dict[KeyPath, str] = {("disabled",): "Switches the row off; a group takes its members with it."}


class Version(NamedTuple):
    """A value that one layer, or the schema, gave a setting."""

    value: Any
    #: None for the schema's default.
    place: Place | None
    #: Whether it was written under `merge`, where null means the default.
    merges: bool = False


class Story(NamedTuple):
    """All that is known of one setting."""

    setting: Setting
    #: None where the setting has no value.
    current: Version | None
    #: The lower values of a mapping that the current one is merged over, the nearest first.
    merged_over: list[Version]
    #: The values that do not count, the nearest first.
    shadowed: list[Version]
    #: The `merge` whose null gave the setting back to its default.
    reset_at: Place | None
    description: str
    choices: list[Any]


def stories(composed: ComposedConfig, setting: Setting, *, secrets: bool) -> list[Story]:
    """The setting's story; for a whole row, or a mapping, also one for each key."""
    require_known(composed, setting)
    row, path = setting
    schema = composed.schema(row)
    if not path:
        keys = [] if row.is_group else composed.setting_keys(row)
        paths: list[KeyPath] = [("disabled",), *(("config", key) for key in keys)]
    else:
        inner = schema.keys(path[1:]) if schema and setting.in_config else []
        if is_mapping(written := look_up(row.fields, path)):
            inner = list(dict.fromkeys([*inner, *written]))
        paths = [path, *((*path, key) for key in inner)]
    return [_story(composed, Setting(row, each), secrets) for each in paths]


def _story(composed: ComposedConfig, setting: Setting, secrets: bool) -> Story:
    row, path = setting
    inner = path[1:] if setting.in_config else path
    schema = composed.schema(row) if setting.in_config else None

    def shown(version: Version) -> Version:
        # A key that the schema does not know may be a secret one, misspelt.
        if not secrets and schema and schema.secret_keys() and not schema.at(inner[:1]):
            return version._replace(value=MASK)
        return version if secrets else version._replace(value=composed.masked(row, version.value, inner))

    history = _history(setting)
    default = schema.default(inner, ABSENT) if schema else False if path == ("disabled",) else ABSENT
    value = look_up(composed.config(row) if setting.in_config else row.fields, inner)
    merged_over, reset_at = [], None
    if look_up(row.fields, path) is not ABSENT:
        last = history.pop(0)
        current: Version | None = Version(value, last.place)
        while history and last.merges and is_mapping(last.value) and is_mapping(history[0].value):
            merged_over.append(last := history.pop(0))
        history += [] if default is ABSENT else [Version(default, None)]
    else:
        value = default if value is ABSENT and not setting.in_config else value
        current = None if value is ABSENT else Version(value, None)
        if history and history[0].merges and history[0].value is None:
            reset_at = history.pop(0).place
    description = schema.word(inner, "description") if schema else _ROW_KEYS.get(path)
    choices = schema.word(inner, "enum") if schema else None
    lower = [*map(shown, merged_over)], [*map(shown, history)]
    return Story(setting, current and shown(current), *lower, reset_at, description or "", choices or [])


def _history(setting: Setting) -> list[Version]:
    """What each write says of the setting, the last first."""
    row, (key, *inner) = setting
    edits = row.edits if setting.in_config else [(write, str(key)) for write in row.writes if key in write]
    found = []
    for write, key in reversed(edits):
        value = (merged_at if key == "merge" else look_up)(write[key], tuple(inner))
        if value is not ABSENT:
            found.append(Version(value, place_in(write, (key, *inner), write.place), key == "merge"))
    return found
