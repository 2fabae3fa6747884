"""Finds every problem of a config: those of a start, and those that only a check looks for."""

from collections.abc import Iterator, Mapping
from itertools import takewhile

from harness.config.composed_config import ComposedConfig
from harness.config.merging import merged
from harness.config.problems import Problem, Severity, with_guesses
from harness.config.row_checks import drop_problems
from harness.config.rows import PATCH_KEYS, Row
from harness.config.values import look_up, same

_OF_THE_ENVIRONMENT = ("js", "unset-variable", "bad-variable")


def all_problems(composed: ComposedConfig, environment: Mapping[str, str]) -> list[Problem]:
    """The problems by layer and line, each typo with its likely meaning."""
    found = list(_with_slipped_settings(composed))
    first_rows: dict[str, Row] = {}
    for row in composed.plugin_rows():
        first_rows.setdefault(row.name, row)
        found += _harmless_drops(composed, row)
        found += _overridden_mistakes(composed, row)
        if row.name in composed.plugins and not composed.dialect.dsh:
            found += (
                it for it in composed.start(row, environment).obstacles if it.code in _OF_THE_ENVIRONMENT
            )
    for name, row in first_rows.items():
        if validator := composed.validator(name):
            with composed.blaming_schema(name):
                validator.check_schema()
            if reason := composed.broken_schemas.get(name):
                found.append(
                    Problem(Severity.NO_EFFECT, "bad-schema", reason, row.place, "Update the plugin.")
                )
    return list(with_guesses(composed.in_order(found)))


def _with_slipped_settings(composed: ComposedConfig) -> Iterator[Problem]:
    """The config's problems. An unknown key that is one of its row's settings is no mere warning."""
    slipped = {
        (write.places[key], key)
        for row in composed.plugin_rows()
        for write in row.writes
        for key in write
        if key not in PATCH_KEYS and (schema := composed.schema(row)) and key in schema.keys(())
    }
    for problem in composed.problems:
        if problem.code == "unknown-key" and problem.typo and (problem.place, problem.typo[0]) in slipped:
            fix = "It is a setting of this row: indent it under `config:` or `merge:`."
            problem = problem._replace(severity=Severity.NO_EFFECT, fix=fix, typo=None)
        yield problem


def _harmless_drops(composed: ComposedConfig, row: Row) -> Iterator[Problem]:
    """The drops that a start does not mention: of a bundle's keys, or from a row that is off."""
    by_user = (drop for drop in row.drops if drop.dropped_at.layer.is_users)
    drops = [drop for drop in by_user if row.disabled or not drop.set_at.layer.is_users]
    return drop_problems(row, drops, None, composed.dialect)


def _overridden_mistakes(composed: ComposedConfig, row: Row) -> list[Problem]:
    """Invalid settings that a later patch hides. They would stop everything on the day that it goes."""
    found = []
    if row.edits[1:] and (validator := composed.validator(row.name)):
        with composed.blaming_schema(row.name):
            for write, key in row.edits[:-1]:
                config = merged(None, write[key]) if key == "merge" else write[key]
                filled = validator.schema.fill(config)
                for problem in validator.problems(row.id, config, filled, write.places[key], complete=False):
                    path = tuple(takewhile(lambda step: isinstance(step, str), problem.subject[1:]))
                    # A rule between settings may be met only once a later `merge` has added its part.
                    if path and not same(look_up(config, path), look_up(row.fields["config"], path)):
                        message = f"{problem.message} (a later patch overrides it)"
                        found.append(problem._replace(severity=Severity.WARNING, message=message))
    return found
