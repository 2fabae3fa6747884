"""The packages that harness itself runs on, which no profile may change or hide."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path

from harness.errors import HarnessError
from harness.profiles.distributions import find_distributions, host_distribution
from harness.profiles.install.requirements import Installed, installed_in, trace
from harness.profiles.packages import installation_path

#: Our import name. On PyPI it is somebody else's project.
IMPORT_NAME = "harness"


class Running:
    """The running harness and the libraries that it needs."""

    def __init__(self) -> None:
        installation = installed_in(installation_path())
        self.host = installation[host_distribution().name]
        needs = trace([(self.host, ())], installation.get)
        #: All that the host depends on, by name.
        self.libraries = {need.found.name: need.found for need in needs if need.found}
        #: The names that no registry is ever asked for.
        self.reserved = (IMPORT_NAME, self.host.name)

    def find(self, name: str) -> Installed | None:
        return self.host if name == self.host.name else self.libraries.get(name)

    def check_name(self, name: str, *, from_registry: bool) -> None:
        """Refuse a name that no package of a profile may have."""
        if name == IMPORT_NAME:
            raise HarnessError(f"the package `{name}` is an unrelated project. This one is {self.host.name}.")
        if name == self.host.name and from_registry:
            advice = "Give its git URL, or its bare name for the running one."
            raise HarnessError(f"{name} is in no registry. {advice}")
        if name in self.libraries:
            raise HarnessError(f"harness itself runs on {name}, so a profile cannot replace it.")

    def check_not_hidden_by(self, folder: Path) -> None:
        linked = [str(place) for found in find_distributions([folder]) for place in found.import_path]
        modules = {module for library in self.libraries.values() for module in library.top_level}
        for module in sorted({*modules, IMPORT_NAME}):
            # A namespace package hides nothing, and a linked checkout's `harness` is never reached.
            spec = PathFinder.find_spec(module, [str(folder), *(linked if module in modules else ())])
            if spec and spec.origin:
                raise HarnessError(f"a package brings its own `{module}`, which would hide the one in use.")

    @contextmanager
    def standing_in(self, folder: Path) -> Iterator[None]:
        """Show uv the libraries as installed in `folder`: it resolves against them and fetches none."""
        stand_ins = []
        for name, library in self.libraries.items():
            stand_ins.append(folder / f"{name.replace('-', '_')}-{library.version}.dist-info")
            stand_ins[-1].mkdir()
            (stand_ins[-1] / "METADATA").write_text(library.metadata_text, encoding="utf-8")
        yield
        for stand_in in stand_ins:
            shutil.rmtree(stand_in)

    @property
    def build_constraints(self) -> list[str]:
        """Constraints that no version meets, which keep the reserved names out of a build's environment."""
        return [f"{name}<0" for name in self.reserved]
