"""Where a profile lives, and what its `profile.yml` says. Nothing here writes."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from harness.errors import HarnessError
from harness.files import shipped
from harness.profiles import folders
from harness.profiles.packages import LEASE

DEFAULT = "default"
BASE_BUNDLE = "harness-base"
FORMAT_VERSION = 1

# Windows' rules hold everywhere, so that a profile can be copied to any machine.
_BAD_NAME = re.compile(r'[\x00-\x1f\x7f/\\<>:"|?*]|^$|^ |[ .]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.I)
_LONGEST_NAME = 60


class Package(NamedTuple):
    """What `harness plugin add` installed. `schema/host/profile.json` describes the fields."""

    source: str
    version: str
    commit: str = ""
    digest: str = ""
    bundles: tuple[str, ...] = ()


class Manifest(NamedTuple):
    """The content of a `profile.yml`."""

    profile: str
    bundles: tuple[str, ...]
    packages: Mapping[str, Package]
    dependencies: tuple[str, ...]
    #: Where the packages are, or belong, on this machine. None when there are none.
    folder: Path | None

    @classmethod
    def of(
        cls,
        profile: str,
        bundles: tuple[str, ...],
        packages: Mapping[str, Package] | None = None,
        dependencies: tuple[str, ...] = (),
    ) -> "Manifest":
        """The folder is named after its content, so replacing `profile.yml` alone switches everything."""
        if not packages:
            return cls(profile, bundles, {}, (), None)
        import hashlib
        import json

        # Folders on users' machines bear this name, so the recipe is part of the format.
        content = json.dumps([_packages_data(packages), sorted(dependencies)], sort_keys=True)
        name = f"{sys.implementation.cache_tag}-{hashlib.sha256(content.encode()).hexdigest()[:16]}"
        return cls(profile, bundles, packages, dependencies, store_folder(profile) / "packages" / name)


def profile_folder(profile: str) -> Path:
    """The user's files of a profile. Raises `HarnessError` for a name that cannot be one."""
    if _BAD_NAME.search(profile) or len(profile) > _LONGEST_NAME:
        raise HarnessError(
            f"{profile!r} cannot name a profile. Use 1 to {_LONGEST_NAME} characters that make a folder's "
            'name on any system: none of / \\ < > : " | ? *, no space at either end, and no dot at the end.'
        )
    return folders.config_dir() / "profiles" / profile


def manifest_path(profile: str) -> Path:
    return profile_folder(profile) / "profile.yml"


def patch_path(profile: str) -> Path:
    return profile_folder(profile) / "cordis.patch.yml"


def machine_patch_path() -> Path:
    return folders.config_dir() / "cordis.patch.yml"


def store_folder(profile: str) -> Path:
    """What this machine keeps for a profile: its packages and its earlier states."""
    return folders.data_dir() / "profiles" / profile_folder(profile).name


def profile_names() -> list[str]:
    """Every profile, `default` first."""
    made = {file.parent.name for file in (folders.config_dir() / "profiles").glob("*/profile.yml")}
    return [DEFAULT, *sorted(name for name in made - {DEFAULT} if not _BAD_NAME.search(name))]


def exists(profile: str) -> bool:
    return profile == DEFAULT or os.path.lexists(manifest_path(profile))


def is_installed(manifest: Manifest) -> bool:
    """Whether its packages, if it has any, are on this machine."""
    return manifest.folder is None or (manifest.folder / LEASE).exists()


def harness_command(profile: str, *words: str) -> str:
    """A `harness` command for this profile, ready to paste into a shell."""
    import shlex

    return shlex.join(["harness", *_profile_option(profile), *words])


def plugin_command(profile: str, *words: str) -> str:
    """A `harness plugin` command for this profile, in the order that the docs use."""
    import shlex

    return shlex.join(["harness", "plugin", *_profile_option(profile), *words])


def _profile_option(profile: str) -> list[str]:
    if profile == DEFAULT and not os.environ.get("HARNESS_PROFILE"):
        return []
    return [f"--profile={profile}"] if profile.startswith("-") else ["--profile", profile]


def read_manifest(profile: str) -> Manifest:
    """A profile's manifest. Raises `HarnessError` when it does not exist or is invalid."""
    path = manifest_path(profile)
    if os.path.lexists(path):
        return parse_manifest(profile, path)
    if profile == DEFAULT:
        from harness.profiles.distributions import host_distribution

        return Manifest.of(profile, (BASE_BUNDLE, *host_distribution().bundles))
    raise no_such_profile(profile)


def new_manifest(profile: str) -> Manifest:
    return Manifest.of(profile, (BASE_BUNDLE,))


def no_such_profile(profile: str) -> HarnessError:
    import shlex

    return HarnessError(
        f"there is no profile {profile}; the profiles are {', '.join(profile_names())}.\n"
        f"Make it with `harness profile create {shlex.quote(profile)}`."
    )


def parse_manifest(profile: str, path: Path) -> Manifest:
    from harness.config.read import read_file

    data = read_file(path)
    match data:
        case {"version": int(version)} if version > FORMAT_VERSION:
            raise HarnessError(f"{path} was written by a newer harness (format {version}). Upgrade harness.")
    return _as_written(profile, data) or _validated(profile, data, path)


def manifest_data(manifest: Manifest) -> dict[str, Any]:
    """What `profile.yml` holds. Empty parts are left out."""
    optional = {"packages": _packages_data(manifest.packages), "dependencies": list(manifest.dependencies)}
    data = {"version": FORMAT_VERSION, "bundles": list(manifest.bundles)}
    return data | {key: value for key, value in optional.items() if value}


def _packages_data(packages: Mapping[str, Package]) -> dict[str, Any]:
    return {
        name: {k: list(v) if k == "bundles" else v for k, v in package._asdict().items() if v}
        for name, package in packages.items()
    }


def _build(profile: str, data: Any) -> Manifest:
    """Coerces every value to its type, so that what was ill-typed no longer equals the result."""
    packages = {}
    for name, fields in data.get("packages", {}).items():
        typed: dict[str, Any] = {key: str(value) for key, value in fields.items()}
        typed["bundles"] = tuple(map(str, fields.get("bundles", ())))
        packages[str(name)] = Package(**typed)
    bundles = tuple(dict.fromkeys(map(str, data["bundles"])))
    return Manifest.of(profile, bundles, packages, tuple(map(str, data.get("dependencies", ()))))


def _as_written(profile: str, data: Any) -> Manifest | None:
    """The manifest, if we would write it just so. That proves it valid without importing jsonschema."""
    try:
        manifest = _build(profile, data)
    except (AttributeError, KeyError, TypeError):
        return None
    return manifest if manifest_data(manifest) == {"version": FORMAT_VERSION} | data else None


def _validated(profile: str, data: Any, path: Path) -> Manifest:
    import json

    from jsonschema import Draft202012Validator

    from harness.config.problems import ConfigError, Problem, Severity
    from harness.config.values import Layer, Place, Scope, place_in

    validator = Draft202012Validator(json.loads(shipped("schema/host/profile.json").read_bytes()))
    top = getattr(data, "place", Place(Layer(Scope.PROFILE, path)))
    problems = [
        Problem(
            Severity.ERROR,
            "profile",
            f"not a valid profile manifest at {error.json_path}: {error.message}",
            place_in(data, tuple(error.absolute_path), top),
            f"The smallest valid one is `bundles: [{BASE_BUNDLE}]`.",
        )
        for error in validator.iter_errors(data)
    ]
    if problems:
        raise ConfigError(*problems)
    return _build(profile, data)
