"""Add, update, remove, roll back and restore. Each lands whole, or leaves the profile as it was."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.errors import HarnessError
from harness.profiles.distributions import find_distributions, normalized
from harness.profiles.install.load_check import LoadCheck, start_load_check
from harness.profiles.install.load_result import Effects
from harness.profiles.install.sources import PackageSource, SourceKind, parse_source, parse_spec
from harness.profiles.install.staged_packages import StagedPackages, is_sound
from harness.profiles.install.store import ProfileStore, locked
from harness.profiles.install.uv import Uv
from harness.profiles.manifest import (
    BASE_BUNDLE,
    Manifest,
    exists,
    is_installed,
    new_manifest,
    plugin_command,
    read_manifest,
)
from harness.profiles.packages import installation_path


class Installer:
    """Makes one change of a profile. Get one from `changing`."""

    def __init__(
        self, store: ProfileStore, old: Manifest, uv: Uv, load_check: LoadCheck, *, dry_run: bool
    ) -> None:
        self.old = old
        #: What the change did to the rows, once it is made.
        self.effects = Effects()
        self._store = store
        self._dry_run = dry_run
        self._say = uv.say
        self._uv = uv
        self._load_check = load_check
        self._bundles = list(old.bundles)

    def add(self, specs: Sequence[str]) -> Manifest:
        sources = [parse_spec(spec) for spec in specs]
        staged = StagedPackages(self.old, self._uv)
        for source in sources:
            if own := _installation_bundles(source):
                name, bundles = own
                self._follow(self._offered(name), bundles)
                staged.drop(name)
            else:
                name = staged.put(source)
                bundles = staged.packages[name].bundles
                self._follow(self._offered(name), bundles)
                if not bundles:
                    self._say(f"warning: {name} is no bundle: it has no `harness.bundles` entry point.")
            self._bundles += [bundle for bundle in bundles if bundle not in self._bundles]
        return self._land(self._built(staged, staged.finish()), staged)

    def update(self, names: Sequence[str]) -> Manifest:
        """Renew these packages, or with no names every one whose source is still there."""
        chosen = [self._package(name) for name in names]
        staged = StagedPackages(self.old, self._uv)
        for name in dict.fromkeys(chosen or self.old.packages):
            source = parse_source(self.old.packages[name].source)
            if not chosen and source.kind is SourceKind.PATH and not os.path.exists(source.location):
                self._say(f"warning: {name} stays as it is, because {source} is gone.")
                continue
            staged.renew(name)
            self._follow(self._offered(name), staged.packages[name].bundles)
        return self._land(self._built(staged, staged.finish()), staged)

    def remove(self, names: Sequence[str]) -> Manifest:
        """Take out bundles or packages, even of a profile that does not load."""
        leaving = set()
        for name in names:
            if name in self.old.bundles and not self._owner(name):
                self._follow([name], ())
            else:
                leaving.add(package := self._package(name))
                self._follow(self._offered(package), ())
        kept = {name: package for name, package in self.old.packages.items() if name not in leaving}
        new = Manifest.of(self.old.profile, tuple(self._bundles), kept, self.old.dependencies)
        if not (leaving and kept and is_installed(self.old)):
            return self._land(new, None, mends=True)
        staged = StagedPackages(self.old, self._uv)
        for name in leaving:
            staged.drop(name)
        dependencies = staged.trim() if is_sound(self.old) else staged.finish()
        return self._land(self._built(staged, dependencies), staged, mends=True)

    def rollback(self) -> Manifest:
        if not (previous := self._store.previous(self.old)):
            raise HarnessError(f"profile {self.old.profile} has no earlier state to go back to.")
        state, new = previous
        staged = None
        if not is_sound(new):
            self._bundles = list(new.bundles)
            staged = StagedPackages(new, self._uv)
            new = self._built(staged, staged.finish())
        self._approve(new, staged, mends=True)
        self._store.switch_back(state, new)
        return new

    def restore(self) -> Manifest:
        """Install anew exactly what the manifest pins."""
        staged = StagedPackages(self.old, self._uv, afresh=True)
        new = self._built(staged, staged.finish())
        self._approve(new, staged, mends=True)
        if new != self.old:
            self._store.switch(self.old, new)
        elif exists(new.profile):
            self._store.adopt(new)
        return new

    def _built(self, staged: StagedPackages, dependencies: tuple[str, ...]) -> Manifest:
        return Manifest.of(self.old.profile, tuple(self._bundles), staged.packages, dependencies)

    def _land(self, new: Manifest, staged: StagedPackages | None, *, mends: bool = False) -> Manifest:
        # A generation that is in use is never replaced by its twin.
        twin = new.folder == self.old.folder and is_sound(new)
        self._approve(new, None if twin else staged, mends=mends)
        if not self._dry_run and (new != self.old or not exists(new.profile)):
            self._store.switch(self.old, new)
        return new

    def _approve(self, new: Manifest, staged: StagedPackages | None, *, mends: bool) -> None:
        built: Path | None = staged.folder if staged and new.folder else None
        self._say(f"Checking profile {new.profile}")
        candidate = new._replace(folder=built or new.folder)
        try:
            self.effects = self._load_check.check(self.old, candidate, mends=mends)
        finally:
            if self._uv.verbose and self._load_check.output:
                self._say(self._load_check.output)
        if built and new.folder and not self._dry_run:
            self._store.keep(built, new.folder)

    def _follow(self, before: Sequence[str], after: Sequence[str]) -> None:
        """A package's new bundles join the list and its former ones leave. The rest keep their places."""
        self._bundles = [bundle for bundle in self._bundles if bundle in after or bundle not in before]
        self._bundles += [bundle for bundle in after if bundle not in before and bundle not in self._bundles]

    def _offered(self, package: str) -> tuple[str, ...]:
        return self.old.packages[package].bundles if package in self.old.packages else ()

    def _owner(self, name: str) -> str | None:
        """The package that `name` means: its own name, or that of one of its bundles."""
        if normalized(name) in self.old.packages:
            return normalized(name)
        return next((owner for owner in self.old.packages if name in self._offered(owner)), None)

    def _package(self, name: str) -> str:
        if owner := self._owner(name):
            return owner
        if name in self.old.bundles:
            raise HarnessError(f"{name} comes with this installation of harness, and is updated with it.")
        command = plugin_command(self.old.profile, "list")
        # Whatever is no name may be a URL with a password.
        what = "such package" if "/" in name else name
        raise HarnessError(f"profile {self.old.profile} has no {what}. `{command}` shows the names.")


@contextmanager
def changing(
    profile: str,
    say: Callable[[str], None],
    *,
    verbose: bool = False,
    create: bool = False,
    dry_run: bool = False,
) -> Iterator[Installer]:
    """Lock a profile for one change. A `dry_run` builds and checks an add, update or remove, and no more."""
    with locked(profile, say) as store:
        old = new_manifest(profile) if create and not exists(profile) else read_manifest(profile)
        uv = Uv(store.scratch(), say, verbose)
        try:
            with start_load_check(uv.scratch) as load_check:
                yield Installer(store, old, uv, load_check, dry_run=dry_run)
        except (HarnessError, OSError) as error:
            state = "is as it was" if exists(profile) else "was not made"
            raise HarnessError(f"{error}\nProfile {profile} {state}.") from None


def _installation_bundles(source: PackageSource) -> tuple[str, tuple[str, ...]] | None:
    """A bare name that the installation has as a bundle means that one, and never a registry's."""
    if source.kind is not SourceKind.REGISTRY:
        return None
    if source.location == BASE_BUNDLE:
        return BASE_BUNDLE, (BASE_BUNDLE,)
    for found in find_distributions(installation_path()):
        if found.bundles and source.location in (found.name, *map(normalized, found.bundles)):
            return found.name, tuple(found.bundles)
    return None
