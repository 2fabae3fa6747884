"""`ask-antigravity`: one turn with agy's own agent, in a new conversation or an old one."""

import json
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import ErrorCode, HarnessError, RouteError
from harness_antigravity.agy.call import Call, Conversation, Outcome
from harness_antigravity.agy.launch import MODES, Containment
from harness_antigravity.tools.calls.context import ToolContext
from harness_antigravity.tools.calls.models import run_agent
from harness_antigravity.tools.calls.readonly import without_hooks
from harness_antigravity.tools.calls.results import Report
from harness_antigravity.tools.calls.wording import outcome_report
from harness_antigravity.tools.state.sessions import Session

#: With any of these, a call has said where or how its session starts.
_PLAIN_INTENT = ("workingDir", "cd", "resetSession", "conversationId", "continueLatest")


async def ask(context: ToolContext) -> Report:
    if context.text("conversationId") and context.arguments["continueLatest"]:
        raise HarnessError("give either conversationId or continueLatest, not both.")
    folder, name = context.folder(context.required("prompt")), context.text("sessionId")
    if context.arguments["dryRun"]:
        call, _ = await _prepare(context, folder, name)
        context.notes.clear()
        return Report(json.dumps(context.agy.argv(call), ensure_ascii=False))
    async with AsyncExitStack() as held:
        if name:
            await held.enter_async_context(
                context.state.locks.holding("session", f"{folder}\0{name}", context.timeout_ms())
            )
        call, session = await _prepare(context, folder, name)
        if call.launch.containment == Containment.READ_ONLY:
            call = await held.enter_async_context(without_hooks(call, context.agy))
        return _result(context, call, await run_agent(context, call, session))


async def _prepare(context: ToolContext, folder: Path, name: str) -> tuple[Call, Session | None]:
    launch = await context.without_credentials(await context.launch(MODES[context.text("mode")], folder))
    schema = json.dumps(context.arguments["jsonSchema"]) if "jsonSchema" in context.arguments else ""
    # An agent's tools are fixed for a conversation, and one that has planned may go on to edit.
    launch = replace(launch, schema=schema, default_agent=True)
    sessions = context.state.sessions
    earlier = await sessions.find(folder, name) if name and not context.arguments["resetSession"] else None
    if name and not (earlier or any(map(context.arguments.get, _PLAIN_INTENT))):
        await _refuse_if_elsewhere(context, folder, name)
    if earlier and not launch.model:
        model, effort = context.agy.catalog.choose_offline(earlier.model, launch.effort or earlier.effort)
        launch = replace(launch, model=model, effort=effort)
    conversation = context.text("conversationId") or (earlier.conversation if earlier else "")
    if latest := context.arguments["continueLatest"]:
        # Our record comes first: agy's latest may be the empty one of another server's spare.
        conversation = await sessions.latest_conversation(folder)
    is_afresh = conversation or latest or context.arguments["resetSession"]
    if name and not is_afresh and await sessions.has_lapsed(folder, name):
        context.note(
            f"The session {name} had expired. This is a new conversation, with no memory of the old."
        )
    call = context.call(
        launch,
        context.text("prompt"),
        resume=Conversation(conversation) if conversation else None,
        latest=latest and not conversation,
        keep=bool(name or conversation or latest),
    )
    return call, Session(
        folder, name, context.home(), model=launch.model, effort=launch.effort
    ) if name else None


async def _refuse_if_elsewhere(context: ToolContext, folder: Path, name: str) -> None:
    """Refuse a follow-up that forgot its folder. It must neither lose its conversation nor guess a place."""
    for session in await context.state.sessions.within(context.home()):
        if session.id == name:
            raise HarnessError(
                f"the session {name} belongs to {session.workspace}, and this call would work in {folder}.\n"
                "Give workingDir: the first folder to go on with it, or the second to start another."
            )


def _result(context: ToolContext, call: Call, outcome: Outcome) -> Report:
    if outcome.lost and call.resume and not context.text("conversationId"):
        message = f"agy no longer has the conversation {call.resume.id}, so the prompt was not sent."
        fix = "without continueLatest" if context.arguments["continueLatest"] else "with `resetSession: true`"
        error = RouteError(ErrorCode.INVALID_REQUEST, f"{message}\nTo start afresh, call again {fix}.")
        outcome = replace(outcome, error=error)
    stderr = outcome.stderr.strip() if context.text("responseMode") == "full" else ""
    facts: dict[str, Any] = {"resumed": bool(call.resume or call.latest)}
    facts |= {"conversationId": outcome.conversation.id} if outcome.conversation else {}
    facts |= {"output": outcome.structured} if call.launch.schema else {}
    facts |= {"stderr": stderr} if stderr else {}
    return replace(outcome_report(outcome, **facts), lists=[f"agy's stderr:\n{stderr}"] if stderr else [])
