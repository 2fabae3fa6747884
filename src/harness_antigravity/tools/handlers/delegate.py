"""`delegate-antigravity`: a background job in a git worktree, and bringing its work home."""

import asyncio
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import HarnessError
from harness_antigravity.agy.launch import Containment
from harness_antigravity.git import LFS_POINTER, Git
from harness_antigravity.tools.calls.context import ToolContext
from harness_antigravity.tools.calls.results import Report, json_size
from harness_antigravity.tools.calls.wording import bullets, sections, some
from harness_antigravity.tools.handlers.background import (
    answer_of,
    job_json,
    job_text,
    mention_state,
    new_job,
)
from harness_antigravity.tools.jobs.applying import PatchParts, apply_patch, split_patch, unfinished_apply
from harness_antigravity.tools.jobs.records import Job, JobState
from harness_antigravity.tools.jobs.supervisor import starting_job
from harness_antigravity.tools.jobs.worktree import Harvest, Worktree, is_utf8

#: What a result needs beside its patch, answer and notes.
_OTHER_BYTES = 2500
_BRIEF = (
    "Your workspace is a git worktree made for this task, and all that you change in it will be collected. "
    "Work only there, and push nothing. Nobody can answer questions. End with an account of what you did."
)


async def delegate(context: ToolContext) -> Report:
    action = context.text("action")
    if action in ("start", "list"):
        return await (_start(context) if action == "start" else _list(context))
    job = await context.state.jobs.get(context.required("taskId"))
    if not (worktree := job.worktree):
        raise HarnessError(f"job {job.id} is not a delegation. Use bg-antigravity for it.")
    mention_state(context, job)
    if unfinished := unfinished_apply(context.state.jobs.file(job.id, "patch")):
        context.note(unfinished)
    if action == "status":
        changes = await asyncio.to_thread(worktree.status)
        facts = {**_state(job), "gitStatusShort": changes, "delegation": _delegation(job, worktree)}
        return Report(f"{job_text(job)}\nbranch: {worktree.branch}", facts, [changes])
    if job.state is JobState.RUNNING:
        advice = "It is still running. bg-antigravity can `wait` for it, or `stop` it."
        return Report(f"{job_text(job)}\n{advice}", is_error=action == "apply")
    # Shielded, so that the lock is held for as long as git is at work.
    return await asyncio.shield(_collect(context, job, worktree, apply=action == "apply"))


async def _start(context: ToolContext) -> Report:
    task, test = context.required("task"), context.text("autoTest")
    if test and not context.arguments["skipPermissions"]:
        first = (
            ""
            if context.settings["allowSkipPermissions"]
            else f" For that, first {context.how_to_allow_skipping()}"
        )
        raise HarnessError(
            "autoTest has agy run a command, and a delegation may only edit files. Leave autoTest out and "
            f"run the test yourself afterwards, or add `skipPermissions: true`.{first}"
        )
    folder = context.folder(task)
    launch = await context.launch(Containment.EDITS, folder)
    top = (await asyncio.to_thread(Git.of_repository, folder)).folder
    prompt = sections(
        {
            "Setting": _BRIEF,
            "The task's paths start from this subfolder": os.path.relpath(folder, top)
            if folder != top
            else "",
            "It is done when": bullets(context.arguments.get("acceptanceCriteria", ())),
            "Run this command, and mend what fails until it passes": test,
            "Task": task,
        }
    )
    job, call = new_job(context, launch, prompt, task)
    path = context.state.store.subfolder("worktrees") / job.id
    branch = context.text("branchName") or f"agy/{job.id[:8]}"
    worktree = await asyncio.to_thread(Worktree.planned, Git(top), path, branch, context.text("baseBranch"))
    job = replace(job, folder=worktree.path, label=f"delegate:{branch}", worktree=worktree)
    call = replace(call, launch=replace(launch, workspace=worktree.path))
    async with starting_job(context, job, call) as job:
        context.note(f"It starts from {worktree.base}, without uncommitted changes.")
        context.notes += await asyncio.to_thread((job.worktree or worktree).gaps)
    return Report(
        f"{job_text(job)}\nbranch: {worktree.branch}", {**_delegation(job, worktree), "pid": job.pid}
    )


async def _list(context: ToolContext) -> Report:
    folder = context.folder() if context.text("workingDir") else None
    found = [
        {
            **_delegation(job, job.worktree),
            **_state(job),
            "task": job.preview,
            "cleaned": not job.worktree.exists,
        }
        for job in await context.state.jobs.newest_first()
        if job.worktree and (not folder or folder.is_relative_to(job.worktree.repository))
    ]
    lines = ["{taskId}  {state}  {branchName}  {repoRoot}".format_map(entry) for entry in found]
    return Report("" if found else "There are no delegations.", {"delegations": found}, ["\n".join(lines)])


async def _collect(context: ToolContext, job: Job, worktree: Worktree, *, apply: bool) -> Report:
    patch_file, ignored = (context.state.jobs.file(job.id, kind) for kind in ("patch", "ignored"))
    async with context.state.locks.holding("repository", worktree.repository, context.timeout_ms()):
        harvest = await asyncio.to_thread(worktree.harvest, patch_file)
        diffstat = await asyncio.to_thread(worktree.diffstat, patch_file)
        repository = Path(worktree.repository)
        parts = await asyncio.to_thread(split_patch, Git(repository), harvest.patch)
        if apply and parts.files:
            await asyncio.to_thread(apply_patch, repository, parts.files, patch_file)
            context.note(f"Applied to {repository}, and not committed.")
        if context.arguments["cleanup"] and not harvest.repositories:
            await asyncio.to_thread(_clean_up, context, worktree, harvest, ignored)
    answer = await answer_of(context, job)
    context.notes += [f"The patch is saved in {patch_file}", *_omissions(harvest, parts, ignored, worktree)]
    facts = {
        "taskId": job.id,
        "branch": worktree.branch,
        "worktreePath": worktree.path,
        **_state(job),
        "answer": answer,
        "diffstat": diffstat,
        "untracked": list(harvest.untracked),
        "patchPath": str(patch_file),
        **({"ignoredPath": str(ignored)} if ignored.exists() else {}),
        "cleaned": not worktree.exists,
    }
    diff = None if apply else _inline(context, harvest.patch, answer)
    if apply:
        facts |= {"applied": bool(parts.files), "skipped": list(parts.submodules)}
    elif diff is not None:
        facts["diff"] = diff
    text = "\n\n".join(filter(None, (job_text(job), answer, diff)))
    return Report(text, facts, [diffstat or "Nothing was changed."])


def _clean_up(context: ToolContext, worktree: Worktree, harvest: Harvest, ignored: Path) -> None:
    try:
        worktree.set_aside(harvest.ignored, ignored)
        worktree.remove()
    except OSError as error:
        # The patch is saved, and perhaps applied, so this is no failure of the call.
        context.note(f"The clean-up failed: {error}")


def _inline(context: ToolContext, patch: bytes, answer: str) -> str | None:
    """The patch as text, if all of it fits in the result. Half of one would not apply."""
    limit = context.settings["maxResultBytes"]
    if (
        len(patch) > limit
        or json_size([patch.decode(errors="replace"), answer], limit) > limit - _OTHER_BYTES
    ):
        problem = f"has {len(patch):,} bytes, too many to show here"
    elif not is_utf8(patch):
        problem = "is not UTF-8, so it cannot be shown here"
    else:
        return patch.decode()
    if patch:
        context.note(f"The patch {problem}. Read that file, or use `apply`.")
    return None if patch else ""


def _omissions(harvest: Harvest, parts: PatchParts, ignored: Path, worktree: Worktree) -> Iterator[str]:
    """The work that `apply` does not bring home, as notes."""
    if harvest.ignored:
        where = worktree.path if worktree.exists else ignored
        yield f"It leaves out what git ignores, which is in {where}: {some(harvest.ignored)}"
    if harvest.repositories:
        yield (
            "No patch can hold what is in a submodule or another repository, so the worktree stays until "
            f"you move or delete: {some(harvest.repositories)}"
        )
    if parts.submodules:
        moves = [
            f"{name} to {commit}" if commit else f"{name} away" for name, commit in parts.submodules.items()
        ]
        yield f"`apply` skips submodules. To follow this work, move them yourself: {some(moves)}"
    if harvest.odd_modes:
        yield f"A patch holds only the execute bit, not the other permissions of: {some(harvest.odd_modes)}"
    if b"\n+" + LFS_POINTER in parts.files or b"\n " + LFS_POINTER in parts.files:
        yield "For files in Git LFS the patch holds pointers. Their content is in the repository's store."


def _state(job: Job) -> dict[str, Any]:
    return {key: value for key, value in job_json(job).items() if key in ("state", "exitCode", "error")}


def _delegation(job: Job, worktree: Worktree) -> dict[str, Any]:
    return {
        "taskId": job.id,
        "worktreePath": worktree.path,
        "branchName": worktree.branch,
        "baseBranch": worktree.base,
        "baseCommit": worktree.base_commit,
        "repoRoot": worktree.repository,
    }
