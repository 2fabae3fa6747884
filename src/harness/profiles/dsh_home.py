"""A DeepSeek Harness home, for the `config` commands. Its bundles' rows come from dsh itself."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from harness.config.composed_config import LayerContent, SchemaFile
from harness.config.dialect import Dialect
from harness.config.problems import Problem, Severity
from harness.config.values import Layer, Place, Scope
from harness.errors import HarnessError
from harness.masking import mask_text
from harness.profiles import folders
from harness.profiles.cache import Inputs
from harness.profiles.dsh_profile import PATCH_FILE, DshProfile, existing_profiles
from harness.profiles.homes import Bundles, Home
from harness.profiles.profile import Selection
from harness.profiles.stack import compose

_SECONDS = 60
_HEADING = re.compile(r"# == (.*?)(?:, patched by .*)?")


class DshHome(Home):
    """dsh's home. It runs dsh once for each profile that it composes."""

    manifest_name = "package.json"

    def __init__(self) -> None:
        self._folder = folders.dsh_home()
        self._dumps: dict[str, subprocess.CompletedProcess[str]] = {}
        self._schemas: dict[str, SchemaFile | None] | None = None

    def patch_path(self, profile: str | None) -> Path:
        return self._folder / PATCH_FILE if profile is None else DshProfile.find(profile).patch

    def profile_names(self, inputs: Inputs) -> list[str]:
        return existing_profiles(self._folder)

    def dialect(self, profile: str) -> Dialect:
        return DshProfile(self._folder, profile).dialect

    def bundles(self, profile: str, inputs: Inputs) -> Bundles:
        found = DshProfile.find(profile)
        if profile not in self._dumps:
            with _home_to_ask(found) as home:
                self._dumps[profile] = _dump_bundles(DshProfile(home, profile))
        if self._schemas is None:
            self._schemas = _known_schemas()
        dump = self._dumps[profile]
        place = Place(Layer(Scope.PROFILE, found.folder / self.manifest_name))
        fix = f"Install it again, or take it out with `{self.dialect(profile).commands.remove_plugin}`."
        skipped = [
            Problem(Severity.NO_EFFECT, "skipped-bundle", mask_text(line), place, fix)
            for line in dump.stderr.splitlines()
            if "skipping profile bundle" in line
        ]
        return Bundles(_layers(dump.stdout), self._schemas, skipped)


@contextmanager
def _home_to_ask(profile: DshProfile) -> Iterator[Path]:
    """The profile's home, or a temporary one where dsh would create the profile just to list its rows."""
    if (profile.folder / DshHome.manifest_name).exists():
        yield profile.home
    else:
        with tempfile.TemporaryDirectory(prefix="harness-dsh-") as folder:
            yield Path(folder)


def _dump_bundles(profile: DshProfile) -> "subprocess.CompletedProcess[str]":
    program = shutil.which("dsh") or shutil.which("dsh", path=os.path.dirname(sys.executable))
    if not program:
        raise HarnessError(
            "only dsh knows the rows of its bundles, and it is not on PATH.\nAdd its folder to PATH."
        )
    argv = [program, f"--profile={profile.name}", "--dump-default-config"]
    try:
        done = subprocess.run(
            argv,
            env=os.environ | {"DSH_HOME": str(profile.home)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        why = f"it gave no answer in {_SECONDS} s"
    else:
        if not done.returncode:
            return done
        # dsh's errors come inside a Node stack trace.
        said = re.search(r"(?im)^(?:\w*error|dsh)\b.*", done.stderr)
        why = mask_text(said[0][:300]) if said else f"it ended with status {done.returncode}"
    raise HarnessError(
        f"dsh cannot list the rows of profile {profile.name}: {why}\nTry `{shlex.join(['dsh', *argv[1:]])}`."
    )


def _layers(dump: str) -> list[LayerContent]:
    """A layer for each bundle in dsh's dump. Its rows keep the line numbers that they have there."""
    sections: list[tuple[str, list[str]]] = []
    for number, line in enumerate(dump.split("\n")):
        heading = _HEADING.fullmatch(line)
        if heading and not (sections and sections[-1][0] == heading[1]):
            sections.append((heading[1], [*[""] * number, "- insert:"]))
        elif sections:
            sections[-1][1].append(f"  {line}")
    return [
        LayerContent(Layer(Scope.BUNDLE, bundle=f"{name}, in dsh's dump"), "\n".join(lines).encode())
        for name, lines in sections
    ]


def _known_schemas() -> dict[str, SchemaFile | None]:
    """Our plugins' schemas, by the `name` that a row has in dsh: the plugin's, or that of a row's link."""
    with suppress(HarnessError, OSError):
        composed = compose(Selection.of()).composed
        links = {f"./harness-{quote(row.id, safe='')}.mjs": row.name for row in composed.plugin_rows()}
        linked = {link: composed.plugins[name] for link, name in links.items() if name in composed.plugins}
        return {**composed.plugins, **linked}
    return {}
