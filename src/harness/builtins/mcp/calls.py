"""One call of a plugin's tool: its arguments checked, its progress relayed, its failure put into words."""

import asyncio
import itertools
import json
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from harness.errors import HarnessError, describe
from harness.host.tools import Tool, ToolResult
from harness.llm.schema import schema_violation

if TYPE_CHECKING:
    from harness.config.schema import Schema

log = logging.getLogger(__name__)

#: A fast stream is thinned to one notification in this time.
_PROGRESS_SECONDS = 0.1
_LONGEST_COMPLAINT = 400


class Call:
    """The tool runs in a task of its own, so it is cancelled once and can still wait while it cleans up.

    Inside the SDK's cancel scopes, every later `await` would be cancelled too.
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
        self._news = news

    async def _run(self, tool: Tool, arguments: Mapping[str, Any]) -> ToolResult:
        try:
            if complaint := schema_violation(tool.input_schema, arguments):
                raise HarnessError(f"invalid arguments: {_abridged(complaint.removeprefix('$: '))}")
            filled = _schema(json.dumps(tool.input_schema)).fill(_whole_numbers(arguments))
            return await tool.run(filled, self._report)
        except Exception as error:
            log.debug("tool %s failed", tool.name, exc_info=True)
            return ToolResult(f"Error executing {tool.name}: {describe(error)}", is_error=True)


@lru_cache(maxsize=256)
def _schema(text: str) -> "Schema":
    from harness.config.schema import Schema

    return Schema(json.loads(text))


def _whole_numbers(value: Any) -> Any:
    """JSON Schema takes `5.0` for an integer, and Python does not."""
    if isinstance(value, dict):
        return {name: _whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _abridged(complaint: str) -> str:
    """A complaint quotes the value, which may be megabytes long. Its ends say where and what."""
    half = _LONGEST_COMPLAINT // 2
    return complaint if len(complaint) <= _LONGEST_COMPLAINT else f"{complaint[:half]} … {complaint[-half:]}"
