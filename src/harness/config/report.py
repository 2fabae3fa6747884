"""Writes the results of a check and of an explanation, as text and as JSON."""

from collections.abc import Sequence
from typing import Any

from harness.config.explain import Story, Version
from harness.config.merging import Drop
from harness.config.problems import Problem, Severity
from harness.config.quoting import Quoter
from harness.config.scalars import write_flow
from harness.config.setting import Setting
from harness.config.values import Place, dotted
from harness.masking import mask_urls


def passes(problems: Sequence[Problem], *, strict: bool = False) -> bool:
    """Whether a check with these problems succeeds. A `strict` one allows no warning."""
    return all(problem.severity is Severity.WARNING and not strict for problem in problems)


def _level(problem: Problem) -> str:
    return "warning" if problem.severity is Severity.WARNING else "error"


def check_text(problems: Sequence[Problem], quoter: Quoter, *, strict: bool = False) -> str:
    blocks = []
    for problem in problems:
        lines = [f"{_level(problem)}: {problem.message}"]
        places = list(problem.related)
        if problem.place and problem.place not in [place for _, place in places]:
            places.insert(0, ("at", problem.place))
        for words, place in places:
            lines.append(f"  {words} {place}")
            if (source := quoter.quote(place)) is not None:
                lines.append(f"  {place.line:>4} | {source}")
        blocks.append(mask_urls("\n".join([*lines, problem.fix]).rstrip()))
    warnings = sum(problem.severity is Severity.WARNING for problem in problems)
    counts = f"{_count(len(problems) - warnings, 'error')}, {_count(warnings, 'warning')}"
    if passes(problems, strict=strict):
        return "\n\n".join([*blocks, f"ok: {counts}"])
    why = ", and a strict check allows none" if warnings == len(problems) else ""
    return "\n\n".join([*blocks, f"failed: {counts}{why}"])


def check_json(problems: Sequence[Problem], quoter: Quoter, *, strict: bool = False) -> dict[str, Any]:
    def located(place: Place | None) -> dict[str, Any]:
        return {**place_json(place), "source": quoter.quote(place)}

    return {
        "ok": passes(problems, strict=strict),
        "problems": [
            {
                "severity": _level(problem),
                "fails": not passes([problem], strict=strict),
                "code": problem.code,
                "message": mask_urls(problem.message),
                **located(problem.place),
                "fix": mask_urls(problem.fix),
                "related": [{"what": words, **located(place)} for words, place in problem.related],
            }
            for problem in problems
        ],
    }


def explain_text(setting: Setting, told: Sequence[Story]) -> str:
    row = setting.row
    blocks = []
    if not setting.path:
        lines = [f"{row.id}: {'a group' if row.is_group else row.name}", f"  inserted by {row.place}"]
        lines += (f"  patched by {write.place}" for write in row.writes[1:])
        lines += (f"  in the group {group.id or group.place}" for group in [*row.lineage()][1:])
        lines += ["  off, because a group around it is"] if row.parent and row.parent.disabled else []
        lines += (f"  holds {child.id or child.name}" for child in row.children or ())
        blocks.append("\n".join(lines))
    for story in told:
        current = story.current
        lines = [f"{story.setting.name}: {write_flow(current.value) if current else 'not set'}"]
        if current:
            lines.append(f"  set by {_setter(current)}")
        lines += [f"  reset by {story.reset_at}"] if story.reset_at else []
        lines += (f"  merged over {write_flow(old.value)}, set by {old.place}" for old in story.merged_over)
        lines += (f"  shadows {write_flow(old.value)}, set by {_setter(old)}" for old in story.shadowed)
        if story.description:
            lines.append(f"  {story.description}")
        if story.choices:
            lines.append(f"  One of: {', '.join(map(write_flow, story.choices))}")
        blocks.append("\n".join(lines))
    dropped = [
        f"{dotted((row.id, *drop.path))}, set by {drop.set_at}, was dropped by {drop.dropped_at}"
        for drop in _drops(setting)
    ]
    return "\n\n".join([*blocks, *filter(None, ["\n".join(dropped)])])


def explain_json(setting: Setting, told: Sequence[Story]) -> dict[str, Any]:
    def version(it: Version) -> dict[str, Any]:
        return {"value": it.value, "default": it.place is None, **place_json(it.place)}

    row = setting.row
    return {
        "id": row.id,
        "name": row.name,
        "insertedBy": place_json(row.place),
        "patchedBy": [place_json(write.place) for write in row.writes[1:]],
        "settings": [
            {
                "setting": story.setting.name,
                **(version(story.current) if story.current else {}),
                "resetBy": story.reset_at and place_json(story.reset_at),
                "mergedOver": [*map(version, story.merged_over)],
                "shadows": [*map(version, story.shadowed)],
                "description": story.description,
            }
            for story in told
        ],
        "dropped": [
            {
                "key": dotted(drop.path),
                "setBy": place_json(drop.set_at),
                "droppedBy": place_json(drop.dropped_at),
            }
            for drop in _drops(setting)
        ],
    }


def _drops(setting: Setting) -> list[Drop]:
    return setting.row.drops if setting.in_config or not setting.path else []


def _setter(version: Version) -> str:
    return str(version.place) if version.place else "the schema's default"


def place_json(place: Place | None) -> dict[str, Any]:
    path = place and place.layer.path
    return {"file": str(path) if path else None, "line": (place.line or None) if place else None}


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"
