"""The route, and how its settings and a request add up to a launch of agy."""

import asyncio
import json
import logging
import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace

from harness import Chunk, ErrorCode, Finish, Model, Quota, Request, Route, RouteError, check_schema
from harness_antigravity.agy.agents import our_agent
from harness_antigravity.agy.catalog import fixed_level
from harness_antigravity.agy.diagnosis import out_of_time
from harness_antigravity.agy.engine import Agy
from harness_antigravity.agy.launch import MODES, Containment, Launch
from harness_antigravity.agy.settings import absolute
from harness_antigravity.route.continuation import Threads
from harness_antigravity.route.reply import Reply

log = logging.getLogger(__name__)


class AntigravityRoute(Route):
    label = "Antigravity (local)"
    secret_variables = ("GEMINI_API_KEY",)

    def __init__(self, agy: Agy) -> None:
        #: Shared with the MCP tools.
        self.agy = agy
        self.name = agy.settings["provider"]
        self.threads = Threads()
        #: The models that turned out to take no effort, so the row's default is not for them.
        self._effortless: set[str] = set()
        self._warned = False

    async def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        request = self._servable(request)
        if not request.messages:
            raise RouteError(ErrorCode.INVALID_REQUEST, "the request has no message.")
        if not self._warned and (warning := self.idle_setting()):
            self._warned = True
            log.warning("%s", warning)
        budget_ms = request.timeout_ms or self.agy.settings["timeoutMs"]
        deadline = asyncio.get_running_loop().time() + budget_ms / 1000
        try:
            async with asyncio.timeout_at(deadline):
                choice = await self.agy.catalog.choose(self._model_name(request), request.effort)
        except TimeoutError:
            raise out_of_time(budget_ms, "agy had not listed its models") from None
        while True:
            launch = self.launch(request, *choice)
            async with aclosing(Reply(self.agy, self.threads, request, launch, deadline).chunks()) as chunks:
                async for chunk in chunks:
                    if isinstance(chunk, Finish) and not request.effort and _took_no_effort(launch, chunk):
                        self._effortless.add(launch.model)
                        break
                    yield chunk
                else:
                    return

    async def models(self, *, refresh: bool = False) -> Sequence[Model]:
        return await self.agy.catalog.models(refresh=refresh)

    def known_models(self) -> Sequence[Model]:
        return self.agy.catalog.known()

    def describe(self, model: str) -> Model:
        return self.agy.catalog.describe(model or self._model_name(Request(())))

    async def quota(self) -> Sequence[Quota] | None:
        return await self.agy.queries.quota()

    def prepare(self, request: Request) -> None:
        with suppress(RouteError):
            request = self._servable(request)
            choice = self.agy.catalog.choose_offline(self._model_name(request), request.effort)
            self.agy.expect(self.launch(request, *choice))

    async def aclose(self) -> None:
        await self.agy.aclose()

    def launch(self, request: Request, model: str = "", effort: str = "") -> Launch:
        """How agy must be started for this request."""
        settings = self.agy.settings
        if not effort and model not in self._effortless and not fixed_level(model):
            effort = settings["effort"]
        # agy's own timer ends a turn more gently than ours, so it gets the first chance. A request with less
        # time is left to ours, because a timer of its own would need a process of its own.
        budget_ms = max(settings["timeoutMs"], request.timeout_ms or 0)
        under_ours = f"{int(max(budget_ms - min(budget_ms // 20, 2000), 1))}ms"
        text_only = Launch(
            Containment.TEXT_ONLY,
            model=model,
            effort=effort,
            schema="" if request.schema is None or request.tools else json.dumps(request.schema),
            approvals=True,
            print_timeout=settings["printTimeout"] or under_ours,
        )
        if request.text_only:
            return text_only
        workspace = settings["cwd"] and absolute(settings["cwd"])
        if not workspace and not settings["textOnly"]:
            workspace = os.path.abspath(request.workspace or ".")
        return replace(
            text_only,
            containment=Containment.TEXT_ONLY if settings["textOnly"] else MODES[settings["mode"]],
            workspace=workspace,
            add_dirs=tuple(map(absolute, settings["addDirs"])),
            sandbox=settings["sandbox"],
            skip_permissions=settings["skipPermissions"],
            agent=settings["agent"],
            slash_commands=not settings["disableSlashCommands"],
        )

    def idle_setting(self) -> str:
        """A warning about a setting that asks for something which another one forbids."""
        settings = self.agy.settings
        if settings["skipPermissions"] and (settings["textOnly"] or settings["mode"] == "plan"):
            other = "textOnly: true" if settings["textOnly"] else "mode: plan"
            return f"`skipPermissions: true` lifts nothing while `{other}` is set."
        if settings["textOnly"] and settings["mode"] == "accept-edits":
            return "`mode: accept-edits` allows nothing while `textOnly: true` is set."
        return ""

    def ready_line(self) -> str:
        """Raises `NOT_INSTALLED` when there is no agy."""
        settings = self.agy.settings
        ours = our_agent(self.launch(Request(())), settings)
        agent = ours.name if ours else settings["agent"] or "default"
        return (
            f"dsh-llm-antigravity: route {self.name} ready (transport=cli, command={self.agy.executable()}, "
            f"agent={agent}, discover={json.dumps(settings['discover'])})"
        )

    def _model_name(self, request: Request) -> str:
        settings = self.agy.settings
        return request.model or settings["model"] or next(iter(settings["models"]), "")

    def _servable(self, request: Request) -> Request:
        """The request without what this row does not offer. Raises for what nobody could serve."""
        choice = request.tool_choice
        if not self.agy.settings["toolCalls"]:
            request = replace(request, tools=())
        if choice.mode == "required" and not any(choice.name in ("", tool.name) for tool in request.tools):
            raise RouteError(
                ErrorCode.INVALID_REQUEST,
                f"the request requires a call of {choice.name or 'a tool'}, which is not on offer.\n"
                "List it among the request's tools, and leave the `toolCalls` setting on.",
            )
        if request.schema is not None:
            check_schema(request.schema)
        return request


def _took_no_effort(launch: Launch, finish: Finish) -> bool:
    """Only agy knows which models take no effort, and it says so before any quota is spent."""
    return bool(launch.effort and finish.error and "--effort is not supported" in finish.error.message)
