"""The watchdog's script, which ends the agy processes of a host that died and deletes their files.

agy's shell commands get sessions of their own, and lose their parent when it dies, so neither the process
group nor the tree finds them all. They do inherit the environment, where each run carries a mark.

A watchdog may have been started before an upgrade, so this file's path and arguments must stay.
"""

import shutil
import signal
import sys

#: agy takes about 1.3 s to end its commands and save the conversation.
INTERRUPT_SECONDS = 1.5


def _clean_up_after_host(mark: str, folder: str) -> None:
    from harness import end_processes

    sys.stdin.read()
    end_processes(marked=mark, first_signal=signal.SIGTERM, grace=INTERRUPT_SECONDS)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _clean_up_after_host(*sys.argv[1:])
