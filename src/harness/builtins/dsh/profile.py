"""A dsh profile on disk, found and read as dsh does it."""

import json
import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.config.compose import Row, Tree, walk
from harness.config.mistakes import BY_FIX
from harness.config.problems import ConfigError, Severity
from harness.config.read import read_patches
from harness.config.values import Layer, Map, Place, Scope, shorten
from harness.errors import HarnessError

_PATCH = "cordis.patch.yml"
#: dsh makes these on first use, and keeps a patch file that is already there.
_SHIPPED_PROFILES = ("acp", "headless", "sdk", "sdk-minimal", "web")
#: The rows inside dsh's own program that a route's row might be named like.
_BUILT_IN_ROWS = ("llm", "llm-retry", "llm-pi-ai", "llm-deepseek", "llm-deepseek-account")


@dataclass(frozen=True, slots=True)
class DshProfile:
    home: Path
    name: str

    @classmethod
    def find(cls, name: str) -> "DshProfile":
        given = os.environ.get("DSH_HOME", "")
        home = Path(os.path.abspath(os.path.expanduser(given if given.strip() else "~/.dsh")))
        names = {*_SHIPPED_PROFILES, *(file.parent.name for file in home.glob("profiles/*/package.json"))}
        if name not in names:
            raise HarnessError(
                f"dsh has no profile {name!r} in {shorten(home)}; it has {', '.join(sorted(names))}. "
                "If dsh's home is elsewhere, set DSH_HOME."
            )
        return cls(home, name)

    @property
    def folder(self) -> Path:
        return self.home / "profiles" / self.name

    @property
    def patch(self) -> Path:
        return self.folder / _PATCH

    def own_rows(self) -> list[Row]:
        """The rows that the profile's own patch inserts."""
        return _rows(_read(Layer(Scope.PROFILE, self.patch)))

    def patches(self) -> list[Map]:
        """The patches of every layer that is a file, in dsh's order."""
        user = (Layer(Scope.PROFILE, self.patch), Layer(Scope.MACHINE, self.home / _PATCH))
        return [*self._bundle_patches(), *(patch for layer in user for patch in _read(layer))]

    def require_free(self, row_id: str, name: str) -> None:
        """Raise unless a row of this id and name would run, with all the overrides written for its id.

        dsh itself says nothing: of two rows with one id it runs the later, and it skips an override that
        comes before its row or has another `name`.
        """
        if row_id in _BUILT_IN_ROWS:
            raise HarnessError(f"dsh has a row {row_id} of its own. Give the route's row another id.")
        patches = self.patches()
        for row in _rows(patches):
            layer = row.place.layer
            if row.id == row_id and (row.name, layer.scope) != (name, Scope.PROFILE):
                removal = shlex.join(["dsh", "plugin", "--profile", self.name, "remove", layer.name])
                fix = f"Run `{removal}`" if layer.scope is Scope.BUNDLE else "Delete that row"
                raise HarnessError(
                    f"the plugin {row.name} already holds the id {row_id} in dsh, at {row.place}.\n"
                    f"{fix}, then connect again. Overrides that start with `- id: {row_id}` keep working."
                )
        for index, patch in enumerate(patches):
            if patch.get("id") != row_id:
                continue
            if patch.place.layer.scope is Scope.PROFILE and row_id in (r.id for r in _rows(patches[index:])):
                raise HarnessError(
                    f"{patch.place}: this override stands above the row {row_id}, so dsh skips it.\n"
                    "Move it to the end of the file, then connect again."
                )
            guard = str(patch.get("name") or name)
            # dsh's settings page guards its overrides with the URL that it made of a row's relative name.
            if guard != name and not guard.startswith("file:"):
                raise HarnessError(
                    f"{patch.places['name']}: this override of {row_id} is only for the plugin {guard}, so "
                    "dsh would skip it.\nDelete its `name:` key, then connect again."
                )

    def disabled_at(self, row_id: str) -> Place | None:
        """Where an override turns the row off, if that is the last word on it."""
        said = [patch for patch in self.patches() if patch.get("id") == row_id and "disabled" in patch]
        return said[-1].places["disabled"] if said and said[-1]["disabled"] is True else None

    def _bundle_patches(self) -> Iterator[Map]:
        for bundle in _declared(self.folder, "profile", "bundles"):
            package = self.folder / "node_modules" / bundle
            for file in _declared(package, "bundle", "patch"):
                with suppress(OSError, ConfigError):  # dsh leaves a broken bundle out
                    yield from _read(Layer(Scope.BUNDLE, package / file, bundle))


def _declared(package: Path, section: str, key: str) -> list[str]:
    """What a `package.json` says under `dsh`. dsh's own bundles, inside its program, have none."""
    try:
        value = json.loads((package / "package.json").read_bytes())["dsh"][section][key]
        return [value] if isinstance(value, str) else [str(item) for item in value]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _read(layer: Layer) -> list[Map]:
    if not (layer.path and layer.path.exists()):
        return []
    patches, problems = read_patches(layer.path.read_bytes(), layer)
    if errors := [problem for problem in problems if problem.severity is Severity.ERROR]:
        # `harness config fix` mends our files, not dsh's.
        raise ConfigError(*(error._replace(fix=error.fix.replace(BY_FIX, "").strip()) for error in errors))
    return patches


def _rows(patches: list[Map]) -> list[Row]:
    tree = Tree()
    for patch in patches:
        tree.apply(patch)
    return list(walk(tree.rows))
