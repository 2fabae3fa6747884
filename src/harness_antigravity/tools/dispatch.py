"""Joins each definition to its handler. A handler's module loads at its first call, not at the start."""

import asyncio
import errno
import pkgutil
import time
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from harness import HarnessError, PluginContext, Progress, Tool, ToolResult
from harness_antigravity.tools.definitions import DEFINITIONS, Definition

if TYPE_CHECKING:
    from harness_antigravity.tools.calls.context import ToolContext
    from harness_antigravity.tools.calls.results import Report
    from harness_antigravity.tools.state.shared import ToolState


def tools(context: PluginContext) -> list[Tool]:
    """The tools of one row. They share one state."""

    @cache
    def state() -> "ToolState":
        from harness_antigravity.tools.state.shared import ToolState

        made = ToolState(context)
        context.cleanup.push_async_callback(made.aclose)
        return made

    @cache
    def loading(handler: str) -> "asyncio.Task[Callable[[ToolContext], Awaitable[Report]]]":
        """Import a handler in a thread, so that a first call holds up no other request."""
        return asyncio.create_task(
            asyncio.to_thread(pkgutil.resolve_name, f"{__package__}.handlers.{handler}")
        )

    async def run(tool: Definition, arguments: dict[str, Any], progress: Progress) -> ToolResult:
        started, outcome = time.monotonic(), "error"
        handle = await asyncio.shield(loading(tool.handler))
        from harness_antigravity.tools.calls.context import ToolContext
        from harness_antigravity.tools.calls.results import fitted

        # Handlers share code, which must not see an argument that this tool's schema has not checked.
        known = {name: arguments[name] for name in tool.arguments["properties"] if name in arguments}
        try:
            with ToolContext(context, state(), tool.name, known, progress) as call:
                report = await handle(call)
            results = partial(state().store.subfolder, "results")
            result = await fitted(report, call.notes, context.config["maxResultBytes"], results)
            outcome = "error" if result.is_error else "ok"
            return result
        except asyncio.CancelledError:
            outcome = "cancelled"
            raise
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
                raise
            where = error.filename or "a file"
            raise HarnessError(
                f"cannot write {where}: {error.strerror}. Free some space or make the folder writable."
            ) from None
        finally:
            state().metrics.record_call(tool.name, outcome, time.monotonic() - started)

    return [
        Tool(tool.name, tool.description, tool.arguments, partial(run, tool), tool.result, tool.hints)
        for tool in DEFINITIONS
    ]
