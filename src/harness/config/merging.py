"""How `merge` changes a row's settings (JSON Merge Patch, RFC 7396), and what a `config` drops."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from harness.config.values import ABSENT, KeyPath, Map, Place, is_js, is_mapping, look_up, new_map


class Drop(NamedTuple):
    """A setting that is gone because a later `config` replaced the row's settings without it."""

    #: Within `config`.
    path: KeyPath
    value: Any
    set_at: Place
    dropped_at: Place


def merged(below: Any, patch: Map) -> Map:
    """A copy of `below` with the changes of `patch`. Each key keeps the place where it was last set."""
    result = new_map(patch.place, below if is_mapping(below) else None)
    result.extends_default = below is None or getattr(below, "extends_default", False)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
            result.places.pop(key, None)
        else:
            result[key] = merged(result.get(key), value) if is_mapping(value) else value
            result.places[key] = patch.places[key]
    return result


def merge_value(below: Any, wanted: Any) -> Any:
    """What to write under `merge` so that `below` becomes `wanted`."""
    if not (is_mapping(below) and is_mapping(wanted)):
        return wanted
    changed = {key: merge_value(below.get(key), value) for key, value in wanted.items()}
    return changed | {key: None for key in below if key not in wanted}


def merged_at(patch: Any, path: KeyPath) -> Any:
    """What a `merge` says of a setting: a value, None if it resets it or a mapping around it, or `ABSENT`."""
    if any(look_up(patch, path[:length]) is None for length in range(1, len(path))):
        return None
    return look_up(patch, path)


def dropped(below: Any, config: Any, place: Place, path: KeyPath = ()) -> Iterator[Drop]:
    """Each value of `below` that `config`, which stands at `place`, leaves out."""
    for key, value in below.items() if is_mapping(below) else ():
        kept = config.get(key, ABSENT) if is_mapping(config) else ABSENT
        # A key that is restated as `{}`, or as no mapping, plainly has none of its old members.
        if is_mapping(value) and value and (kept is ABSENT or (kept and is_mapping(kept))):
            yield from dropped(value, kept, place, (*path, key))
        elif kept is ABSENT:
            yield Drop((*path, key), value, below.places[key], place)


def overwritten_expressions(below: Any, patch: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    """Where a `merge` has a mapping over a `!!js` value, which it replaces instead of extending."""
    if is_mapping(patch) and is_js(below):
        yield path
    elif is_mapping(patch) and is_mapping(below):
        for key, value in patch.items():
            yield from overwritten_expressions(below.get(key), value, (*path, key))


def restates(settings: Any, path: KeyPath) -> bool:
    """Whether a `config` or `merge` has its own word on a setting, or on the whole mapping around it."""
    for key in path:
        if not is_mapping(settings) or key not in settings:
            return False
        settings = settings[key]
        if not (settings and is_mapping(settings)):
            break
    return True
