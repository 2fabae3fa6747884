"""harness's own home: gathers a profile's bundles and schemas, and turns its rows into a `Profile`."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from harness.config.composed_config import ComposedConfig, SchemaFile
from harness.config.dialect import Commands, Dialect
from harness.config.problems import nearest
from harness.config.values import Layer, Scope, plain
from harness.profiles.cache import Inputs
from harness.profiles.homes import Bundles, Home
from harness.profiles.inventory import Inventory, take_inventory
from harness.profiles.manifest import (
    Manifest,
    harness_command,
    machine_patch_path,
    manifest_path,
    patch_path,
    read_manifest,
)
from harness.profiles.profile import PluginRow, Profile, Selection


class Stack(NamedTuple):
    """A composed profile, valid or not, with what is installed for it."""

    manifest: Manifest
    inventory: Inventory
    composed: ComposedConfig

    def profile(self) -> Profile:
        """The rows as a start in this environment gets them. Raises `ConfigError` with every error."""
        composed, manifest = self.composed, self.manifest
        composed.require_valid()
        labels = composed.labels()
        rows: list[PluginRow] = []
        disabled: list[PluginRow] = []
        missing: list[PluginRow] = []
        for row in composed.plugin_rows():
            if plugin := self.inventory.plugins.get(row.name):
                start = composed.start(row, os.environ)
                config, obstacle = plain(start.config), "\n".join(map(str, start.obstacles))
                made = PluginRow(labels[row], row.name, config, str(row.place), plugin.target, obstacle)
                (disabled if start.disabled else rows).append(made)
            elif row.name and not row.disabled:
                missing.append(PluginRow(labels[row], row.name, {}, str(row.place), self._meant(row.name)))
        layers = (layer.path for layer in composed.layers if layer.path)
        files = tuple(dict.fromkeys([*layers, *self.inventory.files]))
        # The host reports an obstacle when it mounts the row.
        warnings = tuple(composed.warnings([problem for problem in composed.problems if not problem.blocks]))
        others = tuple(disabled), tuple(missing)
        return Profile(
            manifest.profile, manifest.bundles, tuple(rows), warnings, files, manifest.folder, *others
        )

    def _meant(self, name: str) -> str:
        """The target of the installed plugin whose name this one may misspell."""
        # The built-in ones share a prefix that would make many names look alike.
        targets = {
            plugin.name: plugin.target for plugin in self.inventory.plugins.values() if plugin.distribution
        }
        return targets.get(nearest(name, targets, 0.75) or "", "")


class HarnessHome(Home):
    """The config folder. Each profile's packages are looked up once."""

    manifest_name = "profile.yml"
    misnamed = (*Home.misnamed, "cordis.yml")

    def __init__(self, manifest: Manifest | None = None) -> None:
        """`manifest` stands in for its profile's own, which then need not exist."""
        self._manifest = manifest
        self._installed: dict[str, tuple[Manifest, Inventory]] = {}

    def patch_path(self, profile: str | None) -> Path:
        return machine_patch_path() if profile is None else patch_path(profile)

    def profile_names(self, inputs: Inputs) -> list[str]:
        return inputs.profile_names()

    def dialect(self, profile: str) -> Dialect:
        return Dialect(
            Commands(
                list_rows=harness_command(profile, "--dump-config"),
                explain=harness_command(profile, "config", "explain"),
                set=harness_command(profile, "config", "set"),
                fix=harness_command(profile, "config", "fix"),
                check=harness_command(profile, "config", "check"),
                list_plugins=harness_command(profile, "plugin", "list"),
                add_plugin=harness_command(profile, "plugin", "add"),
                remove_plugin=harness_command(profile, "plugin", "remove"),
            )
        )

    def bundles(self, profile: str, inputs: Inputs) -> Bundles:
        inputs.watch(manifest_path(profile))
        _, inventory = self.installed(profile)
        for file in inventory.files:
            inputs.watch(file)
        layers = (Layer(Scope.BUNDLE, bundle.patch, bundle.name) for bundle in inventory.bundles)
        schemas = {name: _schema_file(plugin.schema, inputs) for name, plugin in inventory.plugins.items()}
        return Bundles([self.read(layer, inputs) for layer in layers], schemas)

    def installed(self, profile: str) -> tuple[Manifest, Inventory]:
        """A profile's manifest and what it finds. Raises `HarnessError` if that or a bundle is unusable."""
        if profile not in self._installed:
            given = self._manifest
            manifest = given if given and given.profile == profile else read_manifest(profile)
            self._installed[profile] = manifest, take_inventory(manifest)
        return self._installed[profile]


def compose(
    selection: Selection,
    inputs: Inputs | None = None,
    *,
    manifest: Manifest | None = None,
    scopes: Collection[Scope] | None = None,
) -> Stack:
    """Compose a profile of harness's own home. Raises as `HarnessHome.installed` does."""
    home = HarnessHome(manifest)
    composed = home.compose(selection, inputs, scopes)
    return Stack(*home.installed(selection.profile), composed)


def _schema_file(path: Path | None, inputs: Inputs) -> SchemaFile | None:
    return SchemaFile(path, inputs.read(path) or b"") if path else None
