"""The context of one tool call: its arguments with the meaning that all tools give them, and its agy."""

import asyncio
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from harness import HarnessError, PluginContext, Progress, RouteError
from harness_antigravity.agy.call import Call
from harness_antigravity.agy.engine import Agy
from harness_antigravity.agy.launch import Containment, Launch
from harness_antigravity.route.route import AntigravityRoute
from harness_antigravity.tools.folders import configured_folder, existing_folder, started_folder
from harness_antigravity.tools.material.credential_files import find_credential_files
from harness_antigravity.tools.state.shared import ToolState

#: About 25 days. Timers overflow somewhere above it, and JSON can say 1e400.
_LONGEST_MS = 2**31
_EDITING = (Containment.EDITS, Containment.AGENT_EDITS)


@contextmanager
def using_route(plugin: PluginContext) -> Iterator[AntigravityRoute]:
    """The route of the row that `route` names, as it is now. A reload leaves it open until the block ends."""
    row = plugin.config["route"]
    route = plugin.host.routes_by_row().get(row)
    if not isinstance(route, AntigravityRoute):
        problem = f"{plugin.id}.route names the row {row}, which is not a running Antigravity route."
        fixes = plugin.host.failures or ["Enable it, or name another."]
        rest = "review-changes, digest-antigravity and brainstorm need no agy: `harness models` lists models."
        raise HarnessError("\n".join([problem, *fixes, rest]))
    with plugin.host.using(route):
        yield route


class ToolContext(ExitStack):
    """What a handler gets. It holds the route open from its first use until the call ends."""

    def __init__(
        self,
        plugin: PluginContext,
        state: ToolState,
        tool: str,
        arguments: Mapping[str, Any],
        progress: Progress,
    ) -> None:
        super().__init__()
        self.plugin = plugin
        self.host = plugin.host
        self.settings = plugin.config
        self.state = state
        self.tool = tool
        self.arguments = arguments
        self.progress = progress
        #: What the caller must know beside the answer. They go in both parts of the result.
        self.notes: list[str] = []

    @cached_property
    def route(self) -> AntigravityRoute:
        return self.enter_context(using_route(self.plugin))

    @property
    def agy(self) -> Agy:
        return self.route.agy

    def note(self, text: str) -> None:
        """Tell the caller something beside the answer, once."""
        if text not in self.notes:
            self.notes.append(text)

    def text(self, name: str) -> str:
        """An optional argument, or "" where it is absent."""
        return str(self.arguments.get(name, ""))

    def required(self, name: str) -> str:
        """An argument that cannot be absent or blank."""
        if not self.text(name).strip():
            action = f" by the action {self.arguments['action']}" if "action" in self.arguments else ""
            raise HarnessError(f"{name} is needed{action}, and cannot be blank.")
        return self.text(name)

    def timeout_ms(self, setting: str = "timeoutMs") -> float:
        """The call's `timeout`, or else a setting."""
        given = self.arguments.get("timeout", 0)
        return float(min(given if given > 0 else self.settings[setting], _LONGEST_MS))

    def home(self, prompt: str = "") -> Path:
        """The folder of a call that names none."""
        return configured_folder(self.settings["workingDir"]) or started_folder(prompt)

    def folder(self, prompt: str = "") -> Path:
        """The folder that this call works in."""
        for argument in ("workingDir", "cd"):
            if name := self.text(argument):
                return existing_folder(argument, name, self.home())
        return self.home(prompt)

    async def launch(self, containment: Containment, folder: Path) -> Launch:
        """How the arguments ask agy to be started in a folder."""
        skips = self.arguments.get("skipPermissions") is True
        if skips and not self.settings["allowSkipPermissions"]:
            raise HarnessError(
                "skipPermissions would let agy run any command with the user's full rights, and only the "
                f"user can allow that. Call without it, or {self.how_to_allow_skipping()}"
            )
        if containment in _EDITING and folder == folder.parent:
            # Desktop clients start their servers there.
            raise HarnessError(
                f"agy would be free to edit all under {folder}. Set workingDir to the project."
            )
        added = (existing_folder("addDirs", name, folder) for name in self.arguments.get("addDirs", ()))
        model, effort = self._agy_model(), self.text("effort")
        if self.arguments.get("dryRun"):
            model, effort = self.agy.catalog.choose_offline(model, effort)
        else:
            model, effort = await self.agy.catalog.choose(model, effort)
        sandbox = self.arguments.get("sandbox") is True
        return Launch(
            containment,
            str(folder),
            model,
            effort,
            add_dirs=tuple(map(str, added)),
            sandbox=sandbox,
            skip_permissions=skips,
        )

    async def without_credentials(self, launch: Launch) -> Launch:
        """The launch, with agy denied the credential files that are now in its folders."""
        found = await asyncio.to_thread(find_credential_files, (launch.workspace, *launch.add_dirs))
        denied = found.certain
        if found.suspects:
            denied += await asyncio.to_thread((await self.state.scanner()).files_with_secrets, found.suspects)
        if not found.is_complete:
            self.note(
                "The folder is too large to search to the bottom, so agy was not denied credential files "
                "that lie deep in it. Set workingDir to the subfolder that matters."
            )
        return replace(launch, unreadable=tuple(sorted(set(map(os.path.normpath, denied)))))

    def call(self, launch: Launch, prompt: str, **options: Any) -> Call:
        """A call of agy with this tool call's time limit."""
        return Call(launch, prompt, self.timeout_ms(), refusal_fix=self._refusal_fix(launch), **options)

    def is_alias(self, name: str) -> bool:
        """Whether a model's name stands for others, by itself or through a pattern."""
        if not name or name in self.host.routes:
            return False
        if name in self.host.aliases:
            return True
        with suppress(RouteError):
            first, *others = self.host.expand(name)
            return bool(others) or name not in (first, first.partition("/")[2])
        return False

    def how_to_allow_skipping(self) -> str:
        """The end of a sentence, with the command that allows `skipPermissions`."""
        profile = self.host.profile.name
        option = "" if profile == "default" else f" --profile {shlex.quote(profile)}"
        return f"ask the user to run: harness config set{option} {self.plugin.id}.allowSkipPermissions true"

    def _refusal_fix(self, launch: Launch) -> str:
        if launch.containment == Containment.READ_ONLY:
            return "This call may change nothing. To let agy act, use ask-antigravity with a mode."
        fix = "`skipPermissions: true` allows everything, with the user's full rights."
        if not self.settings["allowSkipPermissions"]:
            fix += f" For that, first {self.how_to_allow_skipping()}"
        is_plain = launch.containment == Containment.AGENT
        return f'`mode: "accept-edits"` allows edits in the workspace. {fix}' if is_plain else fix

    def _agy_model(self) -> str:
        """The model that agy starts with. `ROUTE/MODEL` or an alias gives its first model of this route."""
        name, prefix = self.text("model"), f"{self.route.name}/"
        if not (self.is_alias(name) or name.partition("/")[0] in self.host.routes):
            return name
        if not (ours := [each for each in self.host.expand(name) if each.startswith(prefix)]):
            raise HarnessError(
                f"model: {self.tool} needs agy's own agent, and {name} is no model of {self.route.name}. "
                "review-changes, digest-antigravity and brainstorm take any model."
            )
        return ours[0].removeprefix(prefix)
