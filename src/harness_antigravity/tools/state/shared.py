"""What the tools keep between calls: the store, its locks, sessions, jobs, metrics and the scanner."""

import asyncio
from typing import Any

from harness import PluginContext
from harness_antigravity.conversations.locks import Locks
from harness_antigravity.conversations.store import Store
from harness_antigravity.tools.jobs.records import Jobs
from harness_antigravity.tools.material.secrets import SecretScanner
from harness_antigravity.tools.state.metrics import Metrics
from harness_antigravity.tools.state.readings import Readings
from harness_antigravity.tools.state.sessions import Sessions


class ToolState:
    """The state of one server or supervisor. Building one does no I/O."""

    def __init__(self, plugin: PluginContext) -> None:
        self.store = Store.shared(plugin.state_dir)
        self.locks = Locks(self.store)
        # The work on jobs looks at processes, so it is not brief.
        self._brief_store = Store.shared(plugin.state_dir, brief=True)
        self.sessions = Sessions(self._brief_store, plugin.config)
        self.jobs = Jobs(self.store)
        self.metrics = Metrics()
        self.health: Readings[Any] = Readings()
        self._cache_dir = plugin.cache_dir
        self._scanner: asyncio.Task[SecretScanner] | None = None

    async def scanner(self) -> SecretScanner:
        """The scanner for secrets. All callers wait for one thread to build it, and a failure is retried."""
        if not self._scanner or (self._scanner.done() and self._scanner.exception()):
            self._scanner = asyncio.create_task(asyncio.to_thread(SecretScanner, self._cache_dir))
        return await asyncio.shield(self._scanner)

    async def aclose(self) -> None:
        await self.health.aclose()
        await self._brief_store.aclose()
        await self.store.aclose()
