"""The installed distributions that offer bundles or plugins. Nothing here imports one."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from harness.errors import HarnessError
from harness.profiles import folders
from harness.profiles.packages import installation_path


class Distribution(NamedTuple):
    """An installed Python distribution, with its entry points for harness."""

    #: Normalized, as in `harness-llm-openai`.
    name: str
    #: Its `.dist-info` folder.
    metadata: Path
    #: Entry points, by name.
    bundles: Mapping[str, str]
    plugins: Mapping[str, str]
    #: Whether the `harness` command comes from it.
    is_host: bool
    #: The project's folder, when it is linked or editable.
    project: Path | None

    @property
    def packages(self) -> set[str]:
        """The top-level packages that its entry points name."""
        return {top_package(target) for target in (*self.bundles.values(), *self.plugins.values())}

    def places(self, package: str) -> Iterator[Path]:
        """The folders that may hold the data files of one of its packages, best first."""
        parts = package.split(".")
        if self.project is None:
            yield self.metadata.parent.joinpath(*parts)
            return
        # An editable install leaves copies of data files beside its metadata, and those go stale.
        yield self.project
        yield self.project.joinpath("src", *parts)
        yield self.project.joinpath(*parts)
        yield from (folder.joinpath(*parts) for folder in self.import_path)

    @property
    def import_path(self) -> list[Path]:
        """The folders of a linked project that its install puts on `sys.path`."""
        if self.project is None:
            return []
        texts = (os.fsdecode(file.read_bytes()) for file in sorted(self.metadata.parent.glob("*.pth")))
        entries = (Path(line) for text in texts for line in text.splitlines())
        return [entry for entry in entries if entry.is_relative_to(self.project)]


def top_package(target: str) -> str:
    return target.partition(":")[0].partition(".")[0].strip()


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def find_distributions(path: Iterable[str | Path]) -> list[Distribution]:
    """The distributions on `path` with one of our entry points. Of two with one name, the first counts."""
    found: dict[str, Distribution | None] = {}
    for name, entry in metadata_folders(path):
        if name not in found:
            found[name] = _read(name, Path(entry.path))
    return [distribution for distribution in found.values() if distribution]


def host_distribution() -> Distribution:
    for distribution in find_distributions(installation_path()):
        if distribution.is_host:
            return distribution
    raise HarnessError(f"harness is not installed in {sys.prefix}. Install it there with pip or uv.")


def installation_stamp() -> str:
    """Text that changes when the interpreter, the data folder or an installed distribution does."""
    installed = [(entry.path, entry.stat().st_mtime_ns) for _, entry in metadata_folders(installation_path())]
    return ascii((sys.version, str(folders.data_dir()), installed))


def metadata_folders(path: Iterable[str | Path]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each distribution's name and `.dist-info` folder."""
    for folder in path:
        try:
            with os.scandir(folder) as entries:
                found = [e for e in entries if e.name.endswith((".dist-info", ".egg-info")) and e.is_dir()]
        except OSError:
            continue  # Python, too, skips an entry of its path that is no folder.
        for entry in sorted(found, key=lambda entry: entry.name):
            yield normalized(entry.name.rpartition(".")[0].partition("-")[0]), entry


def _read(name: str, metadata: Path) -> Distribution | None:
    from importlib.metadata import PathDistribution

    distribution = PathDistribution(metadata)
    try:
        # Another package's broken metadata is no reason for us to fail.
        if "[harness." not in (distribution.read_text("entry_points.txt") or ""):
            return None
        entry_points, project = distribution.entry_points, _project(metadata)
    except (TypeError, ValueError) as error:
        raise HarnessError(f"the metadata in {metadata} is damaged: {error}\nReinstall {name}.") from None
    bundles, plugins, scripts = (
        {entry.name: entry.value for entry in entry_points.select(group=group)}
        for group in ("harness.bundles", "harness.plugins", "console_scripts")
    )
    is_host = scripts.get("harness", "").startswith("harness.cli.main:")
    return Distribution(name, metadata, bundles, plugins, is_host, project)


def _project(metadata: Path) -> Path | None:
    import json

    try:
        origin = json.loads((metadata / "direct_url.json").read_bytes())
    except FileNotFoundError:
        return None
    return path_of_url(origin["url"]) if origin.get("dir_info", {}).get("editable") else None


def path_of_url(url: str) -> Path:
    """The path in a `file:` URL. `urllib.request` has this too, but is slow to import."""
    from urllib.parse import unquote, urlsplit

    if sys.platform == "win32":
        from urllib.request import url2pathname

        return Path(url2pathname(urlsplit(url).path))
    return Path(unquote(urlsplit(url).path))
