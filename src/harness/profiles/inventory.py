"""The bundles and plugins that a profile can see. Finding them imports none."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from harness.errors import HarnessError
from harness.files import shipped
from harness.profiles.distributions import Distribution, find_distributions, host_distribution, top_package
from harness.profiles.manifest import BASE_BUNDLE, Manifest, is_installed, manifest_path, plugin_command
from harness.profiles.packages import LEASE, installation_path


class Bundle(NamedTuple):
    """A named patch file that a distribution ships."""

    name: str
    patch: Path
    #: Empty for the base bundle.
    distribution: str


class Plugin(NamedTuple):
    """An installed plugin, which a row names."""

    name: str
    #: None for a plugin that ships no schema.
    schema: Path | None
    #: The entry point's `module:[attribute]`.
    target: str
    #: Empty, as for the base bundle, where the plugin is built in.
    distribution: str
    #: A bundle that came with it, and so may hold its row.
    bundle: str = ""


class Inventory(NamedTuple):
    """What is installed for one profile."""

    #: The bundles that the manifest lists, in its order.
    bundles: tuple[Bundle, ...]
    #: Every plugin that a row may name.
    plugins: Mapping[str, Plugin]
    #: Every file, there or not, that was looked for: the manifest, the patches, the schemas and more.
    #: The inventory stays true while these and `installation_stamp()` stay as they are.
    files: tuple[Path, ...]


def take_inventory(manifest: Manifest) -> Inventory:
    """Find a profile's bundles and plugins. An error names each missing bundle, and how to get it."""
    files = [manifest_path(manifest.profile)]
    if manifest.folder:
        files.append(manifest.folder / LEASE)
        if not is_installed(manifest):
            raise HarnessError(
                f"the packages of profile {manifest.profile} ({', '.join(manifest.packages)}) are not "
                f"installed for this machine and this Python.\n{_remedy(manifest, 'NAME')}"
            )
    distributions = visible_distributions(manifest)
    bundles, problems = [], []
    for name in manifest.bundles:
        try:
            bundles.append(_bundle(name, distributions, files))
        except HarnessError as error:
            problems.append(f"bundle {name} of profile {manifest.profile} {error}\n{_remedy(manifest, name)}")
    if problems:
        raise HarnessError("\n".join(problems))
    plugins: dict[str, Plugin] = {}
    for distribution in reversed(distributions):
        files.append(distribution.metadata / "entry_points.txt")
        plugins |= _plugins(distribution, files, built_in=False)
    return Inventory(tuple(bundles), plugins | builtin_plugins(files), tuple(dict.fromkeys(files)))


def builtin_plugins(files: list[Path]) -> dict[str, Plugin]:
    """The base bundle's plugins: always the running host's, even where a profile holds another copy."""
    plugins = _plugins(host_distribution(), files, built_in=True)
    return {name: plugin._replace(distribution="", bundle=BASE_BUNDLE) for name, plugin in plugins.items()}


def _plugins(distribution: Distribution, files: list[Path], *, built_in: bool) -> dict[str, Plugin]:
    plugins = {}
    for name, target in distribution.plugins.items():
        if (top_package(target) == "harness") == built_in:
            module, _, attribute = (part.strip() for part in target.partition(":"))
            schema = _first(distribution.places(top_package(target)), f"schema/{name}.json", files)
            bundle = next(iter(distribution.bundles), "")
            # Without the colon, `pkgutil.resolve_name` would take a failed import for a missing attribute.
            plugins[name] = Plugin(name, schema, f"{module}:{attribute}", distribution.name, bundle)
    return plugins


def visible_distributions(manifest: Manifest) -> list[Distribution]:
    """The distributions that a profile sees: its own first, since they outrank the installation's."""
    return find_distributions([*([manifest.folder] if manifest.folder else []), *installation_path()])


def _bundle(name: str, distributions: Iterable[Distribution], files: list[Path]) -> Bundle:
    if name == BASE_BUNDLE:
        files.append(shipped("bundle/base/cordis.patch.yml"))
        return Bundle(name, files[-1], "")
    distribution = next((found for found in distributions if name in found.bundles), None)
    if distribution is None:
        raise HarnessError("is not installed.")
    return Bundle(name, find_patch(distribution, name, files), distribution.name)


def find_patch(distribution: Distribution, name: str, files: list[Path]) -> Path:
    """A bundle's patch file. `files` gains each place tried. An error's text follows the bundle's name."""
    package, _, file = (part.strip() for part in distribution.bundles[name].partition(":"))
    if not file:
        raise HarnessError(f"names no patch file: its entry point must read `{package}:cordis.patch.yml`.")
    patch = _first(distribution.places(package), file, files)
    if patch is None:
        raise HarnessError(f"has no {file} in {distribution.project or f'its package {package}'}.")
    return patch


def _first(places: Iterable[Path], relative: str, files: list[Path]) -> Path | None:
    for place in places:
        files.append(place / relative)
        if files[-1].is_file():
            return files[-1]
    return None


def _remedy(manifest: Manifest, bundle: str) -> str:
    profile = manifest.profile
    repair = plugin_command(profile, *(["restore"] if manifest.packages else ["add", "SPEC"]))
    return f"Install it with `{repair}`, or drop it with `{plugin_command(profile, 'remove', bundle)}`."
