"""The mistakes in a row's settings that no schema can see: dropped keys and unexpanded variables."""

from collections.abc import Iterator

from harness.config.dialect import Dialect
from harness.config.environment import placeholder_fix, placeholder_name
from harness.config.merging import Drop
from harness.config.problems import Problem, Severity
from harness.config.rows import Row
from harness.config.schema import Schema
from harness.config.values import ABSENT, Place, dotted, leaves, place_in, same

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
        if dialect.dsh:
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
