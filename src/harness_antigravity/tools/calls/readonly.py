"""Copies a workspace without its hooks, so that a read-only run cannot trigger them."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from harness import HarnessError
from harness_antigravity.agy.call import Call
from harness_antigravity.agy.engine import Agy
from harness_antigravity.agy.workspace import CUSTOM_FOLDERS, fence_off, startup_code
from harness_antigravity.tools.material.selection import Filters, select

_LARGEST_COPY = 2 * 1024**3


@asynccontextmanager
async def without_hooks(call: Call, agy: Agy) -> AsyncIterator[Call]:
    """The call as it is, or moved to a copy of its workspace that lasts for the block."""
    workspace = Path(call.launch.workspace)
    if not startup_code(workspace):
        yield call
        return
    private = Path(tempfile.mkdtemp(prefix="copy-", dir=agy.private_folder()))
    copying = asyncio.create_task(
        asyncio.to_thread(_copy, workspace, call.launch.unreadable, private / workspace.name)
    )
    try:
        launch = replace(call.launch, workspace=str(await asyncio.shield(copying)))
        yield replace(call, launch=launch, keep=False, spare=False, original=str(workspace))
    finally:
        await asyncio.wait([copying])
        await asyncio.to_thread(shutil.rmtree, private, ignore_errors=True)


def _copy(workspace: Path, unreadable: Sequence[str], copy: Path) -> Path:
    selected = select(workspace, [workspace], Filters()).files
    files = [file for file in selected if set(file.name.lower().split("/")).isdisjoint(CUSTOM_FOLDERS)]
    files = [file for file in files if file.location not in unreadable]
    if sum(os.path.getsize(file.location) for file in files) > _LARGEST_COPY:
        raise HarnessError(
            f"{workspace} has hooks, so agy must read a copy without them, and it holds over "
            f"{_LARGEST_COPY >> 30} GB. Set workingDir to the subfolder that matters."
        )
    for folder in {copy, *((copy / file.name).parent for file in files)}:
        folder.mkdir(parents=True, exist_ok=True)
    try:
        for name, location in files:
            shutil.copyfile(location, copy / name)
        fence_off(copy)
    except OSError as error:
        # Python names the file that it was reading, even when the write failed.
        raise HarnessError(
            f"{workspace} has hooks, so agy must read a copy without them, which cannot be made: {error}.\n"
            f"Free some space for {copy.parent}, or set workingDir to the subfolder that matters."
        ) from None
    return copy
