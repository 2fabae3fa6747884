"""One call of a plugin's tool: its arguments checked, its progress relayed, its failure put into words."""

import asyncio
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from harness import Tool, ToolResult, checked_arguments, describe

log = logging.getLogger(__name__)

#: A fast stream is thinned to one notification in this time.
_PROGRESS_SECONDS = 0.1


class ToolRun:
    """One run of a tool, in a task of its own.

    So it is cancelled once, and can still wait while it cleans up. Inside the SDK's cancel scopes, every
    later `await` would be cancelled too.
    """

    def __init__(self, tool: Tool, arguments: Mapping[str, Any]) -> None:
        self._news = ""
        self._latest = f"{tool.name} is working"
        self.task = asyncio.create_task(self._run(tool, arguments))

    async def relay_progress(self, send: Callable[[int, str], Awaitable[None]], heartbeat: float) -> None:
        """Pass on the newest report, or else repeat the last one, until the tool ends.

        A quick call gets none: the TypeScript client takes one that arrives with the result for an error.
        """
        count = itertools.count()
        due = 0.0
        while (await asyncio.wait([self.task], timeout=_PROGRESS_SECONDS))[1]:
            if self._news or time.monotonic() >= due:
                self._latest, self._news = self._news or self._latest, ""
                await send(next(count), self._latest)
                due = time.monotonic() + heartbeat

    def _report(self, news: str) -> None:
        self._news = str(news)

    async def _run(self, tool: Tool, arguments: Mapping[str, Any]) -> ToolResult:
        try:
            result = await tool.run(checked_arguments(tool.input_schema, arguments), self._report)
            if not (isinstance(result, ToolResult) and isinstance(result.text, str)):
                raise TypeError(f"a tool must return a ToolResult with text, not a {type(result).__name__}")
            return result
        except (Exception, SystemExit) as error:
            log.debug("tool %s failed", tool.name, exc_info=True)
            return ToolResult(f"Error executing {tool.name}: {describe(error)}", is_error=True)
