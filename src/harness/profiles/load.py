"""Loads and dumps a profile. Unchanged input is answered from the cache, without a parser or a validator."""

from pathlib import Path
from typing import Any, NamedTuple

from harness.profiles.cache import Inputs, cached
from harness.profiles.manifest import Manifest
from harness.profiles.profile import PluginRow, Profile, Selection


class DumpOptions(NamedTuple):
    """What a dump shows, and in which form."""

    bundles_only: bool = False
    defaults: bool = True
    secrets: bool = False
    json: bool = False


def load(selection: Selection, *, manifest: Manifest | None = None) -> Profile:
    """The profile to start. Raises `HarnessError` with every error. A `manifest` stands in for its own."""

    def compute(inputs: Inputs) -> Any:
        from harness.profiles.stack import compose

        stack = compose(selection, inputs, manifest=manifest)
        profile, composed = stack.profile(), stack.composed
        # Values from the environment never reach the disk.
        if any(
            composed.has_expressions(row) for row in composed.plugin_rows() if row.name in composed.plugins
        ):
            inputs.complete = False
        rows = [[*map(tuple, some)] for some in (profile.rows, profile.disabled_rows, profile.missing_rows)]
        return (
            profile.bundles,
            rows,
            profile.warnings,
            [*map(str, profile.files)],
            str(profile.packages or ""),
        )

    bundles, rows, warnings, files, packages = compute(Inputs()) if manifest else cached(selection, compute)
    return Profile(
        selection.profile,
        bundles,
        tuple(PluginRow(*row) for row in rows[0]),
        warnings,
        tuple(map(Path, files)),
        Path(packages) if packages else None,
        tuple(PluginRow(*row) for row in rows[1]),
        tuple(PluginRow(*row) for row in rows[2]),
    )


def dump(selection: Selection, options: DumpOptions) -> tuple[str, list[str]]:
    """The composed rows as text, and the warnings. Raises as `load` does."""

    def compute(inputs: Inputs) -> tuple[str, list[str]]:
        import json
        from functools import partial

        from harness.config.render import dump_yaml
        from harness.profiles.stack import compose

        stack = compose(selection, inputs, scopes=() if options.bundles_only else None)
        stack.composed.require_valid()
        rows = stack.composed.tree.rows
        shown = partial(stack.composed.value, defaults=options.defaults, secrets=options.secrets)
        if options.json:
            return json.dumps(
                [*map(shown, rows)], ensure_ascii=False, indent=2
            ) + "\n", stack.composed.warnings()
        return dump_yaml(rows, shown), stack.composed.warnings()

    text, warnings = cached((selection, options), compute)
    return text, warnings


def row_settings(selection: Selection) -> dict[str, list[str]]:
    """Each row's id, with the keys of its settings: for completion. Errors in the patches do not stop it."""

    def compute(inputs: Inputs) -> dict[str, list[str]]:
        from harness.config.rows import walk
        from harness.profiles.stack import compose

        composed = compose(selection, inputs).composed
        return {row.id: composed.setting_keys(row) for row in walk(composed.tree.rows) if row.id}

    settings: dict[str, list[str]] = cached((selection, "settings"), compute)
    return settings
