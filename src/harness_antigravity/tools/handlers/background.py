"""`bg-antigravity`: starting background jobs, and following them."""

import asyncio
import json
import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import HarnessError
from harness_antigravity.agy.call import Call
from harness_antigravity.agy.launch import Containment, Launch
from harness_antigravity.agy.limits import check_room
from harness_antigravity.tools.calls.context import ToolContext
from harness_antigravity.tools.calls.results import Report, json_size
from harness_antigravity.tools.calls.wording import failure_text, iso_time, tidy
from harness_antigravity.tools.jobs.records import Job, JobState
from harness_antigravity.tools.jobs.supervisor import starting_job

_PREVIEW_CHARACTERS = 500
_TAIL_BYTES = 2 * 1024 * 1024
_NOTE_BYTES = 500
_POLL_SECONDS = 0.1


async def background(context: ToolContext) -> Report:
    action = context.text("action")
    if action == "start":
        return await _start(context)
    if action == "list":
        jobs = await context.state.jobs.newest_first()
        lines = [f"{job.id}  {job.state}  {job.label or job.preview[:60]!r}" for job in jobs]
        facts = {"tasks": list(map(job_json, jobs))}
        return Report("" if jobs else "There are no jobs.", facts, ["\n".join(lines)])
    job = await context.state.jobs.get(context.required("taskId"))
    mention_state(context, job)
    if action == "status":
        return Report(job_text(job), {"task": job_json(job)})
    return await {"tail": _tail, "wait": _wait, "stop": _stop, "remove": _remove}[action](context, job)


def new_job(context: ToolContext, launch: Launch, prompt: str, preview: str) -> tuple[Job, Call]:
    """A job's record and its call of agy. It refuses now what is sure to fail later."""
    context.agy.executable()
    check_room(launch.model, context.agy.settings, 0, prompt)
    preview, label = preview[:_PREVIEW_CHARACTERS], context.text("label")[:_PREVIEW_CHARACTERS]
    job = Job(os.urandom(6).hex(), launch.workspace, preview, time.time(), label, launch.model)
    return job, replace(context.call(launch, prompt), timeout_ms=context.timeout_ms("jobTimeoutMs"))


def job_json(job: Job) -> dict[str, Any]:
    """A job as results show it."""
    known = {
        "label": job.label,
        "model": job.model,
        "conversationId": job.conversation,
        "finishedAt": job.finished_at and iso_time(job.finished_at),
        "error": job.error and {"code": job.error_code, "message": job.error},
    }
    return {
        "taskId": job.id,
        "state": str(job.state),
        "pid": job.pid,
        "workingDir": job.folder,
        "startedAt": iso_time(job.started_at),
        "durationMs": round(((job.finished_at or time.time()) - job.started_at) * 1000),
        "promptPreview": job.preview,
        **({"exitCode": job.exit_code} if job.finished_at else {}),
        **{key: value for key, value in known.items() if value},
    }


def mention_state(context: ToolContext, job: Job) -> None:
    """Add to the result what the caller must know of a job beside its state."""
    if job.state is JobState.UNKNOWN:
        context.note("Its supervisor died before it could record the end. `tail` shows how far it came.")
    with suppress(OSError):
        for note in json.loads(context.state.jobs.file(job.id, "notes").read_bytes()):
            context.note(note)


def job_text(job: Job) -> str:
    lines = [f"state: {job.state}", f"taskId: {job.id}", f"workingDir: {job.folder}"]
    return "\n".join([*lines, f"{job.error_code}: {job.error}"] if job.error else lines)


async def answer_of(context: ToolContext, job: Job) -> str:
    """A job's answer, or "" while it has none."""
    file = context.state.jobs.file(job.id, "answer")
    return tidy((await asyncio.to_thread(file.read_bytes)).decode()) if file.exists() else ""


async def _start(context: ToolContext) -> Report:
    prompt = context.required("prompt")
    job, call = new_job(
        context, await context.launch(Containment.EDITS, context.folder(prompt)), prompt, prompt
    )
    async with starting_job(context, job, call) as started:
        context.note("The action `wait` returns its answer.")
        return Report(job_text(started), {"task": job_json(started)})


async def _tail(context: ToolContext, job: Job) -> Report:
    file = context.state.jobs.file(job.id, "log")
    log = await asyncio.to_thread(_last_lines, file, context.arguments["lines"])
    facts = {"task": job_json(job), "logPath": str(file)}
    limit = context.settings["maxResultBytes"]
    room = max(limit - json_size(facts, limit) - _NOTE_BYTES, _NOTE_BYTES)
    if json_size(log, room) > room:
        context.note(f"Only the end of these lines fits here. The whole log is in {file}")
        log = log[-room:]
        while (size := json_size(log, room)) > room:
            log = log[-(len(log) * room // size) :]
    return Report(f"{job_text(job)}\n\n{log}", facts | {"log": log})


async def _wait(context: ToolContext, job: Job) -> Report:
    deadline = time.monotonic() + context.timeout_ms("waitMs") / 1000
    shown, pause = "", 0.01
    while job.state is JobState.RUNNING and (left := deadline - time.monotonic()) > 0:
        if (latest := _last_lines(context.state.jobs.file(job.id, "log"), 1, within=150)) != shown:
            context.progress(shown := latest)
        await asyncio.sleep(min(left, pause := min(pause * 1.2, _POLL_SECONDS)))
        job = await context.state.jobs.get(job.id)
    if job.state is JobState.RUNNING:
        context.note("Call `wait` again.")
        return Report(job_text(job), {"task": job_json(job)})
    mention_state(context, job)
    answer = await answer_of(context, job)
    failed = job.state is not JobState.COMPLETED
    text = failure_text(job_text(job), answer) if failed else f"{job_text(job)}\n\n{answer}"
    return Report(text, {"task": job_json(job), "answer": answer}, is_error=failed)


async def _stop(context: ToolContext, job: Job) -> Report:
    # Shielded, because a job that is half stopped would leave children behind.
    stopped = await asyncio.shield(context.state.jobs.stop(job, context.text("signal")))
    job = await context.state.jobs.get(job.id)
    text = f"{'Stopped.' if stopped else 'It was not running.'}\n{job_text(job)}"
    return Report(text, {"stopped": stopped, "task": job_json(job)})


async def _remove(context: ToolContext, job: Job) -> Report:
    if job.state is JobState.RUNNING:
        raise HarnessError(f"job {job.id} is running. Use the action `stop` first.")
    if job.worktree and job.worktree.exists:
        raise HarnessError(
            f"job {job.id} has its work in {job.worktree.path}. "
            "Use delegate-antigravity's `collect` with `cleanup: true` first."
        )
    await context.state.jobs.remove(job)
    kinds = {"patch": "Its work stays", "ignored": "Its work stays", "before": "A copy of your files stays"}
    files = ((words, context.state.jobs.file(job.id, kind)) for kind, words in kinds.items())
    kept = [f"{words} in {file}" for words, file in files if file.exists()]
    return Report("\n".join([f"Removed job {job.id}.", *kept]))


def _last_lines(file: Path, lines: int, within: int = _TAIL_BYTES) -> str:
    try:
        with open(file, "rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - within, 0))
            return b"\n".join(log.read().rstrip().splitlines()[-lines:]).decode(errors="ignore")
    except FileNotFoundError:
        return ""
