"""`digest-antigravity`: a question about many files."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness import HarnessError
from harness_antigravity.tools.calls.context import ToolContext
from harness_antigravity.tools.calls.map_reduce import map_reduce
from harness_antigravity.tools.calls.results import Report
from harness_antigravity.tools.calls.wording import count, sections, with_omissions
from harness_antigravity.tools.folders import existing_path
from harness_antigravity.tools.material.documents import Material
from harness_antigravity.tools.material.left_out import Reason
from harness_antigravity.tools.material.secrets import SecretScanner
from harness_antigravity.tools.material.selection import Exclusions, Filters, select

_SHAPES = {
    "summary": "One paragraph.",
    "detailed": "A report under headings: the answer, the findings, notes by file, and what is unclear.",
    "qa": "The answer first and nothing needless, naming the files that it rests on.",
}
_LARGEST_DIGEST = 512 * 1024 * 1024


async def digest(context: ToolContext) -> Report:
    question = context.required("question")
    scanner = await context.state.scanner()
    material = await asyncio.to_thread(_gather, context.folder(question), context.arguments, scanner)
    if not material.documents:
        problem = "paths: these hold no text that can be sent."
        return with_omissions(Report(problem, {"error": {"message": problem}}, is_error=True), material)
    reasons = [reason for _, reason in material.left_out]
    return await map_reduce(
        context,
        material,
        sections({"The form of the answer": _SHAPES[context.text("shape")], "Question": question}),
        f"Digest of {count(len(material.documents), 'file')}, {material.total_bytes:,} bytes",
        ingested=[
            {"path": each.name, "size": each.size, "truncated": each.is_cut} for each in material.documents
        ],
        totalBytes=material.total_bytes,
        skipped=len(reasons) - reasons.count(Reason.CUT) - reasons.count(Reason.ESCAPED),
        hitTotalCap=Reason.OVER_TOTAL in reasons,
    )


def _gather(folder: Path, arguments: Mapping[str, Any], scanner: SecretScanner) -> Material:
    if arguments["maxTotalBytes"] > _LARGEST_DIGEST:
        raise HarnessError(f"maxTotalBytes can be at most {_LARGEST_DIGEST}.")
    paths = [existing_path("paths", name, folder) for name in arguments["paths"]]
    extensions = tuple(each.removeprefix("*") for each in arguments.get("extensions", ()) if each.strip())
    filters = Filters(arguments["recursive"], extensions, Exclusions(arguments.get("exclude", ()), folder))
    selection = select(folder, paths, filters)
    material = Material(left_out=selection.left_out)
    material.read(selection.files, scanner, arguments["maxBytesPerFile"], arguments["maxTotalBytes"])
    return material
