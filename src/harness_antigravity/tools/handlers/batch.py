"""`batch-antigravity`: several tasks, each in a conversation of its own."""

from collections import Counter
from typing import Any

from harness import HarnessError
from harness_antigravity.agy.call import Outcome
from harness_antigravity.agy.launch import Containment
from harness_antigravity.tools.calls.context import ToolContext
from harness_antigravity.tools.calls.models import run_agent
from harness_antigravity.tools.calls.results import Report
from harness_antigravity.tools.calls.wording import count, tidy
from harness_antigravity.tools.calls.workers import run_each

_PRIORITIES = ("high", "normal", "low")


async def batch(context: ToolContext) -> Report:
    arguments = context.arguments
    if not all(task["task"].strip() for task in arguments["tasks"]):
        raise HarnessError("tasks: every task needs some text.")
    ordered = sorted(arguments["tasks"], key=lambda task: _PRIORITIES.index(task["priority"]))
    prompts = [
        f"{task['task']} in {task['target']}" if task.get("target") else task["task"] for task in ordered
    ]
    launch = await context.launch(Containment.EDITS, context.folder(prompts[0]))
    launch = await context.without_credentials(launch)

    async def work(number: int) -> Outcome:
        label = f"task {number + 1} of {len(prompts)}: "
        return await run_agent(context, context.call(launch, prompts[number]), label=label)

    at_once = arguments.get("concurrency", context.settings["concurrency"]) if arguments["parallel"] else 1
    outcomes = await run_each(work, len(prompts), int(at_once), stop_on_error=arguments["stopOnError"])
    results = [_entry(prompt, outcomes.get(number)) for number, prompt in enumerate(prompts)]
    tally = Counter(entry["status"] for entry in results)
    totals = {"successful": tally["success"], "failed": tally["failed"], "skipped": tally["skipped"]}
    lines = [f"{count(len(results), 'task')}: {', '.join(f'{n} {word}' for word, n in totals.items())}."]
    for number, entry in enumerate(results, 1):
        lines.append(f"\n## {number}. {entry['status']}: {entry['task']}")
        lines += [entry[key] for key in ("error", "output") if key in entry]
    facts = {"total": len(results), **totals, "results": results}
    return Report("\n".join(lines), facts, is_error=bool(totals["failed"]))


def _entry(task: str, outcome: Outcome | None) -> dict[str, Any]:
    if not outcome:
        return {"task": task, "status": "skipped"}
    details = {"output": tidy(outcome.text), "error": str(outcome.error or "")}
    status = "failed" if outcome.error else "success"
    return {"task": task, "status": status, **{key: value for key, value in details.items() if value}}
