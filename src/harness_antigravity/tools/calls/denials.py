"""Notices the tools that a deny rule stopped. agy fails only that step, and lets the turn succeed."""

import os
import re
from dataclasses import replace

from harness import ErrorCode, RouteError
from harness_antigravity.agy.call import Call, Outcome, ToolStep
from harness_antigravity.agy.launch import Containment, is_within

#: Whole phrases of agy's, because any failure may quote a path such as `permissions.py`.
_DENIAL = re.compile(r"permission (check failed|denied) for |deny rule", re.IGNORECASE)
_PATH_PARAMETERS = ("Path", "AbsolutePath", "TargetFile")


class Denials:
    """The steps that were denied in one call."""

    def __init__(self, call: Call) -> None:
        #: The credential files that agy tried to open. The task can go on without them.
        self.credentials: dict[str, None] = {}
        self._call = call
        self._other: ToolStep | None = None

    def see(self, step: ToolStep) -> None:
        if not _DENIAL.search(step.error):
            return
        launch = self._call.launch
        name = next((str(step.parameters[key]) for key in _PATH_PARAMETERS if key in step.parameters), "")
        path = os.path.normpath(os.path.join(launch.workspace, name))
        if any(is_within(path, denied) for denied in launch.unreadable):
            self.credentials[path] = None
        else:
            self._other = step

    def judged(self, outcome: Outcome) -> Outcome:
        """The outcome, as a failure where a task that may only edit needed more."""
        failed_otherwise = outcome.error and outcome.error.code != ErrorCode.EMPTY_RESPONSE
        if not (step := self._other) or self._call.launch.effective != Containment.EDITS or failed_otherwise:
            return outcome
        message = f"agy was refused its tool {step.name}: {step.error}\n{self._call.refusal_fix}"
        return replace(outcome, error=RouteError(ErrorCode.TOOL_DENIED, message))
