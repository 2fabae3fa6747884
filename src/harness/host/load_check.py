"""The child process of an install: it composes and mounts a candidate state, and says what failed."""

import asyncio
import logging
import os
import pickle
import pkgutil
import sys
import threading
from importlib import import_module
from pathlib import Path

from harness.errors import HarnessError, describe
from harness.files import write_atomically
from harness.host.host import Host
from harness.profiles.distributions import find_distributions
from harness.profiles.install.load_result import Effects, LoadResult, effects_of
from harness.profiles.manifest import Manifest
from harness.profiles.packages import activate
from harness.profiles.profile import Selection
from harness.profiles.stack import Stack, compose

log = logging.getLogger("harness.host.load_check")


def _load(old: Manifest, new: Manifest) -> LoadResult:
    selection, effects = Selection(new.profile), Effects()
    try:
        before = compose(selection, manifest=old).composed
    except (HarnessError, OSError):
        before = None
    try:
        stack = compose(selection, manifest=new)
        effects = effects_of(before, stack.composed)
        return LoadResult(effects, failures=asyncio.run(_failures(stack)))
    except Exception as error:
        return LoadResult(effects, error=describe(error))


async def _failures(stack: Stack) -> dict[str, str]:
    profile = stack.profile()
    failures: dict[str, str] = {}
    if profile.packages:
        activate(profile.packages)
        failures |= _misfits(profile.packages)
    # A row that waits for a setting can get it only after the install, so it need only import.
    waiting = [r for r in profile.rows if r.obstacle and r.name not in stack.composed.broken_schemas]
    for row in waiting:
        try:
            pkgutil.resolve_name(row.target)
        except Exception as error:
            log.debug("row %s cannot be imported", row.id, exc_info=True)
            failures[f"row {row.id}"] = f"row {row.id} ({row.name}) cannot run: {describe(error)}"
    host = Host(
        profile._replace(rows=tuple(row for row in profile.rows if row not in waiting)), long_lived=False
    )
    try:
        return failures | {f"row {row_id}": line for row_id, line in host.mount_all().items()}
    finally:
        await host.aclose()


def _misfits(folder: Path) -> dict[str, str]:
    """Another commit of the host's own distribution was written for its own `harness`, not the running one.

    Its plugins import much of themselves late, so every module is tried.
    """
    for found in find_distributions([folder]):
        try:
            for package in found.packages - {"harness"} if found.is_host else ():
                for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
                    import_module(module.name)
        except Exception as error:
            log.debug("%s cannot be imported", found.name, exc_info=True)
            why = f"this {found.name} does not fit the running harness: {describe(error)}"
            return {found.name: f"{why}\nChoose another commit, or upgrade harness itself."}
    return {}


def _main(folder: Path) -> None:
    """One byte on stdin says that the question is there. The end of stdin says that the install is gone."""
    install = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def end_with_install() -> None:
        os.read(install, 1)
        os._exit(1)

    logging.basicConfig(format="%(message)s")
    logging.getLogger("harness").setLevel(logging.DEBUG)
    import_module("jsonschema")  # While there is nothing else to do.
    if os.read(install, 1):
        # On Windows, a thread that waits on a pipe can block the loading of DLLs.
        if sys.platform != "win32":
            threading.Thread(target=end_with_install, daemon=True).start()
        result = _load(*pickle.loads((folder / "question").read_bytes()))
        write_atomically(folder / "answer", pickle.dumps(result), durable=False)
    # A thread that a plugin started must not hold up the install.
    os._exit(0)


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
