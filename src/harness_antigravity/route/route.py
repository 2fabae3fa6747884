"""The Antigravity route, which turns a request and the row's settings into a launch of agy."""

import asyncio
import json
import logging
import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace

from harness import (
    Chunk,
    ErrorCode,
    Finish,
    Model,
    Quota,
    Request,
    Route,
    RouteError,
    check_schema,
)
from harness_antigravity.agy import terms
from harness_antigravity.agy.agents import our_agent
from harness_antigravity.agy.call import FEW_SPARES, MANY_SPARES
from harness_antigravity.agy.diagnosis import out_of_time
from harness_antigravity.agy.engine import Agy
from harness_antigravity.agy.launch import MODES, Containment, Launch
from harness_antigravity.agy.settings import absolute
from harness_antigravity.route.attachments import Attachments, unwritable
from harness_antigravity.route.efforts import Efforts
from harness_antigravity.route.frame import attachments_in
from harness_antigravity.route.keeper import Keeper
from harness_antigravity.route.marks import Marks
from harness_antigravity.route.reply import Reply, Shared, unsent

log = logging.getLogger(__name__)

#: The front ends of programs that make side calls, start subagents and attach images unasked.
_AGENT_CALLERS = ("gateway", "dsh", "launch")


class AntigravityRoute(Route):
    """Answers requests with the user's agy."""

    label = "Antigravity (local)"
    secret_variables = ("GEMINI_API_KEY",)

    def __init__(self, agy: Agy) -> None:
        #: Shared with the MCP tools.
        self.agy = agy
        self.name = agy.settings["provider"]
        self._shared = Shared(agy, Keeper(agy), Marks(agy.state_dir / "antigravity-marks.key"))
        self._efforts = Efforts(agy.catalog, agy.settings["effort"])
        self._warned = False
        self._listing: asyncio.Task[None] | None = None

    async def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        try:
            async with aclosing(self._answer(request)) as chunks:
                async for chunk in chunks:
                    if isinstance(chunk, Finish) and not chunk.error:
                        notice = terms.first_notice(self.agy.settings, self.agy.state_dir, request.caller)
                        chunk = replace(chunk, notes=(*chunk.notes, *notice))
                    yield chunk
        except RouteError as error:
            yield replace(Finish.failed(error.with_traceback(None)), notes=(unsent(request),))

    async def models(self, *, refresh: bool = False) -> Sequence[Model]:
        return await self.agy.catalog.models(refresh=refresh)

    def known_models(self) -> Sequence[Model]:
        return self.agy.catalog.known()

    def describe(self, model: str) -> Model:
        return self.agy.catalog.describe(model or self._model_name(Request(())))

    async def quota(self) -> Sequence[Quota] | None:
        return await self.agy.queries.quota()

    def account(self) -> str:
        return terms.account(self.agy.settings)

    async def usage_rule(self) -> str:
        return terms.usage_rule(self.agy.settings)

    def prepare(self, request: Request) -> None:
        if self._model_name(request) or not _is_from_agent(request):
            self._prepare(request)
        elif known := self.known_models():
            # Such a client always names a model, and takes the first that is listed.
            self._prepare(replace(request, model=known[0].id))
        elif not self._listing:
            self._listing = asyncio.create_task(self._prepare_first_listed(request))

    async def aclose(self) -> None:
        if self._listing:
            self._listing.cancel()
        await self._shared.keeper.aclose()
        await self.agy.aclose()

    def launch(self, request: Request, model: str = "") -> Launch:
        """How agy must be started for this request, on the model with this id."""
        settings = self.agy.settings
        # Under a schema agy allows no reply that is a call. And each schema needs a process of its own, which
        # an agent's side calls would wait for.
        enforces_schema = request.schema is not None and not request.tools and not _is_from_agent(request)
        # agy's own timer ends a turn more gently than ours, so it gets the first chance. A request with less
        # time is left to ours, because a timer of its own would need a process of its own.
        budget_ms = max(settings["timeoutMs"], request.timeout_ms or 0)
        under_ours = f"{int(max(budget_ms - min(budget_ms // 20, 2000), 1))}ms"
        text_only = Launch(
            Containment.TEXT_ONLY,
            model=model,
            effort=self._efforts.choose(request, model),
            schema=json.dumps(request.schema) if enforces_schema else "",
            attachments=self._attachments_folder() if any(attachments_in(request.messages)) else "",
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

    async def _answer(self, request: Request) -> AsyncGenerator[Chunk, None]:
        """The chunks of an answer. Raises `RouteError` for a request that cannot be sent."""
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
                model, _ = await self.agy.catalog.choose(self._model_name(request), "")
        except TimeoutError:
            raise out_of_time(budget_ms, "agy had not listed its models") from None
        attachments = Attachments(self.agy.catalog.describe(model))
        if any(attachments_in(request.messages)):
            request = await asyncio.to_thread(attachments.admit, request)
        while True:
            launch = self.launch(request, model)
            if _is_from_agent(request):
                # A client with tools may start subagents, or read an image.
                self._expect(launch, MANY_SPARES if request.tools else FEW_SPARES, image=bool(request.tools))
            reply = Reply(self._shared, request, attachments, launch, deadline)
            async with aclosing(reply.chunks()) as chunks:
                async for chunk in chunks:
                    if isinstance(chunk, Finish) and self._efforts.learn(request, launch, chunk.error):
                        break
                    if isinstance(chunk, Finish) and reply.is_replay and _is_from_agent(request):
                        self._expect(launch, MANY_SPARES)  # Its next requests will be replays too.
                    yield chunk
                else:
                    return

    def _prepare(self, request: Request) -> None:
        with suppress(RouteError):
            request = self._servable(request)
            model, _ = self.agy.catalog.choose_offline(self._model_name(request), "")
            launch = self.launch(request, model)
            if _is_from_agent(request):
                self._expect(launch, MANY_SPARES, image=True)
            else:
                self._expect(launch, 1)

    async def _prepare_first_listed(self, request: Request) -> None:
        with suppress(RouteError):
            request = replace(request, model=(await self.models())[0].id)
        self._prepare(request)

    def _expect(self, launch: Launch, spares: int, *, image: bool = False) -> None:
        """Have processes ready for new conversations, and with `image` one more for an attachment."""
        with suppress(RouteError):
            if image and "image" in self.describe(launch.model).inputs:
                self.agy.expect(replace(launch, attachments=self._attachments_folder()))
            self.agy.expect(launch, spares)

    def _attachments_folder(self) -> str:
        """One folder for all conversations, so that a spare process can serve any of them."""
        try:
            return str(self.agy.private_folder() / "attachments")
        except OSError as error:
            raise unwritable(error) from None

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


def _is_from_agent(request: Request) -> bool:
    return request.caller.partition(":")[0] in _AGENT_CALLERS
