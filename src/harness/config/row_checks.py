"""The mistakes in a row's settings that no schema can see: dropped keys and unexpanded variables."""

from collections.abc import Iterator
from typing import Any

from harness.config.dialect import Dialect
from harness.config.environment import placeholder_fix, placeholder_name
from harness.config.merging import Drop, overwritten_expressions
from harness.config.problems import Problem, Severity
from harness.config.rows import Row
from harness.config.schema import Schema
from harness.config.values import ABSENT, Map, Place, dotted, leaves, look_up, place_in, same

_KEYS_SHOWN = 20


def drop_problems(row: Row, drops: list[Drop], schema: Schema | None, dialect: Dialect) -> Iterator[Problem]:
    """One problem for each `config` behind these drops. It blocks the row if a key is guarded."""
    by_place: dict[Place, list[Drop]] = {}
    for drop in drops:
        by_place.setdefault(drop.dropped_at, []).append(drop)
    for place, own in by_place.items():
        guarded = [drop for drop in own if schema and not row.disabled and _is_guarded(drop, schema)]
        shown = own[:_KEYS_SHOWN]
        names = ", ".join(dotted(drop.path) for drop in shown) + (" and more" if own[_KEYS_SHOWN:] else "")
        message = f"this `config` replaces the whole config of {row.id}, and drops {names}"
        related = tuple((f"{dotted(drop.path)} was set by", drop.set_at) for drop in shown)
        fix = "Write `merge:` in place of `config:` to keep the lower keys, or restate each here."
        # A member of a group whose list was replaced is a new row, where `merge` has no effect.
        if dialect.dsh or place is row.writes[0].places.get("config", row.place):
            fix = "Restate here each key that should stay."
        if guarded:
            fix = f"`{dotted(guarded[0].path)}` decides where data goes or what may run. {fix}"
        severity = Severity.NO_EFFECT if guarded else Severity.WARNING
        yield Problem(severity, "dropped-keys", message, place, fix, related, blocks=bool(guarded))


def _is_guarded(drop: Drop, schema: Schema) -> bool:
    return (
        drop.set_at.layer.is_users
        and schema.is_guarded(drop.path)
        and not same(drop.value, schema.default(drop.path, ABSENT))
    )


def merge_problems(row: Row, schema: Schema | None) -> list[Problem]:
    """Each `merge` of the user's that loses a value from the environment, or resets a misspelt key."""
    found: list[Problem] = []
    for (write, key), below in zip(row.edits, [None, *row.configs()], strict=False):
        if key == "config":
            found.clear()
        elif write.place.layer.is_users:
            found += _lost_expressions(row, write, below, schema)
            found += _unknown_resets(row, write, below, schema) if schema else ()
    return found


def _lost_expressions(row: Row, write: Map, below: Any, schema: Schema | None) -> Iterator[Problem]:
    for path in overwritten_expressions(below, write["merge"]):
        name = dotted((row.id, *path)) if path else f"the config of {row.id}"
        message = f"{name} comes from the environment, so this `merge` replaces it instead of adding to it"
        fix = "Put these keys in the variable, or write the lower layer's value as a mapping."
        place = place_in(write, ("merge", *path), write.place)
        guarded = bool(schema and schema.is_guarded(path))
        severity = Severity.NO_EFFECT if guarded else Severity.WARNING
        yield Problem(severity, "dropped-keys", message, place, fix, blocks=guarded)


def _unknown_resets(row: Row, write: Map, below: Any, schema: Schema) -> Iterator[Problem]:
    """A null leaves no key behind, so validation never sees its name."""
    for path, value in leaves(write["merge"]):
        if value is not None or look_up(below, path) is not ABSENT or schema.at(path):
            continue
        if schema.word(path[:-1], "additionalProperties") is False:
            message = f"unknown setting {dotted((row.id, *path))}, so this null resets nothing"
            place, fix = place_in(write, ("merge", *path), write.place), "Correct it or delete it."
            typo = (str(path[-1]), schema.keys(path[:-1]))
            yield Problem(Severity.NO_EFFECT, "unknown-key", message, place, fix, typo=typo)


def placeholder_problems(row: Row, schema: Schema | None) -> Iterator[Problem]:
    """Each string of the user's that is a variable in some other program's spelling, such as `${NAME}`."""
    config = row.fields.get("config")
    for path, value in leaves(config, into_lists=True):
        if (name := placeholder_name(value)) and (place := place_in(config, path, row.place)).layer.is_users:
            secret = bool(schema and schema.is_secret(path)) and "{" not in value
            # A password may well begin with `$`. Even one that looks more like a variable is not shown.
            if secret and "_" not in value and "env" not in value:
                continue
            fix = placeholder_fix("NAME" if secret else name)
            message = f"{dotted((row.id, *path))} looks like a variable, but is used as plain text"
            blocks = bool(schema and schema.is_guarded(path))
            yield Problem(
                Severity.NO_EFFECT, "placeholder", message, place, fix, subject=(row.id, *path), blocks=blocks
            )
