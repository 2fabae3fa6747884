"""Loading a candidate state of a profile in a child process, before anything switches to it."""

import os
import pickle
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness.errors import HarnessError
from harness.files import write_atomically
from harness.masking import mask_urls
from harness.profiles.install.children import child
from harness.profiles.install.load_result import Effects, LoadResult
from harness.profiles.manifest import Manifest, exists
from harness.profiles.packages import python_command

_SECONDS = 120


@dataclass(frozen=True, slots=True)
class LoadCheck:
    """A child that waits for its one candidate. Get one from `start_load_check`.

    A plugin may print, or start a process that would hold a pipe open, so files carry the data.
    """

    folder: Path
    process: "subprocess.Popen[str]"

    @property
    def output(self) -> str:
        """The child's log, with the tracebacks of the plugins that failed."""
        return mask_urls((self.folder / "log").read_text("utf-8", "replace").strip())

    def check(self, old: Manifest, new: Manifest, *, mends: bool) -> Effects:
        """Raise `HarnessError` unless `new` loads, and every row runs that is new or ran before.

        A change that `mends`, such as a removal, may also lead from one broken state to another.
        """
        after, before = self._load(old, new), LoadResult()
        if not (after.error or after.failures):
            return after.effects
        if exists(old.profile) and (mends or not after.error):
            with start_load_check(self.folder) as second:
                before = second._load(old, old)
        fresh = after.error or "\n".join(
            why for row, why in after.failures.items() if row not in before.failures
        )
        if fresh and not (mends and before.error):
            raise HarnessError(fresh)
        faults = [after.error] if after.error else after.failures.values()
        return replace(after.effects, warnings=(*after.effects.warnings, *faults))

    def _load(self, old: Manifest, new: Manifest) -> LoadResult:
        write_atomically(self.folder / "question", pickle.dumps((old, new)), durable=False)
        assert self.process.stdin
        with suppress(OSError):  # A child that has died is reported below.
            os.write(self.process.stdin.fileno(), b"!")
        # A signal that lands in the polling of `wait(timeout)` can leave Popen's lock held for ever.
        patience = threading.Timer(_SECONDS, self.process.kill)
        patience.daemon = True
        started = time.monotonic()
        patience.start()
        status = self.process.wait()
        patience.cancel()
        if time.monotonic() - started >= _SECONDS:
            return LoadResult(error=f"the profile's plugins were still loading after {_SECONDS} s.")
        if (self.folder / "answer").exists():
            result: LoadResult = pickle.loads((self.folder / "answer").read_bytes())
            return result
        said = self.output.rpartition("\n")[2]
        return LoadResult(error=f"loading the profile's plugins ended Python with status {status}. {said}")


@contextmanager
def start_load_check(scratch: Path) -> Iterator[LoadCheck]:
    """Start the child process. Do so early: its own imports then pass while uv works."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    command = python_command("harness.host.load_check", str(folder))
    with open(folder / "log", "wb") as log, child(command, stdin=subprocess.PIPE, stdout=log) as process:
        yield LoadCheck(folder, process)
