"""`review-changes`: a code review of what git says has changed."""

import asyncio

from harness_antigravity.tools.calls.context import ToolContext
from harness_antigravity.tools.calls.map_reduce import map_reduce
from harness_antigravity.tools.calls.results import Report
from harness_antigravity.tools.calls.wording import count, sections, with_omissions
from harness_antigravity.tools.material.changes import ReviewScope, gather_changes
from harness_antigravity.tools.material.left_out import Reason

_BRIEF = (
    "Review this change. An item is a file's diff or, for a new file, its whole text. Report what would go "
    "wrong: bugs, lost data, security holes, broken callers and missing tests, the gravest first. For each, "
    "give the file and line, what triggers it, and a fix. Leave out matters of taste. "
    "Say so if you find nothing."
)


async def review(context: ToolContext) -> Report:
    folder, arguments = context.folder(context.text("prompt")), context.arguments
    scope = ReviewScope(
        context.text("commit"),
        context.text("base"),
        arguments.get("uncommitted", False),
        arguments.get("paths", ()),
        arguments.get("exclude", ()),
    )
    compared, material = await asyncio.to_thread(gather_changes, folder, scope, await context.state.scanner())
    files = [document.name for document in material.documents]
    if not files:
        answer = f"There are no changes to review ({compared})."
        if any(reason is not Reason.IGNORED for _, reason in material.left_out):
            answer = f"Nothing was reviewed ({compared}): every change was left out."
        facts = {"answer": answer, "scope": compared, "files": files, "modelCalls": 0}
        return with_omissions(Report(answer, facts), material)
    request = sections(
        {"Task": _BRIEF, "The change": context.text("title"), "Look most closely at": context.text("prompt")}
    )
    heading = f"# Review: {context.text('title') or compared}, {count(len(files), 'file')}"
    return await map_reduce(context, material, request, heading, scope=compared, files=files)
