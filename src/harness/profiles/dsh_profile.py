"""A DeepSeek Harness profile on disk: its files, and the rows that they insert. It never runs dsh."""

import json
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.config.dialect import Commands, Dialect
from harness.config.document import PatchDocument
from harness.config.problems import ConfigError, Severity
from harness.config.read import read_patches
from harness.config.rows import Row, walk
from harness.config.tree import Tree
from harness.config.values import JS, Layer, Map, Place, Scope, shorten
from harness.errors import HarnessError
from harness.profiles import folders
from harness.profiles.patchfile import edit_file

PATCH_FILE = "cordis.patch.yml"
#: dsh makes these on first use, and keeps a patch file that is already there.
_SHIPPED_PROFILES = ("acp", "headless", "sdk", "sdk-minimal", "web")
#: The rows inside dsh's own program that a route's row might be named like.
_BUILT_IN_ROWS = ("llm", "llm-retry", "llm-pi-ai", "llm-deepseek", "llm-deepseek-account")


@dataclass(frozen=True, slots=True)
class DshProfile:
    """A profile of DeepSeek Harness. `find` gives one."""

    home: Path
    name: str

    @classmethod
    def find(cls, name: str) -> "DshProfile":
        """The profile of this name in dsh's home. Raises `HarnessError` if there is none."""
        home = folders.dsh_home()
        names = {*_SHIPPED_PROFILES, *existing_profiles(home)}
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
        return self.folder / PATCH_FILE

    @property
    def dialect(self) -> Dialect:
        name = shlex.quote(self.name)
        commands = Commands(
            list_rows=f"dsh --profile {name} --dump-config",
            explain=f"harness config explain --dsh-profile {name}",
            set=f"harness config set --dsh-profile {name}",
            fix=f"harness config fix --dsh-profile {name}",
            check=f"harness config check --dsh-profile {name}",
            list_plugins=f"dsh plugin --profile {name} list",
            add_plugin=f"dsh plugin --profile {name} add",
            remove_plugin=f"dsh plugin --profile {name} remove",
        )
        return Dialect(commands, dsh=True)

    def edit(self, change: Callable[[PatchDocument], PatchDocument]) -> bool:
        """Change the profile's patch, locked and atomically, and say whether that altered it."""
        return edit_file(self.patch, change)

    @staticmethod
    def variable(name: str) -> dict[str, str]:
        """The value that makes dsh read an environment variable, or take an empty string."""
        return {JS: f'process.env[{json.dumps(name)}] ?? ""'}

    def own_rows(self) -> list[Row]:
        """The rows that the profile's own patch inserts."""
        return self._rows(_read(Layer(Scope.PROFILE, self.patch)))

    def patches(self) -> list[Map]:
        """The patches of every layer that is a file, in dsh's order."""
        user = (Layer(Scope.PROFILE, self.patch), Layer(Scope.MACHINE, self.home / PATCH_FILE))
        return [*self._bundle_patches(), *(patch for layer in user for patch in _read(layer))]

    def require_free(self, row_id: str, name: str) -> None:
        """Raise unless a row of this id and name would run, with all the overrides written for its id.

        dsh itself says nothing: of two rows with one id it runs the later, and it skips an override that
        comes before its row or has another `name`.
        """
        if row_id in _BUILT_IN_ROWS:
            raise HarnessError(f"dsh has a row {row_id} of its own. Give the route's row another id.")
        patches = self.patches()
        for row in self._rows(patches):
            layer = row.place.layer
            if row.id == row_id and (row.name, layer.scope) != (name, Scope.PROFILE):
                removal = f"{self.dialect.commands.remove_plugin} {shlex.quote(layer.name)}"
                fix = f"Run `{removal}`" if layer.scope is Scope.BUNDLE else "Delete that row"
                raise HarnessError(
                    f"the plugin {row.name} already holds the id {row_id} in dsh, at {row.place}.\n"
                    f"{fix}, then connect again. Overrides that start with `- id: {row_id}` keep working."
                )
        for index, patch in enumerate(patches):
            if patch.get("id") != row_id:
                continue
            if patch.place.layer.scope is Scope.PROFILE and row_id in (
                r.id for r in self._rows(patches[index:])
            ):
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

    def _rows(self, patches: list[Map]) -> list[Row]:
        tree = Tree(self.dialect)
        for patch in patches:
            tree.apply(patch)
        return list(walk(tree.rows))

    def _bundle_patches(self) -> Iterator[Map]:
        for bundle in _declared(self.folder, "profile", "bundles"):
            package = self.folder / "node_modules" / bundle
            for file in _declared(package, "bundle", "patch"):
                with suppress(OSError, ConfigError):  # dsh leaves a broken bundle out
                    yield from _read(Layer(Scope.BUNDLE, package / file, bundle))


def existing_profiles(home: Path) -> list[str]:
    """The profiles that dsh has made in a home, and the shipped ones that so far have only a patch."""
    made = {file.parent.name for file in home.glob("profiles/*/package.json")}
    return sorted(made | {name for name in _SHIPPED_PROFILES if DshProfile(home, name).patch.exists()})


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
        raise ConfigError(*errors)
    return patches
