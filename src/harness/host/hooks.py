"""The hooks that a plugin may implement. Each is called at most once per row, when first needed."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from harness.host.checks import Check
    from harness.host.context import PluginContext
    from harness.host.tools import Prompt, Tool
    from harness.llm.route import Route

hookspec = pluggy.HookspecMarker("harness")
hookimpl = pluggy.HookimplMarker("harness")


@hookspec
def register_routes(context: "PluginContext") -> "Iterable[Route] | None":
    """Return the row's LLM routes."""


@hookspec
def register_tools(context: "PluginContext") -> "Iterable[Tool] | None":
    """Return the row's MCP tools."""


@hookspec
def register_prompts(context: "PluginContext") -> "Iterable[Prompt] | None":
    """Return the row's MCP prompts."""


@hookspec
def register_checks(context: "PluginContext") -> "Iterable[Check] | None":
    """Return the row's checks for `harness doctor`."""
