"""The two ways in which a tool calls a model. Both pass the host's middleware."""

import json
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from pathlib import Path

from harness import (
    Answer,
    BlockWriter,
    Chunk,
    ErrorCode,
    Finish,
    Message,
    Note,
    Request,
    Route,
    RouteError,
    TextDelta,
)
from harness_antigravity.agy import terms
from harness_antigravity.agy.call import Call, Event, Outcome, Started, ToolStep
from harness_antigravity.agy.engine import Agy
from harness_antigravity.route.route import AntigravityRoute
from harness_antigravity.tools.calls.context import ToolContext
from harness_antigravity.tools.calls.denials import Denials
from harness_antigravity.tools.calls.wording import some
from harness_antigravity.tools.state.sessions import Session

_PROGRESS_CHARACTERS = 150


def text_request(context: ToolContext, prompt: str = "") -> Request:
    """A request for an answer from text alone, on whichever route the call or the settings name."""
    return Request(
        (Message.user(prompt),),
        model=context.text("model") or context.settings["textModel"],
        text_only=True,
        one_off=True,
        timeout_ms=context.timeout_ms(),
        caller=f"mcp:{context.tool}",
    )


async def ask_text(context: ToolContext, request: Request, label: str = "") -> Outcome:
    """Send a request to any route, reporting its stream as progress."""
    watch, chunks = _progress(context, label), []
    async with aclosing(context.host.stream(request)) as stream:
        async for chunk in stream:
            chunks.append(chunk)
            if isinstance(chunk, TextDelta):
                watch(chunk.text)
    answer = Answer.of(chunks)
    finish = answer.finish
    _pass_on_notices(context, finish.notes)
    if finish.kind == "max-tokens":
        context.note("The model reached its limit of output, so its answer stops early.")
    outcome = Outcome(
        answer.text,
        finish.error,
        usage=answer.usage,
        model=f"{finish.route}/{finish.model}".strip("/"),
        warm=any(note.kind in ("new", "continued", "replayed") for note in finish.notes),
        model_calls=answer.usage.model_calls or int(bool(answer.text) or not finish.error),
    )
    context.state.metrics.record_outcome(outcome)
    return outcome


async def run_agent(
    context: ToolContext,
    call: Call,
    session: Session | None = None,
    *,
    label: str = "",
    watch: Callable[[Event], None] | None = None,
) -> Outcome:
    """Run a call on agy's own agent. `watch` sees each event, which is otherwise reported as progress."""
    turn = _AgentTurn(context, call, session, watch or _progress(context, label))
    name = context.text("model")
    request = Request(
        (Message.user(call.prompt),),
        model=name if context.is_alias(name) else f"{turn.route_name}/{call.launch.model}",
        effort=call.launch.effort,
        schema=json.loads(call.launch.schema) if call.launch.schema else None,
        workspace=Path(call.launch.workspace),
        one_off=not call.keep,
        timeout_ms=call.timeout_ms,
        caller=f"mcp:{context.tool}",
    )
    async with aclosing(context.host.stream(request, answer=turn.answer)) as stream:
        answer = Answer.of([chunk async for chunk in stream])
    _pass_on_notices(context, answer.finish.notes)
    # Nobody reads what a supervisor sees, so a job states the rule at its start.
    if turn.outcome.conversation and not watch:
        mention_rule(context)
    outcome = replace(turn.outcome, text=answer.text, error=answer.finish.error)
    if request.schema is not None and answer.text != turn.outcome.text:
        # A middleware has edited the answer.
        outcome = replace(outcome, structured=None)
        with suppress(ValueError):
            outcome = replace(outcome, structured=json.loads(answer.text))
    context.state.metrics.record_outcome(outcome)
    return outcome


class _AgentTurn:
    """Stands in for the route inside the middleware, and keeps what chunks cannot carry."""

    def __init__(
        self, context: ToolContext, call: Call, session: Session | None, watch: Callable[[Event], None]
    ) -> None:
        self.outcome = Outcome()
        self._context = context
        self._call = call
        self._session = session
        self._watch = watch
        self._has_acted = False
        self.route_name = context.host.routes_by_row().get(context.settings["route"], context.route).name

    async def answer(self, route: Route, request: Request) -> AsyncGenerator[Chunk, None]:
        """Run the call. Its answer comes in one piece, since agy may take back text that it has streamed."""
        context = self._context
        if self._has_acted and self.outcome.error:
            message = f"agy had begun to work, so the task is not tried again. {self.outcome.error}"
            raise RouteError(ErrorCode.UNKNOWN, message)
        # A reload may have replaced the route since this tool call began.
        if not isinstance(route, AntigravityRoute) or route.name != self.route_name:
            message = f"{context.tool} needs agy's own agent, which the route {route.name} does not have."
            raise RouteError(ErrorCode.NOT_INSTALLED, message)
        call = self._as_requested(route.agy, request)
        outcome = self.outcome = await self._run(route.agy, call)
        blocks = BlockWriter()
        for chunk in (*blocks.text(outcome.text), *blocks.close()):
            yield chunk
        yield replace(outcome.usage, model_calls=outcome.model_calls)
        finish = Finish.failed(outcome.error) if outcome.error else Finish("stop")
        notes: tuple[Note, ...] = ()
        if outcome.conversation:
            warm = Note("continued" if call.resume or call.latest else "new")
            notes = (warm if outcome.warm else Note("cold", outcome.cold_reason),)
        yield replace(finish, model=outcome.model, notes=notes)

    def _as_requested(self, agy: Agy, request: Request) -> Call:
        """The call with what the middleware has made of its prompt and model."""
        launch = self._call.launch
        # A call that names no model leaves the choice to agy, whatever the profile's default is.
        if launch.model and (request.model, request.effort) != (launch.model, launch.effort):
            model, effort = agy.catalog.choose_offline(request.model, request.effort)
            launch = replace(launch, model=model, effort=effort)
        texts = [request.system, *(message.text for message in request.messages)]
        return replace(self._call, launch=launch, prompt="\n\n".join(filter(None, texts)))

    async def _run(self, agy: Agy, call: Call) -> Outcome:
        denials, outcome = Denials(call), Outcome()
        async with AsyncExitStack() as interrupted:
            async with aclosing(agy.run(call)) as events:
                async for event in events:
                    if isinstance(event, Started):
                        # An interrupted agy could still change files, or the session's conversation.
                        interrupted.push_async_callback(agy.closed, event.conversation_id)
                        if self._session:
                            await self._context.state.sessions.save(self._session, event.conversation_id)
                    elif isinstance(event, ToolStep):
                        self._has_acted = True
                        denials.see(event)
                    elif isinstance(event, Outcome):
                        event = outcome = denials.judged(event)
                    self._watch(event)
            if not (outcome.error or call.original):
                interrupted.pop_all()
        if denials.credentials:
            self._context.note(
                "agy was denied these credential files, which it may never read or change. Any part of the "
                f"task that needs them is left to you: {some(list(denials.credentials))}"
            )
        return outcome


def mention_rule(context: ToolContext) -> None:
    """Add Google's rule on such use of agy to the result, if no tool's result has had it yet."""
    _pass_on_notices(context, terms.first_notice(context.agy.settings, context.agy.state_dir, "mcp"))


def _pass_on_notices(context: ToolContext, notes: Sequence[Note]) -> None:
    for note in notes:
        if note.kind == "notice":
            context.note(note.text)


def _progress(context: ToolContext, label: str) -> Callable[[Event], None]:
    recent = ""

    def watch(event: Event) -> None:
        nonlocal recent
        if isinstance(event, str):
            recent = (recent + event)[-_PROGRESS_CHARACTERS:]
            context.progress(label + recent)
        elif isinstance(event, ToolStep):
            context.progress(f"{label}agy uses {event.name}")

    return watch
