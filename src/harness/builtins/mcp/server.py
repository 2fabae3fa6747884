"""The plugins' tools and prompts in MCP's terms. The SDK speaks the protocol, in each of its versions."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any, TypeVar, cast

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext as Context
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ToolsListChanged,
)
from mcp.shared.exceptions import MCPError

from harness import HarnessError, PluginContext, Prompt, Tool, Wire, describe
from harness.builtins.mcp.calls import ToolRun
from harness.builtins.mcp.transport import Transport, sendable

log = logging.getLogger(__name__)
Offer = TypeVar("Offer", Tool, Prompt)

#: The protocol's limit on one completion result.
_MOST_COMPLETIONS = 100


async def serve(row: PluginContext, name: str, version: str, wire: Wire) -> None:
    """Serve one client until it closes stdin."""
    handlers = _Handlers(row)
    server = Server(
        name,
        version=version,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_list_prompts=handlers.list_prompts,
        on_get_prompt=handlers.get_prompt,
        on_completion=handlers.complete,
        on_subscriptions_listen=ListenHandler(handlers.changes),
    )
    server.add_request_handler("logging/setLevel", types.SetLevelRequestParams, _accept_log_level)
    server.add_notification_handler(
        "notifications/initialized", types.NotificationParams, handlers.initialized
    )
    options = server.create_initialization_options(
        NotificationOptions(prompts_changed=True, tools_changed=True)
    )
    announcing = asyncio.create_task(handlers.announce_changes())
    transport = Transport(wire)
    receiving = asyncio.create_task(transport.receive())
    file = cast(Any, transport)
    try:
        async with stdio_server(file, file) as (incoming, outgoing):
            await server.run(incoming, outgoing, options)
    finally:
        announcing.cancel()
        receiving.cancel()


async def _accept_log_level(context: Context, params: object) -> types.EmptyResult:
    """Clients of the `initialize` protocol set a level as they connect. Our log goes to stderr at any."""
    return types.EmptyResult()


class _Handlers:
    """Answers each kind of request from what the host offers now."""

    def __init__(self, row: PluginContext) -> None:
        self._row = row
        self._host = row.host
        #: How a client of the 2026-07-28 protocol hears of changes. An older one hears on its session.
        self.changes = InMemorySubscriptionBus()
        self._session: ServerSession | None = None

    async def initialized(self, context: Context, params: object) -> None:
        self._session = context.session

    async def announce_changes(self) -> None:
        changed = asyncio.Event()
        self._host.on_change.append(changed.set)
        while await changed.wait():
            changed.clear()
            await self.changes.publish(ToolsListChanged())
            await self.changes.publish(PromptsListChanged())
            if self._session:
                await self._session.send_tool_list_changed()
                await self._session.send_prompt_list_changed()

    async def list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_tool, self._enabled(self._host.tools).values())))

    async def call_tool(self, context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        async def send(count: int, news: str) -> None:
            await context.session.report_progress(count, message=sendable(news))

        tool = self._find("tool", self._host.tools, params.name)
        heartbeat = self._settings["heartbeatMs"] / 1000
        with self._host.using(tool):
            call = ToolRun(tool, params.arguments or {})
            try:
                if context.meta and context.meta.get("progress_token") is not None:
                    await call.relay_progress(send, heartbeat)
                result = await asyncio.shield(call.task)
            finally:
                if call.task.cancel():
                    with anyio.CancelScope(shield=True):
                        await asyncio.wait([call.task])
        answer = types.CallToolResult(
            content=[types.TextContent(type="text", text=sendable(result.text))], is_error=result.is_error
        )
        if result.structured is not None:
            answer.structured_content = sendable(dict(result.structured))
        return answer

    async def list_prompts(self, context: Context, params: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=list(map(_prompt, self._enabled(self._host.prompts).values())))

    async def get_prompt(
        self, context: Context, params: types.GetPromptRequestParams
    ) -> types.GetPromptResult:
        prompt = self._find("prompt", self._host.prompts, params.name)
        given = params.arguments or {}
        try:
            if missing := [
                each.name for each in prompt.arguments if each.required and each.name not in given
            ]:
                raise HarnessError(f"the prompt {prompt.name} needs {', '.join(missing)}")
            text = types.TextContent(type="text", text=sendable(prompt.render(given)))
        except HarnessError as error:
            raise MCPError(types.INVALID_PARAMS, describe(error)) from None
        return types.GetPromptResult(
            description=prompt.description, messages=[types.PromptMessage(role="user", content=text)]
        )

    async def complete(self, context: Context, params: types.CompleteRequestParams) -> types.CompleteResult:
        if not isinstance(params.ref, types.PromptReference):
            raise MCPError(types.INVALID_PARAMS, "This server has no resources.")
        prompt = self._find("prompt", self._host.prompts, params.ref.name)
        typed = params.argument.value.casefold()
        values: list[str] = []
        for argument in prompt.arguments:
            if argument.name == params.argument.name and argument.choices:
                try:
                    values = [each for each in await argument.choices() if each.casefold().startswith(typed)]
                except HarnessError as error:
                    log.warning("no completions for %s: %s", argument.name, error)
        shown = values[:_MOST_COMPLETIONS]
        return types.CompleteResult(
            completion=types.Completion(values=shown, total=len(values), has_more=len(values) > len(shown))
        )

    @property
    def _settings(self) -> Mapping[str, Any]:
        """Once the row is off, every request is refused: its restrictions are no longer known."""
        try:
            return self._row.current_config()
        except HarnessError as error:
            raise MCPError(types.INVALID_REQUEST, describe(error)) from None

    def _enabled(self, offers: Mapping[str, Offer]) -> dict[str, Offer]:
        disabled = self._settings["disabledTools"]
        return {name: offer for name, offer in offers.items() if name not in disabled}

    def _find(self, noun: str, offers: Mapping[str, Offer], name: str) -> Offer:
        enabled = self._enabled(offers)
        if name not in enabled:
            known = f"Unknown {noun}: {name}. The {noun}s are: {', '.join(enabled) or 'none'}."
            raise MCPError(types.INVALID_PARAMS, "\n".join([known, *self._host.failures]))
        return enabled[name]


def _tool(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=dict(tool.input_schema),
        output_schema=dict(tool.output_schema) if tool.output_schema else None,
        annotations=types.ToolAnnotations.model_validate(tool.annotations) if tool.annotations else None,
    )


def _prompt(prompt: Prompt) -> types.Prompt:
    arguments = [
        types.PromptArgument(name=each.name, description=each.description, required=each.required)
        for each in prompt.arguments
    ]
    return types.Prompt(name=prompt.name, description=prompt.description, arguments=arguments)
