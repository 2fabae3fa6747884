"""Puts prompts together, and outcomes into reports. No I/O."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from harness import RouteError, usage_json
from harness_antigravity.agy.call import Outcome
from harness_antigravity.tools.calls.results import Report
from harness_antigravity.tools.material.left_out import by_reason

if TYPE_CHECKING:
    from harness_antigravity.tools.material.documents import Material

_SOME = 10
_BLANK_LINES = re.compile(r"\s*\n")


def sections(parts: Mapping[str, str]) -> str:
    """Each text under its heading. The empty ones are dropped."""
    return "\n\n".join(f"# {heading}\n{text}" for heading, text in parts.items() if text)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def tidy(answer: str) -> str:
    """An answer without blank lines at either end. The first line keeps its indent."""
    blank = _BLANK_LINES.match(answer)
    return answer[blank.end() if blank else 0 :].rstrip()


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    more = f", and {len(names) - _SOME} more" if len(names) > _SOME else ""
    return ", ".join(names[:_SOME]) + more


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def failure_text(error: RouteError | str, partial: str) -> str:
    return f"{error}\n\nThe answer so far:\n{partial}" if partial else str(error)


def outcome_report(outcome: Outcome, heading: str = "", /, **more: Any) -> Report:
    """A model's answer or failure, as text and again as facts."""
    answer = tidy(outcome.text)
    facts = {"answer": answer, "usage": usage_json(outcome.usage), "modelCalls": outcome.model_calls}
    facts |= {"model": outcome.model} if outcome.model else {}
    if error := outcome.error:
        retry = {} if error.retry_after_ms is None else {"retryAfterMs": error.retry_after_ms}
        facts["error"] = {"code": error.code.value, "message": error.message, **retry}
        return Report(failure_text(error, answer), facts | more, is_error=True)
    text = f"{heading}\n\n{answer}" if heading else answer
    return Report(text, facts | more, is_json=outcome.structured is not None)


def with_omissions(report: Report, material: "Material") -> Report:
    """The report, with all that the model was not sent."""
    left_out = by_reason(material.left_out)
    facts = {
        "leftOut": [{"path": path, "reason": str(why)} for why, paths in left_out.items() for path in paths],
        "leftOutCounts": {str(reason): len(paths) for reason, paths in left_out.items()},
        "secretsReplaced": [secret._asdict() for secret in material.replaced],
    }
    lists = [f"Left out, {why} ({len(paths)}):\n{bullets(paths)}" for why, paths in left_out.items()]
    if secrets := [f"{path}:{line} ({kind})" for path, line, kind in material.replaced]:
        lists.insert(0, f"Secrets whose values were not sent ({len(secrets)}):\n{bullets(secrets)}")
    return replace(report, facts=(report.facts or {}) | facts, lists=[*report.lists, *lists])
