"""The hooks that a plugin may implement. Each is called at most once per row, when first needed."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from harness.host.checks import Check
    from harness.host.commands import Command
    from harness.host.context import PluginContext
    from harness.host.endpoints import Endpoint
    from harness.host.middleware import Middleware
    from harness.host.resolvers import Resolver
    from harness.host.tools import Prompt, Tool
    from harness.llm.route import Route

hookspec = pluggy.HookspecMarker("harness")
#: Marks a function as one of the hooks.
hookimpl = pluggy.HookimplMarker("harness")


@hookspec
def register_routes(context: "PluginContext") -> "Iterable[Route] | None":
    """Return the row's LLM routes."""


@hookspec
def register_middleware(context: "PluginContext") -> "Iterable[Middleware] | None":
    """Return the row's middleware, which wraps every call from every front end."""


@hookspec
def register_resolvers(context: "PluginContext") -> "Iterable[Resolver] | None":
    """Return the row's resolvers, which say what a model's name stands for."""


@hookspec
def register_commands(context: "PluginContext") -> "Iterable[Command] | None":
    """Return the row's subcommands of `harness`."""


@hookspec
def register_endpoints(context: "PluginContext") -> "Iterable[Endpoint] | None":
    """Return the row's HTTP endpoints, for the gateway to serve."""


@hookspec
def register_tools(context: "PluginContext") -> "Iterable[Tool] | None":
    """Return the row's MCP tools."""


@hookspec
def register_prompts(context: "PluginContext") -> "Iterable[Prompt] | None":
    """Return the row's MCP prompts."""


@hookspec
def register_checks(context: "PluginContext") -> "Iterable[Check] | None":
    """Return the row's checks for `harness doctor` and `harness config check`."""
