"""Live reload: apply a saved patch file to a running host.

The files are polled. They are few, and a look at each path sees what directory events miss: a folder
that does not exist yet, a symlink's target, a save by rename and a network drive.
"""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from harness.errors import HarnessError, describe
from harness.host.host import Host
from harness.profiles.load import load
from harness.profiles.manifest import read_manifest
from harness.profiles.profile import Profile, Selection

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.15
_Stamps = dict[Path, tuple[int, ...] | None]


@asynccontextmanager
async def following_edits(host: Host, selection: Selection) -> AsyncIterator[None]:
    task = asyncio.create_task(_follow(host, selection))
    try:
        yield
    finally:
        task.cancel()


async def _follow(host: Host, selection: Selection) -> None:
    # Nothing counts as applied at first, because a file may have been saved while the host started.
    applied: _Stamps = {}
    while True:
        stamps = _stamps(host.profile.files)
        await asyncio.sleep(_POLL_SECONDS)
        # Only files at rest are read: an editor that truncates first leaves an empty patch for a moment.
        if stamps == applied or stamps != _stamps(stamps):
            continue
        try:
            profile = await asyncio.to_thread(_compose, selection, host.profile)
            if stamps != _stamps(stamps):
                continue
            _apply(host, profile)
        except Exception as error:
            log.warning("the edit is not applied, and the last good config stays: %s", describe(error))
        applied = stamps


def _compose(selection: Selection, running: Profile) -> Profile:
    """Today's patches over the bundles that the host started with, whose code it has imported."""
    with suppress(HarnessError):
        profile = load(selection)
        if (profile.bundles, profile.packages) == (running.bundles, running.packages):
            return profile
    manifest = read_manifest(running.name)
    if (manifest.bundles, manifest.folder) != (running.bundles, running.packages):
        log.warning("the bundles of profile %s have changed, which needs a restart", running.name)
    return load(selection, manifest=manifest._replace(bundles=running.bundles, folder=running.packages))


def _apply(host: Host, profile: Profile) -> None:
    for warning in profile.warnings:
        if warning not in host.profile.warnings:
            log.warning("%s", warning)
    if profile != host.profile and (changed := host.apply(profile)):
        log.info("reloaded %s", ", ".join(changed))


def _stamps(files: Iterable[Path]) -> _Stamps:
    return {file: _stamp(file) for file in files}


def _stamp(file: Path) -> tuple[int, ...] | None:
    try:
        stat = os.stat(file)
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
