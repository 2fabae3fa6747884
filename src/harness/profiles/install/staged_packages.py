"""A new generation of a profile's packages, built where no running process looks.

Packages that do not change are copied from the current generation, so a change needs neither their
sources nor their credentials.
"""

import os
import re
import shutil
from collections.abc import Callable
from itertools import product
from pathlib import Path

from harness.errors import HarnessError
from harness.profiles.distributions import find_distributions
from harness.profiles.install.dependencies import Dependencies
from harness.profiles.install.requirements import Installed, installed_in
from harness.profiles.install.running import IMPORT_NAME, Running
from harness.profiles.install.sources import PackageSource, SourceKind, check_reachable, parse_source
from harness.profiles.install.uv import Uv
from harness.profiles.inventory import find_patch
from harness.profiles.manifest import Manifest, Package, is_installed
from harness.profiles.packages import LEASE

_LOGIN_FAILED = re.compile(r"Authentication failed|could not read Username|40[13] (Unauthorized|Forbidden)")
_LOGIN_ADVICE = (
    "\nCheck the address. If it is private, use a git credential helper or an ssh URL, or add the URL with a "
    "token in it, which is not stored."
)


def is_sound(manifest: Manifest) -> bool:
    """Whether staging can start from its installed packages. Damaged records would lose their pins."""
    present = installed_in([manifest.folder] if manifest.folder else [])
    whole = present.keys() >= manifest.packages.keys() and all(it.is_readable for it in present.values())
    return whole and is_installed(manifest)


class StagedPackages:
    """A folder in which a profile's next set of packages is built."""

    def __init__(self, base: Manifest, uv: Uv, *, afresh: bool = False) -> None:
        """Start from `base`. Packages that are not at hand are fetched by `finish`, as it pins them."""
        self.folder = uv.scratch / "packages"
        self.packages = dict(base.packages)
        self._uv = uv
        self._pins = base.dependencies
        self._moved: set[str] = set()
        self._running = Running()
        self._dependencies = Dependencies(self.folder, self.packages, self._running, uv)
        if base.folder and not afresh and is_sound(base):
            _copy_tree(base.folder, self.folder, shutil.copy2)
        else:
            self.folder.mkdir()
            (self.folder / LEASE).touch()

    def put(self, source: PackageSource, *options: str, pin: Package | None = None) -> str:
        """Install one distribution, in place of any that has its name, and return that name."""
        incoming = self._uv.scratch / "incoming"
        new = self._fetch(source.pinned(pin) if pin else source, incoming, *options)
        self._uv.uninstall(self.folder, {new.name} & installed_in([self.folder]).keys())
        bundles = self._check_offers(new, incoming)
        digest = "" if source.kind in (SourceKind.GIT, SourceKind.REGISTRY) else new.digest
        self.packages[new.name] = Package(str(source), new.version, new.commit, digest, bundles)
        if not pin:
            self._moved.add(new.name)
        _copy_tree(incoming, self.folder, os.replace)
        shutil.rmtree(incoming)
        return new.name

    def renew(self, name: str, pin: Package | None = None) -> None:
        """Install a package again from its source: the newest there, or what `pin` records."""
        source = self.packages[name].source
        options = () if pin else ("--refresh-package", name)
        found = self.put(parse_source(source), *options, pin=pin)
        if found != name:
            raise HarnessError(f"{source} now holds {found}, not {name}. Remove the one and add the other.")

    def drop(self, name: str) -> None:
        """Take a package out. Its files go with `trim`, unless another package needs them."""
        self.packages.pop(name, None)
        self._moved.discard(name)

    def finish(self) -> tuple[str, ...]:
        """Install all that is missing, drop what nothing needs, and return the dependencies' pins."""
        present = installed_in([self.folder])
        for name, package in list(self.packages.items()):
            if name not in present:
                self.renew(name, package)
        self._dependencies.satisfy(self._pins, self._moved)
        pins = self.trim()
        self._running.check_not_hidden_by(self.folder)
        return pins

    def trim(self) -> tuple[str, ...]:
        """The part of `finish` that a removal needs. It fetches nothing and refuses nothing."""
        return self._dependencies.trim()

    def _fetch(self, source: PackageSource, incoming: Path, *options: str) -> Installed:
        """Install a package alone in an empty folder, to learn its name and files first."""
        if named := source.requirement:
            self._running.check_name(named.name, from_registry=source.kind is SourceKind.REGISTRY)
        check_reachable(source)
        self._uv.say(f"Installing {source}")
        limits = self._uv.listing("build-constraints", self._running.build_constraints)
        try:
            self._uv.install(
                incoming, "--no-deps", *limits, *options, *source.uv_arguments, mask=source.masked
            )
        except HarnessError as error:
            advice = _LOGIN_ADVICE if _LOGIN_FAILED.search(str(error)) else ""
            raise HarnessError(f"cannot install {source}: {error}{advice}") from None
        if not (found := installed_in([incoming])):
            raise HarnessError(f"uv installed nothing for {source}. Check your uv.toml and UV_* variables.")
        [new] = found.values()
        self._running.check_name(new.name, from_registry=False)
        if new.name == self._running.host.name:
            shutil.rmtree(incoming / IMPORT_NAME, ignore_errors=True)
        if source.secrets and source.kind is SourceKind.URL:
            origin = new.folder / "direct_url.json"
            origin.write_text(source.masked(origin.read_text("utf-8")), "utf-8")
        return new

    def _check_offers(self, new: Installed, incoming: Path) -> tuple[str, ...]:
        """The new package's bundles. Refuses one that lacks its patch, or takes another's names or files."""
        offers, others = find_distributions([incoming]), find_distributions([self.folder])
        for offer, other in product(offers, others):
            if both := (offer.bundles.keys() & other.bundles) | (offer.plugins.keys() & other.plugins):
                raise HarnessError(f"{new.name} and {other.name} both offer {min(both)}. Remove one first.")
        # Elsewhere, wheels often share a stray file such as `tests/__init__.py`, and no harm comes of it.
        packages = {package for found in (*offers, *others) for package in found.packages}
        for file in new.files:
            if file.partition("/")[0].removesuffix(".py") in packages and (self.folder / file).exists():
                raise HarnessError(f"{new.name} would overwrite {file} of another package in the profile.")
        bundles = {bundle: offer for offer in offers for bundle in offer.bundles}
        for bundle, offer in bundles.items():
            try:
                find_patch(offer, bundle, [])
            except HarnessError as error:
                raise HarnessError(f"bundle {bundle} {error} Its author must ship that file.") from None
        return tuple(bundles)


def _copy_tree(source: Path, target: Path, copy: Callable[[str, str], object]) -> None:
    try:
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True, copy_function=copy)
    except shutil.Error as error:
        # It lists every file, and on a full disk that is thousands.
        _, _, reason = error.args[0][0]
        raise HarnessError(f"cannot copy the profile's packages: {reason}") from None
