"""Giving a folder of packages what they need, and nothing else."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

from harness.errors import HarnessError
from harness.profiles.install.requirements import Need, installed_in, trace
from harness.profiles.install.running import IMPORT_NAME, Running
from harness.profiles.install.sources import parse_source
from harness.profiles.install.uv import Uv
from harness.profiles.manifest import Package


@dataclass(frozen=True, slots=True)
class Dependencies:
    """Installs and removes the dependencies of one folder of packages."""

    folder: Path
    #: What the user added. Whatever else stands in the folder is a dependency.
    packages: Mapping[str, Package]
    running: Running
    uv: Uv

    def satisfy(self, pins: Iterable[str], moved: Collection[str]) -> None:
        """Install what is missing. What is there stays, and `pins` decide the rest where they can.

        A dependency at a URL follows that URL only for the sake of a package that has `moved`.
        """
        needs = self._needs(self.packages)
        following = {need.requirement.name: need for need in self._needs(moved) if self._is_dependency(need)}
        unmet = any(not need.met for need in needs if self._is_dependency(need))
        if unmet or any(need.requirement.url for need in following.values()):
            direct = [need for need in needs if need.by in self.packages]
            self._check(need for need in direct if not self._is_dependency(need))
            kept = [pin for pin in map(Requirement, pins) if not (pin.url and pin.name in following)]
            self._install([need.requirement for need in direct], kept)
            needs = self._needs(self.packages)
        self._check(needs)

    def trim(self) -> tuple[str, ...]:
        """Uninstall what nothing needs, and return the pins of the dependencies that stay."""
        needed = {
            n.found.name: n.found for n in self._needs(self.packages) if n.found and self._is_dependency(n)
        }
        self.uv.uninstall(
            self.folder, installed_in([self.folder]).keys() - needed.keys() - self.packages.keys()
        )
        return tuple(sorted(dependency.pin for dependency in needed.values()))

    def _needs(self, names: Iterable[str]) -> list[Need]:
        own = installed_in([self.folder])
        roots = []
        for name in own.keys() & names:
            named = parse_source(self.packages[name].source).requirement
            roots.append((own[name], named.extras if named else ()))
        return trace(roots, lambda name: self.running.find(name) or own.get(name))

    def _is_dependency(self, need: Need) -> bool:
        name = need.requirement.name
        return not (name in self.packages or name in self.running.reserved or name in self.running.libraries)

    def _install(self, requirements: Iterable[Requirement], pins: Sequence[Requirement]) -> None:
        libraries, present = self.running.libraries, installed_in([self.folder])
        # A package from elsewhere must never be mistaken for a registry's package of the same name.
        private = {*self.running.reserved, *self.packages}
        wanted = {
            str(r) for r in requirements if r.name not in private and not (r.url and r.name in libraries)
        }
        fixed = [f"{name}=={library.version}" for name, library in libraries.items()]
        pins = [pin for pin in pins if pin.name not in libraries]
        versions = [str(pin) for pin in pins if not pin.url and pin.name not in present]

        def attempt(constraints: Iterable[str]) -> None:
            lists = [
                *self.uv.listing("constraints", constraints),
                *self.uv.listing("overrides", (str(pin) for pin in pins if pin.url)),
                *self.uv.listing("excludes", private),
                *self.uv.listing("build-constraints", self.running.build_constraints),
            ]
            try:
                self.uv.install(self.folder, *lists, "--", *sorted(wanted))
            except HarnessError as error:
                note = "The packages that harness itself runs on keep their versions."
                raise HarnessError(f"cannot install the dependencies: {error}\n{note}") from None

        # An upgrade of harness can turn one of the profile's dependencies into one of its own.
        self.uv.uninstall(self.folder, present.keys() & libraries)
        with self.running.standing_in(self.folder):
            try:
                attempt([*fixed, *versions])
            except HarnessError:
                if not versions:
                    raise
                self.uv.say("warning: the pinned dependencies do not install here, so they are chosen anew.")
                attempt(fixed)

    def _check(self, needs: Iterable[Need]) -> None:
        problems = []
        for need in needs:
            name, wants = need.requirement.name, f"{need.by} needs {need.requirement}"
            if name == IMPORT_NAME:
                problems.append(
                    f"{wants}, an unrelated project. It should depend on {self.running.host.name}."
                )
            elif need.met or (self.running.find(need.by) and need.by not in self.packages):
                continue  # The installation's own state is no fault of the profile.
            elif need.found:
                holder = "the running harness" if self.running.find(name) else "the profile"
                problems.append(f"{wants}, but {holder} has {name} {need.found.version}.")
            else:
                problems.append(f"{wants}, which is not installed.")
        if problems:
            advice = "Choose a version or commit that fits, or upgrade what it needs."
            raise HarnessError(
                "\n  ".join(["dependency conflict:", *dict.fromkeys(problems)]) + f"\n{advice}"
            )
