"""What the tools keep between calls: the store, its locks, sessions, jobs and metrics."""

import re
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from harness import ErrorCode, RouteError
from harness_antigravity.agy.call import Call, Event, Outcome, Started, ToolStep
from harness_antigravity.agy.engine import Agy
from harness_antigravity.agy.launch import Containment
from harness_antigravity.conversations.locks import Locks
from harness_antigravity.conversations.store import Store
from harness_antigravity.tools.jobs.records import Jobs
from harness_antigravity.tools.state.metrics import Metrics
from harness_antigravity.tools.state.sessions import Session, Sessions

#: Whole phrases of agy's, because any failure may quote a path such as `permissions.py`.
_DENIAL = re.compile(r"permission (check failed|denied) for |deny rule", re.IGNORECASE)


class State:
    """The state of one server or supervisor. Building one does no I/O."""

    def __init__(self, state_dir: Path, settings: Mapping[str, Any]) -> None:
        self.store = Store(state_dir)
        self.locks = Locks(self.store)
        self.sessions = Sessions(self.store, settings)
        self.jobs = Jobs(self.store)
        self.metrics = Metrics()

    async def take_turn(
        self, agy: Agy, call: Call, watch: Callable[[Event], None], session: Session | None = None
    ) -> Outcome:
        """Run a call, save its session and record its metrics. `watch` sees each event."""
        self.metrics.add("agy_invocations_total")
        denied: ToolStep | None = None
        async with AsyncExitStack() as interrupted:
            async with aclosing(agy.run(call)) as events:
                async for event in events:
                    if isinstance(event, Started):
                        # An interrupted agy could still change files, or the session's conversation.
                        interrupted.push_async_callback(agy.closed, event.conversation_id)
                        if session:
                            await self.sessions.save(session, event.conversation_id)
                    elif isinstance(event, ToolStep) and _DENIAL.search(event.error):
                        denied = event
                    elif isinstance(event, Outcome) and denied:
                        event = _with_denial(event, call, denied)
                    watch(event)
            outcome = cast(Outcome, event)
            if not (outcome.error or call.original):
                interrupted.pop_all()
        self.metrics.record_outcome(outcome)
        return outcome


def _with_denial(outcome: Outcome, call: Call, step: ToolStep) -> Outcome:
    """Fail an outcome in which one of our deny rules stopped a tool: agy lets such a turn go on."""
    failed_otherwise = outcome.error and outcome.error.code != ErrorCode.EMPTY_RESPONSE
    if call.launch.effective != Containment.EDITS or failed_otherwise:
        return outcome
    message = f"agy was refused its tool {step.name}: {step.error}\n{call.refusal_fix}"
    return replace(outcome, error=RouteError(ErrorCode.TOOL_DENIED, message))
