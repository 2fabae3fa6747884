"""The simulator's entry point: signals, sign-in, and which kind of run this is."""

import os
import signal
import sys
import time

from . import flags as command_line
from . import launch, queries
from .session import Session, report
from .turn import Interrupted, TimedOut
from .world import Exit, StartFailure, World, write

_RECORDED = ("AGY_", "GEMINI_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY")


def main(folder):
    world = World(folder)
    env = {name: value for name, value in os.environ.items() if name.upper().startswith(_RECORDED)}
    world.record("start", argv=sys.argv[1:], cwd=os.getcwd(), env=env, variables=sorted(os.environ))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN if world["ignore_signals"] else _raising(Interrupted))
    signal.signal(signal.SIGALRM, _raising(TimedOut))
    status = 0
    try:
        _run(world)
    except Exit as ending:
        write(2, ending.stderr)
        status = ending.status
    except (Interrupted, BrokenPipeError):
        status = 1
    os._exit(status)


def _raising(kind):
    def handler(number, frame):
        raise kind

    return handler


def _run(world):
    flags, words = command_line.parse(sys.argv[1:], world)
    world.log_file = flags.get("log-file")
    if flags.get("version"):
        write(1, world["version"] + "\n")
    elif flags.get("help"):
        write(2, command_line.usage(world))
    elif words == ["agents"]:
        write(1, "".join(f"{name}\n" for name in sorted(launch.find_agents(flags, []))))
    elif words == ["models"]:
        _log_sign_in(world)
        queries.models(flags, world)
    elif words:
        raise Exit(2, f'Error: unexpected argument "{words[-1]}"\n')
    elif world["replay"]:
        _replay(world, flags)
    else:
        _headless(flags, world)


def _headless(flags, world):
    if world["hold_stdout"]:
        child = os.posix_spawnp("sleep", ["sleep", "600"], os.environ, setsid=True)
        world.record("child", pid=child)
    time.sleep(600 if world["hang_at_start"] else world["startup"])
    _log_sign_in(world)
    query = {"/usage": queries.usage, "/config": queries.config}.get(flags.get("print"))
    try:
        if launch.account(launch.read_settings(flags, world), world) in ("signed-out", "offline"):
            _signed_out(flags, world)
        if query and not flags.get("disable-slash-commands"):
            query(flags, world)
        else:
            Session(flags, world).run()
    except StartFailure as failure:
        report(flags, status="ERROR", error=str(failure))
        raise Exit(1, f"error: {failure}\n") from None
    if world["hang_at_exit"]:
        time.sleep(600)


def _log_sign_in(world):
    """Only the log tells a dead network from a missing sign-in. It also holds the account's address."""
    lines = {
        "signed-out": 'token refresh failed: oauth2: "invalid_grant"',
        "offline": "token refresh failed due to network error: dial tcp 127.0.0.1:9: connection refused",
    }
    world.log(lines.get(world["account"], "signed in as account@example.invalid"))


def _signed_out(flags, world):
    if world["silent_sign_in"]:
        world.log("Print mode: triggering interactive OAuth")
        time.sleep(60)
    elif flags.get("input-format") == "stream-json":
        write(2, "Error: authentication required. Run 'agy' to log in, then retry.\n")
    else:
        world.record("browser")
        write(2, "Authentication required. Please visit the URL to log in:\n  https://example.invalid/\n")
        write(2, "Waiting for authentication (timeout 60s)...\n")
        time.sleep(60)
    raise StartFailure("authentication failed or timed out")


def _replay(world, flags):
    """Play a recording. A line after `init` or a result waits for input, as a turn would."""
    recording = world["replay"]

    def read(name):
        if not recording.get(name):
            return b""
        with open(recording[name], "rb") as file:
            return file.read()

    if world.log_file:
        with open(world.log_file, "wb") as log:
            log.write(read("log"))
    os.write(2, read("stderr"))
    between_turns = False
    for line in read("stdout").splitlines(keepends=True):
        if between_turns and flags.get("input-format") and not sys.stdin.buffer.readline():
            break
        for piece in (line[at : at + 1] for at in range(len(line))) if recording.get("bytewise") else [line]:
            os.write(1, piece)
        between_turns = b'"init"' in line[:20] or b'"result"' in line[:20]
    raise Exit(recording.get("exit", 0))
