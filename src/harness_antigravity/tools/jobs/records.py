"""The record of each background job. Its supervisor writes it; any server reads it, and can stop the job."""

import asyncio
import json
import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from enum import StrEnum
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import psutil

from harness import HarnessError, end_processes, is_running
from harness_antigravity.agy import reaper
from harness_antigravity.conversations.store import Store
from harness_antigravity.tools.jobs.worktree import Worktree

_STOP_SECONDS = 2.5
#: It outlives a killed supervisor for a moment, to end what left the tree and to delete agy's log.
_WATCHDOG = os.path.join(*reaper.__name__.split(".")) + ".py"


class JobState(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    KILLED = "killed"
    #: The supervisor died without a word, as when the machine lost power.
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Job:
    """A background job. The store keeps these fields as JSON, and release 0.1 fails on one that it lacks."""

    id: str
    folder: str
    preview: str
    started_at: float
    label: str = ""
    model: str = ""
    worktree: Worktree | None = None
    state: JobState = JobState.RUNNING
    #: The supervisor. A pid is reused, so it counts only together with its start time.
    pid: int = 0
    pid_started: float = 0
    conversation: str = ""
    finished_at: float | None = None
    exit_code: int | None = None
    error_code: str = ""
    error: str = ""

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Job":
        """Read a record. A later release may have added fields or states, which are passed over."""
        record = _known(cls, json.loads(text))
        worktree = record.get("worktree") and Worktree(**_known(Worktree, record["worktree"]))
        state = record["state"] if record["state"] in tuple(JobState) else JobState.UNKNOWN
        record.update(state=JobState(state), worktree=worktree)
        return cls(**record)

    def supervisor(self) -> psutil.Process | None:
        """The process that runs the job, while it lives."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if abs(_start_time(process) - self.pid_started) < 0.005 and is_running(process):
                return process
        return None


class Jobs:
    """The jobs in the store, and their files."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def file(self, job_id: str, kind: str) -> Path:
        """One of a job's files.

        The kinds are `log`, `answer`, `notes` and `patch`, the marks `applied` and `cancelled`, and the
        folders `ignored` and `before`.
        """
        return self._store.folder / "jobs" / f"{job_id}.{kind}"

    async def begin(self, job: Job, most_running: int) -> None:
        """Record a job, with this process as its supervisor."""
        me = psutil.Process()
        job = replace(job, pid=me.pid, pid_started=_start_time(me))

        def insert(database: Connection) -> None:
            running = _select(database, "state = ?", JobState.RUNNING)
            if sum(other.supervisor() is not None for other in running) >= most_running:
                raise HarnessError(
                    f"{most_running} jobs are running already. Wait for one, or raise the maxJobs setting."
                )
            database.execute("INSERT INTO jobs VALUES (?, ?, ?)", [job.id, job.state, job.to_json()])

        await self._store.write(insert)

    async def update(self, job_id: str, **changes: Any) -> None:
        """Change a running job. The first end to be recorded stands."""

        def change(database: Connection) -> None:
            query = "SELECT record FROM jobs WHERE id = ? AND state = ?"
            for (text,) in database.execute(query, [job_id, JobState.RUNNING]).fetchall():
                record = json.loads(text) | changes
                database.execute(
                    "REPLACE INTO jobs VALUES (?, ?, ?)", [job_id, record["state"], json.dumps(record)]
                )

        await self._store.write(change)

    async def get(self, job_id: str) -> Job:
        """The job with this id. Only an id that is in the store ever becomes part of a path."""
        if found := await self._current("id = ?", job_id):
            return found[0]
        raise HarnessError(f"no job has the taskId {job_id[:80]!r}. The action `list` shows them all.")

    async def newest_first(self) -> list[Job]:
        return sorted(await self._current("1"), key=lambda job: -job.started_at)

    async def remove(self, job: Job) -> None:
        await self._store.write(
            lambda database: database.execute("DELETE FROM jobs WHERE id = ?", [job.id]).rowcount
        )
        for kind in ("log", "answer", "notes", "applied"):
            self.file(job.id, kind).unlink(missing_ok=True)

    async def stop(self, job: Job, signal_name: str) -> bool:
        """End the job and all that it started. False when it had ended already."""
        supervisor = job.supervisor() if job.state is JobState.RUNNING else None
        if not supervisor:
            return False
        gentle = None if signal_name == "SIGKILL" or sys.platform == "win32" else signal.Signals[signal_name]
        await asyncio.to_thread(
            end_processes, supervisor.pid, first_signal=gentle, grace=_STOP_SECONDS, sparing=_WATCHDOG
        )
        await self.update(job.id, state=JobState.KILLED, finished_at=time.time())
        return True

    async def _current(self, condition: str, *values: object) -> list[Job]:
        def read(database: Connection) -> list[Job]:
            return _select(database, condition, *values)

        def read_with_dead(database: Connection) -> tuple[list[Job], set[str]]:
            jobs = read(database)
            return jobs, {job.id for job in jobs if job.state is JobState.RUNNING and not job.supervisor()}

        jobs, dead = await self._store.read(read_with_dead)
        if dead:
            # A supervisor may have recorded its end between the reading and the look at its process.
            jobs = await self._store.read(read)
        return [
            replace(job, state=JobState.UNKNOWN) if job.id in dead and job.state is JobState.RUNNING else job
            for job in jobs
        ]


def _select(database: Connection, condition: str, *values: object) -> list[Job]:
    return [
        Job.from_json(text)
        for (text,) in database.execute(f"SELECT record FROM jobs WHERE {condition}", values)
    ]


def _start_time(process: psutil.Process) -> float:
    """When a process started. Linux counts from the boot, whose time moves when the clock is set."""
    return process.create_time() - (psutil.boot_time() if sys.platform == "linux" else 0)


def _known(kind: type[Any], record: dict[str, Any]) -> dict[str, Any]:
    return {field.name: record[field.name] for field in fields(kind) if field.name in record}
