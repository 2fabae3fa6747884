"""`end_processes` on real process trees."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from harness import end_processes, is_running
from support.user import eventually


@pytest.fixture
def start():
    """Run a shell script that prints the pid of a child. Returns the shell and that child."""
    started = []

    def run(script, **env):
        shell = subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, env=os.environ | env)
        started.append((shell, psutil.Process(int(shell.stdout.readline()))))
        return started[-1]

    yield run
    for shell, child in started:
        with shell:
            shell.kill()
        if is_running(child):
            child.kill()


def test_the_tree_ends_and_its_parent_still_gets_the_status(start):
    shell, child = start("sleep 60 & echo $!; wait")
    end_processes(shell.pid)
    assert (shell.wait(), is_running(child)) == (-signal.SIGKILL, False)


def test_a_first_signal_lets_it_end_by_itself_and_what_it_leaves_behind_is_killed(start):
    shell, child = start("trap 'exit 7' TERM; sleep 60 & echo $!; wait")
    end_processes(shell.pid, first_signal=signal.SIGTERM, grace=20)
    assert (shell.wait(), is_running(child)) == (7, False)


def test_a_mark_finds_an_orphan_and_no_process_with_another_value(start):
    name = f"TEST_MARK_{os.getpid()}"
    shells, orphans = zip(*(start("sleep 60 & echo $!", **{name: value}) for value in "12"), strict=True)
    assert [shell.wait() for shell in shells] == [0, 0]
    end_processes(marked=f"{name}=1")
    assert [is_running(orphan) for orphan in orphans] == [False, True]


def test_a_spared_descendant_lives_on(start):
    shell, child = start(f"'{sys.executable}' -c 'import time; time.sleep(60)' a/watchdog & echo $!; wait")
    eventually(lambda: "a/watchdog" in child.cmdline())
    end_processes(shell.pid, sparing="watchdog")
    assert (shell.wait(), is_running(child)) == (-signal.SIGKILL, True)
