"""`plan-antigravity`: agy reads the project and plans a change."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness_antigravity.agy.launch import Containment
from harness_antigravity.tools.calls.context import ToolContext
from harness_antigravity.tools.calls.models import run_agent
from harness_antigravity.tools.calls.readonly import without_hooks
from harness_antigravity.tools.calls.results import Report
from harness_antigravity.tools.calls.wording import bullets, outcome_report, sections, with_omissions
from harness_antigravity.tools.folders import existing_path
from harness_antigravity.tools.material.documents import Material
from harness_antigravity.tools.material.left_out import Reason
from harness_antigravity.tools.material.parts import whole
from harness_antigravity.tools.material.secrets import SecretScanner
from harness_antigravity.tools.material.selection import Filters, select

#: With these, the prompt fits one message. agy can open the rest itself.
_CONTEXT_BYTES = 90_000
_MOST_NAMED = 300


def _record(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


_TEXT = {"type": "string"}
_STEP = _record(
    id=_TEXT,
    title=_TEXT,
    rationale=_TEXT,
    files=_list(_TEXT),
    estimatedComplexity={**_TEXT, "enum": ["low", "medium", "high"]},
)
_PLAN = _record(
    summary=_TEXT,
    steps=_list(_STEP),
    filesToTouch=_list(_TEXT),
    filesToRead=_list(_TEXT),
    risks=_list(_record(description=_TEXT, mitigation=_TEXT)),
    openQuestions=_list(_TEXT),
    outOfScope=_list(_TEXT),
)
_BRIEF = (
    "Plan a change to the project in your workspace. Read the code that it touches first. Change nothing "
    "and run nothing. Give small steps in the order to take them, and paths relative to the project."
)
_MARKDOWN = (
    "Markdown, with these sections: Summary, Steps (each with its reason, files and complexity), Files to "
    "touch, Files to read, Risks (each with a mitigation), Open questions, Out of scope."
)


async def plan(context: ToolContext) -> Report:
    folder, as_json = context.folder(context.required("goal")), context.text("format") == "json"
    launch = await context.without_credentials(await context.launch(Containment.READ_ONLY, folder))
    launch = replace(launch, schema=json.dumps(_PLAN) if as_json else "")
    material = Material()
    if names := context.arguments.get("contextFiles"):
        material = await asyncio.to_thread(_context_files, folder, names, await context.state.scanner())
    to_open = [path for path, reason in material.left_out if reason is Reason.ONLY_NAMED]
    prompt = sections(
        {
            "Task": _BRIEF,
            "Files that matter": whole(material.documents) if material.documents else "",
            "Open these files first": json.dumps(to_open[:_MOST_NAMED], ensure_ascii=False)
            if to_open
            else "",
            "Constraints": context.text("constraints"),
            "It is done when": bullets(context.arguments.get("acceptance", ())),
            "The form of your answer": "" if as_json else _MARKDOWN,
            "Goal": context.text("goal"),
        }
    )
    if len(to_open) > _MOST_NAMED:
        context.note(f"contextFiles: agy was told to open only the first {_MOST_NAMED} of those not quoted.")
    async with without_hooks(context.call(launch, prompt), context.agy) as call:
        outcome = await run_agent(context, call)
    report = outcome_report(outcome)
    if as_json:
        facts = {**(report.facts or {}), "plan": outcome.structured}
        raw = facts.pop("answer")
        report = replace(report, facts=facts | {"raw": raw} if outcome.error else facts)
    return with_omissions(report, material)


def _context_files(folder: Path, names: Sequence[str], scanner: SecretScanner) -> Material:
    """The files that the caller named, as far as they fit."""
    selection = select(folder, [existing_path("contextFiles", name, folder) for name in names], Filters())
    material = Material(left_out=selection.left_out)
    material.read(selection.files, scanner, _CONTEXT_BYTES, _CONTEXT_BYTES)
    material.left_out = [
        entry._replace(reason=Reason.ONLY_NAMED) if entry.reason in (Reason.CUT, Reason.OVER_TOTAL) else entry
        for entry in material.left_out
    ]
    return material
