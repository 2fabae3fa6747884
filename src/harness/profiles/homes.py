"""A home: a folder with profiles and a machine patch. harness and DeepSeek Harness lay theirs out alike."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.config.composed_config import ComposedConfig, LayerContent, SchemaFile
from harness.config.dialect import Dialect
from harness.config.problems import Problem, Severity
from harness.config.values import Layer, Place, Scope
from harness.errors import HarnessError
from harness.profiles.cache import Inputs
from harness.profiles.profile import Selection


class Bundles(NamedTuple):
    """What lies below the user's layers of a profile."""

    contents: Sequence[LayerContent]
    #: The plugins that a row may name, each with its schema if it has one.
    plugins: Mapping[str, SchemaFile | None]
    problems: Sequence[Problem] = ()


class Home(ABC):
    """Composes the profiles of one home. A subclass says where its files and bundles are."""

    #: The file beside a profile's patch that lists its bundles.
    manifest_name: str
    #: Files that were likely meant to be a patch file, but are never read.
    misnamed: tuple[str, ...] = ("cordis.patch.yaml", "cordis.patch.yml.txt")

    @abstractmethod
    def patch_path(self, profile: str | None) -> Path:
        """A profile's patch file, or for None the machine's."""

    @abstractmethod
    def profile_names(self, inputs: Inputs) -> list[str]:
        """The profiles that the machine's patch reaches."""

    @abstractmethod
    def dialect(self, profile: str) -> Dialect:
        """The rules of the program that runs this home, and the commands to recommend for a profile."""

    @abstractmethod
    def bundles(self, profile: str, inputs: Inputs) -> Bundles:
        """A profile's bundles. Raises `HarnessError` where it or they cannot be found."""

    def user_layers(self, selection: Selection) -> list[Layer]:
        """The layers above the bundles, in order."""
        return [
            Layer(Scope.PROFILE, self.patch_path(selection.profile)),
            Layer(Scope.MACHINE, self.patch_path(None)),
            *(Layer(Scope.PATCH, path) for path in selection.patches),
        ]

    def compose(
        self, selection: Selection, inputs: Inputs | None = None, scopes: Collection[Scope] | None = None
    ) -> ComposedConfig:
        """Compose a selection, or only the user's layers in `scopes`. Raises only as `bundles` does."""
        inputs = inputs or Inputs()
        above = [layer for layer in self.user_layers(selection) if scopes is None or layer.scope in scopes]
        bundles = self.bundles(selection.profile, inputs)
        contents = [*bundles.contents, *(self.read(layer, inputs) for layer in above)]
        composed = ComposedConfig(
            contents, bundles.plugins, self.dialect(selection.profile), selection.overrides
        )
        self._excuse_machine_patches(composed, selection.profile, inputs)
        composed.problems += [*bundles.problems, *self._misnamed(above, inputs)]
        return composed

    def read(self, layer: Layer, inputs: Inputs) -> LayerContent:
        """A layer's file. The profile's and the machine's need not exist."""
        assert layer.path
        try:
            content = inputs.read(layer.path)
        except OSError as error:
            message, fix = f"cannot be read: {error.strerror}", "It must be a file that you may read."
        else:
            if content is not None or layer.scope in (Scope.PROFILE, Scope.MACHINE):
                return LayerContent(layer, content)
            message, fix = "no such file", "Check the path."
        return LayerContent(layer, Problem(Severity.ERROR, "unreadable", message, Place(layer), fix))

    def _misnamed(self, layers: list[Layer], inputs: Inputs) -> Iterator[Problem]:
        for layer in layers:
            for path in (
                map(layer.path.with_name, self.misnamed)
                if layer.path and layer.scope is not Scope.PATCH
                else ()
            ):
                inputs.watch(path)
                if os.path.isfile(path) and not any(_is_file_of(other, path) for other in layers):
                    place, fix = Place(Layer(layer.scope, path)), "Move its patches to cordis.patch.yml."
                    yield Problem(Severity.NO_EFFECT, "misnamed-file", "this file is never read", place, fix)

    def _excuse_machine_patches(self, composed: ComposedConfig, profile: str, inputs: Inputs) -> None:
        """The machine's patch serves every profile, so its target may be another profile's row."""
        misses = [miss for miss in composed.tree.misses if miss[0].place.layer.scope is Scope.MACHINE]
        excused: set[int] = set()
        for name in self.profile_names(inputs) if misses else ():
            if len(excused) < len(misses) and name != profile:
                try:
                    other = self.compose(Selection(name), inputs, [Scope.PROFILE])
                except (HarnessError, OSError):
                    # What would mend that profile is not known, so no cache may keep this result.
                    inputs.complete = False
                    continue
                excused.update(id(problem) for patch, problem in misses if other.tree.has_target(patch))
        composed.problems[:] = [problem for problem in composed.problems if id(problem) not in excused]
        composed.tree.misses = [miss for miss in composed.tree.misses if id(miss[1]) not in excused]


def _is_file_of(layer: Layer, path: Path) -> bool:
    return os.path.realpath(layer.path or "") == os.path.realpath(path)
