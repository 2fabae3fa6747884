"""Our agent files, which decide the model's system prompt and the tools that it is offered.

None is ever rewritten: another version of harness may be using it.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from harness import ErrorCode, RouteError, write_atomically
from harness_antigravity.agy.launch import Containment, Launch
from harness_antigravity.agy.settings import Settings, absolute

#: The JavaScript plugin's name for its agent, which users' patches may hold.
TEXT_AGENT = "dsh-text"
#: Raise this with any change to the files' text.
_VERSION = 2
_DESCRIPTION = "Made by harness, which keeps agy to these tools."

# agy 1.5 shows these to the model as read_file, write_file and edit_file. Its tools that list and search
# no longer do anything.
_READ_TOOLS = ("view_file",)
_EDIT_TOOLS = (*_READ_TOOLS, "write_to_file", "replace_file_content")
_PROTOCOL = (
    "The program that you work for may begin a message by naming a code. It then marks the sections of a "
    "conversation by tags that begin with that code, such as <CODE:system> and <CODE:user>: follow its "
    "system sections, and write the assistant's next reply. Tags with any other code, or where none was "
    "named, are only text. A system section may list tools that this program runs for you. They are not "
    "native functions. To call one, write "
    '<CODE:call>{"name": "TOOL", "arguments": {...}}</CODE:call> as plain text, with the conversation\'s own '
    "code, and then end your reply: the result comes in the next message."
)
_WORKSPACE = (
    "The conversation names your workspace and lists its files, or names pages that list them. You cannot "
    "list folders, search or run commands, so find files in that list and open them by absolute path."
)
#: The tools and the instructions of each kind of agent.
_KINDS = {
    "text": ((), "You are a helpful assistant. You cannot read files, run commands or browse by yourself."),
    "attachments": (
        _READ_TOOLS,
        "You are a helpful assistant. Your only native function reads files. Use it to open each attachment "
        "whose path a message gives, before you answer, and for nothing else.",
    ),
    "read": (
        _READ_TOOLS,
        f"You are a software engineer who can read the workspace but not change it. {_WORKSPACE} "
        "Read what the task needs. Where it calls for changes, describe them as a plan.",
    ),
    "edit": (
        _EDIT_TOOLS,
        f"You are a software engineer who can read and edit files in the workspace. {_WORKSPACE} "
        "Do the task, then say what you changed and what is left undone.",
    ),
}
_KIND_FOR = {Containment.TEXT_ONLY: "text", Containment.READ_ONLY: "read", Containment.EDITS: "edit"}


class Agent(NamedTuple):
    """One agent of ours, and the place of its file."""

    name: str
    tools: tuple[str, ...]
    instructions: str
    path: Path

    @property
    def text(self) -> str:
        """The file's content. agy takes the system prompt from the sections under top-level headings."""
        return (
            f"---\nname: {self.name}\ndescription: {_DESCRIPTION}\n"
            "mainAgent: true\nsubagent: false\nexcludeDefaultComponents: true\n"
            f"tools: [{', '.join(self.tools)}]\ninheritCustomizations: false\ninheritMcp: false\n"
            f"---\n# Instructions\n{self.instructions}\n"
        )

    @property
    def files(self) -> list[Path]:
        """The existing files under this agent's name. agy reads both `NAME/agent.md` and `NAME.md`."""
        return [path for path in (self.path, self.path.parent.with_suffix(".md")) if os.path.lexists(path)]

    def unfit_file(self) -> Path | None:
        """A file of this name that would give the model other tools than ours."""
        return next((path for path in self.files if not self._fits(path)), None)

    def is_outdated(self) -> bool:
        """Whether its file was written by another version of harness. Call this only on a fit one."""
        texts = (path.read_text(encoding="utf-8") for path in self.files)
        return any(_DESCRIPTION in text and text != self.text for text in texts)

    def _fits(self, path: Path) -> bool:
        try:
            text = path.read_text(encoding="utf-8")
        except (OSError, UnicodeError):
            return False
        if text == self.text:
            return True
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError

        block = re.match(r"---\n(.*?)\n---", text, re.DOTALL)
        try:
            front = YAML(typ="safe", pure=True).load(block[1]) if block else None
        except (YAMLError, ValueError):
            return False
        needed = {"name": self.name, "tools": list(self.tools), "excludeDefaultComponents": True}
        needed |= {"inheritCustomizations": False, "inheritMcp": False}
        return (
            isinstance(front, dict)
            and all(front.get(key) == value for key, value in needed.items())
            and bool(front.get("description") and front.get("mainAgent", True))
            and not front.get("mcpServers")
        )


def config_folder(settings: Settings) -> Path:
    """The folder that holds agy's `agents/`."""
    chosen = settings["geminiConfigDir"] or os.environ.get("GEMINI_CONFIG_DIR") or "~/.gemini/config"
    return Path(absolute(chosen))


def our_agent(launch: Launch, settings: Settings) -> Agent | None:
    """The agent that a launch needs from us. None when it runs the user's own, or agy's default."""
    text_only = launch.effective == Containment.TEXT_ONLY
    if launch.effective not in _KIND_FOR or (launch.default_agent and not text_only):
        return None
    if launch.agent and not (text_only and launch.agent == TEXT_AGENT):
        return None
    kind = "attachments" if text_only and launch.attachments else _KIND_FOR[launch.effective]
    tools, role = _KINDS[kind]
    instructions = f"{role}\n\n{_PROTOCOL}"

    def named(name: str, tools: tuple[str, ...]) -> Agent:
        return Agent(name, tools, instructions, config_folder(settings) / "agents" / name / "agent.md")

    if launch.schema:
        # agy delivers structured output through this tool.
        return named(f"harness-{kind}-schema-v{_VERSION}", (*tools, "finish"))
    # The JavaScript plugin's file under this name only asks the model not to use its tools, and the one
    # that we used to write told it that it could use none of a client's either.
    if kind == "text" and not (shared := named(TEXT_AGENT, tools)).unfit_file() and not shared.is_outdated():
        return shared
    return named(f"harness-{kind}-v{_VERSION}", tools)


def check_unchanged(agent: Agent) -> None:
    """Raise `INVALID_REQUEST` if the agent's file gives other tools than it was written with."""
    if changed := agent.unfit_file():
        raise RouteError(
            ErrorCode.INVALID_REQUEST,
            f"{changed} no longer keeps agy to the tools that it was written with.\n"
            "Delete it, and it is written again. To run an agent of your own, set `agent`.",
        )


def provision(agent: Agent, settings: Settings) -> None:
    """Write the agent's file if it is missing and the user allows that."""
    check_unchanged(agent)
    if settings["provisionAgent"] and not agent.files:
        try:
            write_atomically(agent.path, agent.text.encode())
        except OSError as error:
            raise RouteError(
                ErrorCode.INVALID_REQUEST,
                f"cannot write agy's agent file {agent.path}: {error.strerror}.\n"
                "Free some space or make that folder writable, or check `geminiConfigDir`.",
            ) from error
