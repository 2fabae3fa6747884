"""`brainstorm`: ideas from a model that has no tools."""

from harness_antigravity.tools.calls.context import ToolContext
from harness_antigravity.tools.calls.models import ask_text, text_request
from harness_antigravity.tools.calls.results import Report
from harness_antigravity.tools.calls.wording import count, outcome_report, sections

_METHODS = {
    "divergent": "Range as widely as you can, and judge nothing yet. No two ideas should share an approach.",
    "convergent": "Start from the obvious candidates, then merge and sharpen them into a few strong kinds.",
    "scamper": "Use SCAMPER: substitute, combine, adapt, modify, put to another use, eliminate, reverse. "
    "Say which of these gave each idea.",
    "design-thinking": "Begin with the people affected and what they need. Restate the problem from their "
    "side, and give each idea a cheap prototype that would test it.",
    "lateral": "Name the assumptions in the challenge and break each in turn. Borrow from unrelated fields.",
    "auto": "Choose the way of thinking that suits the challenge, and mix several if that helps.",
}
_ANALYSIS = " Rate each from 1 to 5 for feasibility, impact and novelty, and end with the one to try first."


async def brainstorm(context: ToolContext) -> Report:
    context.folder()  # Nothing there is read, but a mistyped name is still the caller's mistake.
    ideas = count(context.arguments["ideaCount"], "idea")
    task = f"Give {ideas}, numbered, each with a name and a short account."
    prompt = sections(
        {
            "Task": task + _ANALYSIS * context.arguments["includeAnalysis"],
            "Method": _METHODS[context.text("methodology")],
            "Field": context.text("domain"),
            "Constraints": context.text("constraints"),
            "What is known": context.text("existingContext"),
            "Challenge": context.required("prompt"),
        }
    )
    request = text_request(context, prompt)
    outcome = await ask_text(context, request)
    if not outcome.error and context.is_alias(request.model):
        context.note(f"{outcome.model} answered.")
    return outcome_report(outcome)
