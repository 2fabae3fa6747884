"""What agy may do in a run, and the command line that says so. No I/O."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePath
from typing import Any, NamedTuple


class Containment(StrEnum):
    #: No tools at all.
    TEXT_ONLY = "text-only"
    #: Reads in the workspace.
    READ_ONLY = "read-only"
    #: Reads and edits in the workspace, and nothing more.
    EDITS = "edits"
    #: agy's default agent under the user's saved rules, with Auto mode off.
    AGENT = "agent"
    #: The same, with edits in the workspace approved.
    AGENT_EDITS = "agent-edits"


#: What each value of a `mode` setting or argument allows agy's own agent.
MODES = {"": Containment.AGENT, "accept-edits": Containment.AGENT_EDITS, "plan": Containment.READ_ONLY}


@dataclass(frozen=True, slots=True)
class Launch:
    """All that is fixed when a process starts. A process serves only an equal launch."""

    containment: Containment
    #: An absolute path. Empty means a private empty folder.
    workspace: str = ""
    model: str = ""
    effort: str = ""
    add_dirs: tuple[str, ...] = ()
    sandbox: bool = False
    #: Never lifts text-only or read-only.
    skip_permissions: bool = False
    #: A JSON Schema for the answer, as text.
    schema: str = ""
    #: The user's own agent, in place of the one that the containment brings.
    agent: str = ""
    #: Leave agy its default agent, so that a later turn can have other rights: a conversation keeps its
    #: agent's tools for good. The deny rules and the stream check still hold. Not for text-only.
    default_agent: bool = False
    #: Keep approvals on, even where the user's saved settings say `always-proceed`.
    approvals: bool = False
    slash_commands: bool = False
    print_timeout: str = ""
    #: A private folder whose files agy may read and not change. Under text-only it may read nothing else.
    attachments: str = ""
    #: Absolute paths of files and folders that agy's file tools may neither read nor write.
    unreadable: tuple[str, ...] = ()

    @property
    def effective(self) -> Containment:
        """The containment that is left once skipped permissions are counted."""
        lifted = self.skip_permissions and self.containment == Containment.EDITS
        return Containment.AGENT_EDITS if lifted else Containment(self.containment)

    @property
    def runs_commands(self) -> bool:
        """Whether the user's rules could let agy run a shell command."""
        return self.effective not in _DENIED

    @property
    def has_workspace(self) -> bool:
        """Whether agy has a folder to work in, and the tools for that."""
        return bool(self.workspace) and self.containment != Containment.TEXT_ONLY


class SavedRules(NamedTuple):
    """The permissions in the user's own agy settings, which a process reads once, as it starts."""

    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    tool_permission: str = ""


_OUTSIDE = ("command(*)", "read_url(*)", "execute_url(*)", "mcp(*)")
_DENIED = {
    Containment.TEXT_ONLY: (*_OUTSIDE, "write_file(*)"),
    Containment.READ_ONLY: (*_OUTSIDE, "write_file(*)"),
    Containment.EDITS: _OUTSIDE,
}
_EDITING = (Containment.EDITS, Containment.AGENT_EDITS)

#: These make agy read turns from stdin, so that no prompt is ever in argv.
STREAM_FLAGS = ("--input-format=stream-json", "--output-format=stream-json")


def is_within(path: str, folder: str) -> bool:
    """Whether an absolute path is the folder or lies below it. Links are not followed."""
    return PurePath(os.path.normpath(path)).is_relative_to(folder)


def launch_flags(
    launch: Launch, agent: str, own: Mapping[str, Any], saved: SavedRules, pages: str = ""
) -> list[str]:
    """The flags of a launch. Each value is joined to its flag, so none can pass for another flag.

    `pages` is the folder for the workspace's list of files.
    """
    containment = launch.effective
    ours = tuple(filter(None, (launch.attachments, pages)))
    folders = (launch.workspace if launch.has_workspace else "", *launch.add_dirs, *ours)
    values = [
        ("model", launch.model),
        ("effort", launch.effort),
        ("agent", agent),
        # Only the last `--settings` counts, so there is exactly one.
        ("settings", json.dumps({**own, **_permissions(launch, saved, ours)}, separators=(",", ":"))),
        ("mode", "accept-edits" if containment in _EDITING else ""),
        *(("add-dir", folder) for folder in dict.fromkeys(folders)),
        ("json-schema", launch.schema),
        ("print-timeout", launch.print_timeout),
    ]
    switches = {
        "sandbox": launch.sandbox,
        "dangerously-skip-permissions": launch.skip_permissions and launch.runs_commands,
        "disable-slash-commands": not launch.slash_commands,
    }
    return [f"--{name}={value}" for name, value in values if value] + [
        f"--{name}" for name, on in switches.items() if on
    ]


def _permissions(launch: Launch, saved: SavedRules, our_folders: tuple[str, ...]) -> dict[str, Any]:
    containment = launch.effective
    # An empty `agentMode` turns Auto off, but it would also beat `--mode`, which does the same job.
    keys: dict[str, Any] = {} if containment in _EDITING else {"agentMode": ""}
    deny = [*_DENIED.get(containment, ()), *(f"read_file({path})" for path in launch.unreadable)]
    if containment == Containment.TEXT_ONLY and not launch.attachments:
        deny.append("read_file(*)")
    # A hook that agy wrote into a folder of ours would run in the next process that is given it.
    deny += [f"write_file({folder})" for folder in our_folders if "write_file(*)" not in deny]
    if deny:
        # Our block may displace the saved one, so it repeats that.
        allow = saved.allow if launch.runs_commands else ()
        keys["permissions"] = {
            "allow": allow,
            "ask": saved.ask,
            "deny": [*dict.fromkeys((*deny, *saved.deny))],
        }
    if not launch.runs_commands:
        keys |= {"toolPermission": "request-review", "allowNonWorkspaceAccess": False}
    elif launch.approvals and not launch.skip_permissions and saved.tool_permission != "strict":
        keys["toolPermission"] = "request-review"
    return keys
