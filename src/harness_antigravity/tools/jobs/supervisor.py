"""The detached process that runs one background job and records how it ended, whatever becomes of the server.

It reads its order from stdin, so that neither the prompt nor a proxy's password is in argv or on disk.
It prints `READY` once the job is on record, or else why it is not. The work starts when stdin closes.
"""

import asyncio
import json
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from typing import IO, Any

from harness import HarnessError, Host, describe, python_command, write_atomically
from harness_antigravity.agy.call import Call, Event, Outcome, Started, ToolStep
from harness_antigravity.tools.calls.context import ToolContext
from harness_antigravity.tools.calls.models import mention_rule, run_agent
from harness_antigravity.tools.jobs.records import Job, JobState
from harness_antigravity.tools.state.shared import ToolState

if sys.platform == "win32":
    _DETACHED: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW}
else:
    _DETACHED: dict[str, Any] = {"start_new_session": True}

_READY = "READY"
_STEP_CHARACTERS = 200
#: How long the end of a job waits for a full disk to clear.
_RECORDING_SECONDS = 600


@asynccontextmanager
async def starting_job(context: ToolContext, job: Job, call: Call) -> AsyncIterator[Job]:
    """Hand a job to a new supervisor, and give its record. The work begins when the block ends.

    A caller that cancels never learns the job's id, so the job must not run. A file tells the supervisor,
    because that needs nothing more of a server that may be about to exit.
    """
    # With the server's own rows, the job passes the same middleware, whatever happens to their files.
    order = (context.host.profile, context.plugin.id, context.tool, context.text("model"), job, call)
    context.state.store.subfolder("jobs")
    cancelled = context.state.jobs.file(job.id, "cancelled")

    def let_go(started: "asyncio.Task[IO[bytes]]") -> None:
        if started.cancelled():
            return
        if started.exception():
            cancelled.unlink(missing_ok=True)
        else:
            started.result().close()

    starting = asyncio.create_task(asyncio.to_thread(_spawn, pickle.dumps(order)))
    try:
        await asyncio.shield(starting)
        yield await context.state.jobs.get(job.id)
    except BaseException:
        with suppress(OSError):
            cancelled.touch(mode=0o600)
        raise
    finally:
        starting.add_done_callback(let_go)
    context.state.metrics.add("agy_invocations_total")
    mention_rule(context)


def _spawn(order: bytes) -> IO[bytes]:
    """Start a supervisor, wait until it is ready, and return its stdin."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        python_command(__name__), stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, **_DETACHED
    )
    assert process.stdin
    assert process.stdout
    with suppress(BrokenPipeError):
        process.stdin.write(order)
        process.stdin.flush()
    with process.stdout:
        said = process.stdout.read().decode(errors="replace").strip()
    if sys.platform != "win32":
        process.wait()
    if not said.endswith(_READY):
        with suppress(BrokenPipeError):
            process.stdin.close()
        raise HarnessError(f"the job did not start: {said[-2000:]}")
    return process.stdin


class _Log:
    """Writes the stream as readable text on stdout, which by now is the log. A full disk ends no job."""

    def __init__(self) -> None:
        self._in_line = False
        self._last_step = ""

    def text(self, text: str) -> None:
        if text:
            self._in_line = not text.endswith("\n")
            with suppress(OSError):
                os.write(1, text.encode(errors="replace"))

    def line(self, text: str) -> None:
        self.text(f"\n{text}\n" if self._in_line else f"{text}\n")

    def step(self, step: ToolStep) -> None:
        values = " ".join(" ".join(map(str, step.parameters.values())).split())
        line = f"[{step.name}] {values[:_STEP_CHARACTERS]}"
        if step.state == "ACTIVE" or line != self._last_step:
            self.line(line)
        self._last_step = line
        if step.error:
            self.line(f"[{step.name} failed] {step.error}")


async def _supervise(host: Host, row: str, tool: str, model: str, job: Job, call: Call) -> None:
    stopped = asyncio.Event()
    if sys.platform != "win32":
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    plugin = host.context(row)
    state = ToolState(plugin)
    with ToolContext(plugin, state, tool, {"model": model}, lambda _: None) as context:
        job = await _begin(context, job)
        await asyncio.to_thread(sys.stdin.buffer.read)
        working = asyncio.create_task(_work(context, job, call))
        if (cancelled := state.jobs.file(job.id, "cancelled")).exists():
            working.cancel()
            cancelled.unlink()
        stopping = asyncio.create_task(stopped.wait())
        stopping.add_done_callback(lambda _: working.cancel())
        await asyncio.wait([working])
    # The end is recorded only when nothing is left that could still change a file or the call log.
    await host.aclose()
    if working.cancelled():
        await _record_end(context, job, "", state=JobState.KILLED)
    elif fault := working.exception():
        await _record_end(
            context, job, "", state=JobState.FAILED, error_code="UNKNOWN", error=describe(fault)
        )
    elif error := (outcome := working.result()).error:
        failure = {"exit_code": outcome.exit_code or 1, "error_code": error.code, "error": error.message}
        await _record_end(context, job, outcome.text, state=JobState.FAILED, **failure)
    else:
        await _record_end(context, job, outcome.text, state=JobState.COMPLETED, exit_code=0)
    await state.aclose()


async def _begin(context: ToolContext, job: Job) -> Job:
    """Make the job's log and worktree, put it on record, and tell the server."""
    log_file = context.state.jobs.file(job.id, "log")
    log = os.open(log_file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    with ExitStack() as undo:
        undo.callback(log_file.unlink)
        undo.callback(os.close, log)
        # Made here, so that a server that dies cannot leave a worktree without a job.
        if job.worktree:
            job = replace(job, worktree=(worktree := job.worktree.create()))
            undo.callback(worktree.remove)
        await context.state.jobs.begin(job, int(context.settings["maxJobs"]))
        undo.pop_all()
    with suppress(BrokenPipeError):
        os.write(1, _READY.encode())
    os.dup2(log, 1)
    os.dup2(log, 2)
    return job


async def _work(context: ToolContext, job: Job, call: Call) -> Outcome:
    log, state = _Log(), context.state
    call = replace(call, launch=await context.without_credentials(call.launch))

    async def note(conversation: str) -> None:
        with suppress(HarnessError):
            await state.jobs.update(job.id, conversation=conversation)

    def watch(event: Event) -> None:
        if isinstance(event, str):
            log.text(event)
        elif isinstance(event, ToolStep):
            log.step(event)
        elif isinstance(event, Started):
            notes.create_task(note(event.conversation_id))
        elif isinstance(event, Outcome) and event.error:
            log.line(str(event.error))

    async with asyncio.TaskGroup() as notes:
        return await run_agent(context, call, watch=watch)


async def _record_end(context: ToolContext, job: Job, answer: str, /, **end: Any) -> None:
    jobs = context.state.jobs
    finished_at = time.time()
    for _ in range(_RECORDING_SECONDS):
        with suppress(HarnessError, OSError):
            write_atomically(jobs.file(job.id, "answer"), answer.encode(errors="replace"))
            if context.notes:
                write_atomically(jobs.file(job.id, "notes"), json.dumps(context.notes).encode())
            await jobs.update(job.id, finished_at=finished_at, **end)
            return
        await asyncio.sleep(1)


def _main() -> None:
    # The server that started this process wrote it.
    profile, *order = pickle.load(sys.stdin.buffer)
    # A client that ends its server's whole tree must not find this process in it.
    if sys.platform != "win32" and os.fork():
        os._exit(0)
    try:
        asyncio.run(_supervise(Host(profile, long_lived=False), *order))
    except HarnessError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error}. Check that the state folder is writable and has space.")


if __name__ == "__main__":
    _main()
