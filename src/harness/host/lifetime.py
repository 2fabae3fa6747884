"""Opening a profile as a running host, and closing it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from harness.host.host import Host
from harness.profiles.load import load
from harness.profiles.packages import activate
from harness.profiles.profile import Selection

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_host(
    profile: str | None = None,
    patches: Iterable[str | Path] = (),
    *,
    overrides: Mapping[str, Mapping[str, Any]] | None = None,
    long_lived: bool = False,
) -> AsyncIterator[Host]:
    """Compose a profile and mount its rows. Raises `HarnessError` when the config is invalid.

    `overrides` holds settings by row id that outrank every file. A `long_lived` host follows edits of
    the patch files, and lets routes keep spare processes.
    """
    selection = Selection.of(profile, patches)._replace(overrides=overrides)
    loaded = load(selection)
    for warning in loaded.warnings:
        log.warning("%s", warning)
    if loaded.packages:
        activate(loaded.packages)
    async with AsyncExitStack() as stack:
        host = Host(loaded, long_lived=long_lived)
        # Shielded, so that a cancellation in the middle cannot leave a route's processes behind.
        stack.push_async_callback(lambda: asyncio.shield(host.aclose()))
        if long_lived:
            from harness.host.reload import following_edits

            await stack.enter_async_context(following_edits(host, selection))
        yield host
