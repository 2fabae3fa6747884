"""What installed distributions require of each other."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from harness.errors import HarnessError
from harness.profiles.distributions import metadata_folders, normalized


@dataclass(frozen=True)
class Installed:
    """An installed distribution, read from its metadata folder."""

    name: str
    #: Its `.dist-info` folder.
    folder: Path

    @cached_property
    def _metadata(self) -> metadata.PackageMetadata:
        return metadata.PathDistribution(self.folder).metadata

    @property
    def version(self) -> str:
        return self._metadata["Version"]

    @property
    def is_readable(self) -> bool:
        """Whether its records are there. A crash or a disk cleaner can leave them empty or missing."""
        try:
            return bool("Version" in self._metadata and self._read("RECORD") and self.pin)
        except (KeyError, OSError, ValueError):
            return False

    @property
    def metadata_text(self) -> str:
        return self._read("METADATA") or self._read("PKG-INFO")

    @property
    def origin(self) -> Mapping[str, Any]:
        """Its `direct_url.json`. Empty when it came from a registry."""
        return dict(json.loads(self._read("direct_url.json") or "{}"))

    @property
    def commit(self) -> str:
        return str(self.origin.get("vcs_info", {}).get("commit_id", ""))

    @property
    def pin(self) -> str:
        """The requirement that only this very build meets."""
        if not (origin := self.origin):
            return f"{self.name}=={self.version}"
        url = f"git+{origin['url']}@{self.commit}" if self.commit else origin["url"]
        fragment = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        return f"{self.name} @ {url}{fragment}"

    @property
    def files(self) -> list[str]:
        return [str(file) for file in metadata.PathDistribution(self.folder).files or ()]

    @property
    def top_level(self) -> set[str]:
        """The names that it makes importable."""
        names = {line.partition("/")[0].partition(".")[0] for line in self._read("RECORD").splitlines()}
        return {name for name in names if name.isidentifier() and name != "__pycache__"}

    @property
    def digest(self) -> str:
        """A hash of its content, without what differs between two machines that install one build."""
        local = ("bin/", "Scripts/", "..", "uv_", "direct_url.json")
        lines = self._read("RECORD").splitlines()
        own = (line.removeprefix(f"{self.folder.name}/") for line in lines if "__pycache__" not in line)
        content = "\n".join(sorted(line for line in own if not line.startswith(local)))
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    def requirements(self, extras: Iterable[str]) -> Iterator[Requirement]:
        """Its requirements that apply on this machine, without their markers."""
        for line in metadata.PathDistribution(self.folder).requires or ():
            try:
                requirement = Requirement(line)
            except InvalidRequirement:
                raise HarnessError(f"{self.name} declares an invalid requirement: {line}") from None
            marker, requirement.marker = requirement.marker, None
            if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
                requirement.name = normalized(requirement.name)
                yield requirement

    def _read(self, file: str) -> str:
        return metadata.PathDistribution(self.folder).read_text(file) or ""


@dataclass(frozen=True, slots=True)
class Need:
    """One distribution's requirement, and what is installed under that name."""

    by: str
    requirement: Requirement
    #: What stands under that name, whether or not it fits.
    found: Installed | None

    @property
    def met(self) -> bool:
        wanted = self.requirement.specifier
        return bool(self.found and (not wanted or wanted.contains(self.found.version, prereleases=True)))


def installed_in(path: Iterable[str | Path]) -> dict[str, Installed]:
    """The distributions on a path, by name. Of two with one name, the first counts."""
    found: dict[str, Installed] = {}
    for name, entry in metadata_folders(path):
        found.setdefault(name, Installed(name, Path(entry.path)))
    return found


def trace(
    roots: Iterable[tuple[Installed, Iterable[str]]], find: Callable[[str], Installed | None]
) -> list[Need]:
    """Every requirement that the roots, each with its extras, lead to."""
    pending = [(root, frozenset(extras)) for root, extras in roots]
    seen = set(pending)
    needs = []
    for distribution, extras in pending:
        for requirement in distribution.requirements(extras):
            found = find(requirement.name)
            needs.append(Need(distribution.name, requirement, found))
            if found and (step := (found, frozenset(requirement.extras))) not in seen:
                seen.add(step)
                pending.append(step)
    return needs
