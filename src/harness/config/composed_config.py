"""Composes layers into validated rows. A start, a dump and a check all come through here. No I/O."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from harness.config.dialect import Dialect
from harness.config.problems import ConfigError, Problem, Severity, brief
from harness.config.read import read_patches
from harness.config.row_checks import drop_problems, merge_problems, placeholder_problems
from harness.config.rows import ROW_KEYS, Row, walk
from harness.config.schema import Schema
from harness.config.secrets import hide, mask_likely, telling_key
from harness.config.syntax_errors import look_alike
from harness.config.tree import Tree
from harness.config.validate import SettingsValidator
from harness.config.values import KeyPath, Layer, Map, is_js, js_paths, new_map


class LayerContent(NamedTuple):
    """A layer with what its file holds."""

    layer: Layer
    #: The file's bytes, None for a file that need not exist and does not, or why it cannot be read.
    content: bytes | Problem | None


class SchemaFile(NamedTuple):
    """A plugin's schema, not yet parsed."""

    path: Path
    content: bytes


class Start(NamedTuple):
    """What a row starts with, in one environment."""

    #: With defaults, also for each expression that has no value.
    config: Any
    #: Why it cannot start. Empty when it can, and when it is off.
    obstacles: list[Problem]
    disabled: bool


class ComposedConfig:
    """The rows that some layers give. It holds its problems, so that a broken config can be explained."""

    def __init__(
        self,
        contents: Sequence[LayerContent],
        plugins: Mapping[str, SchemaFile | None],
        dialect: Dialect,
        overrides: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self.layers = [each.layer for each in contents]
        self.plugins = plugins
        self.dialect = dialect
        self.tree = Tree(dialect)
        self.problems = self.tree.problems
        self.patches: dict[Layer, list[Map]] = {}
        #: The layers whose files gave errors in place of patches.
        self.unread: list[Layer] = []
        self._validators: dict[str, SettingsValidator] = {}
        #: Why a plugin's schema is of no use, by the plugin's name.
        self.broken_schemas: dict[str, str] = {}
        self._filled: dict[Row, Any] = {}
        self._obstacles: dict[Row, list[Problem]] = {}
        for layer, content in contents:
            self._apply(layer, content)
        self.tree.override(overrides or {})
        for row in walk(self.tree.rows):
            if row.is_group:
                self._check_group(row)
            elif row.stray is None:
                self._check_row(row)
        if dialect.dsh:
            # dsh's bundles are its makers' business, except where two of them collide.
            self.problems[:] = [
                it
                for it in self.problems
                if it.code == "duplicate-id" or not it.place or it.place.layer.is_users
            ]
        for index, problem in enumerate(self.problems):
            if problem.repairable and problem.place and problem.place.layer.is_users:
                fix = f"{problem.fix} `{dialect.commands.fix}` does that for you."
                self.problems[index] = problem._replace(fix=fix)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity is Severity.ERROR]

    def require_valid(self) -> None:
        if errors := self.errors:
            raise ConfigError(*self.in_order(errors))

    def warnings(self, problems: Sequence[Problem] | None = None) -> list[str]:
        """These problems, or all that are no errors, ready to print."""
        if problems is None:
            problems = [problem for problem in self.problems if problem.severity is not Severity.ERROR]
        return brief(self.in_order(problems), self.dialect.commands.check)

    def in_order(self, problems: Sequence[Problem]) -> list[Problem]:
        """The problems sorted by layer, then by line."""
        ranks = {layer: rank for rank, layer in enumerate(self.layers)}

        def position(problem: Problem) -> tuple[int, int]:
            return (
                (ranks.get(problem.place.layer, len(ranks)), problem.place.line) if problem.place else (-1, 0)
            )

        return sorted(problems, key=position)

    def plugin_rows(self) -> Iterator[Row]:
        """Every row that is meant to name a plugin, enabled or not."""
        return (row for row in walk(self.tree.rows) if row.stray is None and not row.is_group)

    def labels(self) -> dict[Row, str]:
        """A unique name for each row that a reload keeps: its id, or else its plugin and a number."""
        taken, numbers, found = self.tree.ids, Counter[str](), {}
        for row in walk(self.tree.rows):
            label = row.id
            if not (label and (isinstance(row.fields["id"], str) or label not in taken)):
                while not label or label in taken:
                    numbers[row.name] += 1
                    label = f"{row.name}#{numbers[row.name]}"
            found[row] = label
        return found

    def validator(self, plugin: str) -> SettingsValidator | None:
        """A plugin's validator. None if it is not installed, or has no usable schema."""
        file = self.plugins.get(plugin)
        if file and plugin not in self._validators and plugin not in self.broken_schemas:
            with self.blaming_schema(plugin):
                root = json.loads(file.content)
                if not isinstance(root, dict):
                    raise ValueError("it must be a JSON object")
                self._validators[plugin] = SettingsValidator(Schema(root), self.dialect.commands)
        return None if plugin in self.broken_schemas else self._validators.get(plugin)

    def schema(self, row: Row) -> Schema | None:
        validator = None if row.is_group else self.validator(row.name)
        return validator.schema if validator else None

    @contextmanager
    def blaming_schema(self, plugin: str) -> Iterator[None]:
        """Mark the plugin's schema as broken if the block raises, so that only its own rows fail."""
        try:
            yield
        except Exception as error:
            file = self.plugins.get(plugin)
            reason = str(error).partition("\n")[0][:200]
            self.broken_schemas[plugin] = f"the schema {file and file.path} is broken: {reason}"

    def config(self, row: Row) -> Any:
        """The row's `config`, with the schema's defaults."""
        return self._filled.get(row, row.fields.get("config"))

    def setting_keys(self, row: Row) -> list[str]:
        """The keys that the schema declares, then any others that were written."""
        schema, config = self.schema(row), self.config(row)
        declared = schema.keys() if schema else []
        return list(dict.fromkeys([*declared, *(config if isinstance(config, dict) else ())]))

    def has_expressions(self, row: Row) -> bool:
        """Whether the row's start depends on the environment."""
        switches = (owner.fields.get("disabled") for owner in row.lineage())
        return any(map(is_js, switches)) or bool(js_paths(row.fields.get("config")))

    def start(self, row: Row, environment: Mapping[str, str]) -> Start:
        """Evaluate and validate the expressions of a row whose plugin is installed."""
        config, disabled, problems = self.config(row), row.disabled, self._obstacles.get(row, [])
        if self.has_expressions(row):
            from harness.config.expressions import Evaluation

            found = Evaluation(row, self.schema(row), environment)
            config, disabled, problems = found.config, found.disabled, [*problems, *found.problems]
            if validator := self.validator(row.name):
                with self.blaming_schema(row.name):
                    config, place = validator.schema.fill(config), row.fields.places.get("config", row.place)
                    if not (disabled or found.problems):
                        problems += validator.problems(
                            row.id or row.name,
                            found.config,
                            config,
                            place,
                            complete=True,
                            variables=found.variables,
                        )
        return Start(config or {}, [] if disabled else [it for it in problems if it.blocks], disabled)

    def value(self, row: Row, *, defaults: bool, secrets: bool) -> Any:
        """The row as a dump shows it."""
        if row.stray is not None:
            return row.stray if secrets else mask_likely(row.stray)
        config = self.config(row) if defaults else row.fields.get("config")
        shown = new_map(row.place, row.fields)
        if not secrets:
            for key, item in row.fields.items():
                if key not in ("id", "config"):
                    # A setting that slipped out from under `config` is as secret as it was there.
                    shown[key] = mask_likely(item) if key in ROW_KEYS else self.masked(row, item, (key,))
        if row.children is not None:
            shown["config"] = [
                self.value(child, defaults=defaults, secrets=secrets) for child in row.children
            ]
            shown.places.setdefault("config", row.children[0].place if row.children else row.place)
        elif config or "config" in shown:
            shown["config"] = config if secrets else self.masked(row, config)
        return shown

    def masked(self, row: Row, value: Any, path: KeyPath = ()) -> Any:
        """A value at `path` of the row's `config`, fit to show."""
        if schema := self.schema(row):
            with self.blaming_schema(row.name):
                return schema.mask(value, path)
        # A broken schema cannot say which settings are secret, so all are.
        return hide(value) if row.name in self.broken_schemas else mask_likely(value, telling_key(path))

    def _apply(self, layer: Layer, content: bytes | Problem | None) -> None:
        patches: list[Map] = []
        problems = [content] if isinstance(content, Problem) else []
        if isinstance(content, bytes):
            patches, problems = read_patches(content, layer, dsh=self.dialect.dsh)
        self.patches[layer] = patches
        self.problems += problems
        if problems and not patches:
            self.unread.append(layer)
        for patch in patches:
            self.tree.apply(patch)

    def _check_group(self, row: Row) -> None:
        places = row.fields.places
        if row.name in self.plugins:
            message = f"`group` makes row {row.id} a group, so its plugin does not run"
            place, fix = places["group"], "Delete `group`, or move the plugin to a row inside it."
        elif row.children is None and row.fields.get("config") is not None:
            message = "a group's `config` must be a list of rows"
            place, fix = places["config"], "Begin each row under it with `- `."
        else:
            return
        if not row.disabled:
            self.problems.append(Problem(Severity.NO_EFFECT, "bad-group", message, place, fix))

    def _check_row(self, row: Row) -> None:
        found = []
        if row.name in self.plugins:
            found = self._invalid_settings(row)
        elif not (row.disabled or self.dialect.dsh):
            found = [self._missing_plugin(row)]
        if (row.drops or row.name in self.plugins) and not row.disabled:
            with self.blaming_schema(row.name):
                found += self._suspect_settings(row, {problem.subject for problem in found})
        if (reason := self.broken_schemas.get(row.name)) and not row.disabled:
            fix = "Update the plugin, or disable the row."
            found.append(Problem(Severity.NO_EFFECT, "bad-schema", reason, row.place, fix, blocks=True))
        self.problems += found
        if obstacles := [problem for problem in found if problem.blocks]:
            self._obstacles[row] = obstacles

    def _suspect_settings(self, row: Row, faulted: set[KeyPath]) -> Iterator[Problem]:
        """The user's keys that were dropped, and strings that were meant to read a variable."""
        if drops := [drop for drop in row.drops if drop.set_at.layer.is_users]:
            yield from drop_problems(row, drops, self.schema(row), self.dialect)
        if row.name in self.plugins:
            yield from merge_problems(row, self.schema(row))
            yield from (it for it in placeholder_problems(row, self.schema(row)) if it.subject not in faulted)

    def _invalid_settings(self, row: Row) -> list[Problem]:
        written = row.fields.get("config")
        place = row.fields.places.get("config", row.place)
        if written is not None and not isinstance(written, dict):
            message = f"the config of {row.id or row.name} must be a mapping"
            fix = "Write one `key: value` on each line under `config:`, with a space after the colon."
            return [look_alike(written, place) or Problem(Severity.ERROR, "bad-value", message, place, fix)]
        found = []
        if validator := self.validator(row.name):
            # In dsh, a row that links to one of ours holds only what it adds to that row's settings.
            complete = not (row.disabled or self.dialect.dsh)
            with self.blaming_schema(row.name):
                filled = self._filled[row] = validator.schema.fill(written)
                found = validator.problems(row.id or row.name, written, filled, place, complete=complete)
        # A bundle may leave a required setting to its user, who can set it only once the bundle is in.
        replaced = any(key == "config" and write.place.layer.is_users for write, key in row.edits)
        left_open = not (replaced or row.place.layer.is_users)
        return [
            problem._replace(severity=Severity.NO_EFFECT, blocks=True)
            if left_open and problem.code == "missing-setting"
            else problem
            for problem in found
        ]

    def _missing_plugin(self, row: Row) -> Problem:
        who = f"row {row.id}" if row.id else "the row"
        place = row.fields.places.get("name", row.place)
        if not row.name:
            fix = f"Give it a `name`; `{self.dialect.commands.list_plugins}` shows what is installed."
            return Problem(Severity.NO_EFFECT, "no-plugin", f"{who} names no plugin", place, fix)
        message = f"{who} names the plugin `{row.name}`, which is not installed"
        fix = f"Install it with `{self.dialect.commands.add_plugin}`, or set `disabled: true`."
        return Problem(Severity.NO_EFFECT, "no-plugin", message, place, fix, typo=(row.name, self.plugins))
