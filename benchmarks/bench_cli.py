"""What the command line adds, counted in starts of a bare interpreter."""

import json
import sys

from measure import Figure, side_by_side, timed_command
from support.user import BIN, User


def run(scratch):
    user = User(scratch)
    del user.env["HARNESS_HOME"]  # As most users run it. Finding the system's folders takes longer.
    user.agy.configure(record_messages=False)
    place = {"env": user.env, "cwd": user.cwd}
    bare = timed_command([sys.executable, "-c", "pass"], **place)

    def harness(*args, **options):
        return timed_command([BIN / "harness", *args], **place, **options)

    def agy_alone(prompt):
        line = json.dumps({"event": "user", "message": {"content": prompt}}) + "\n"
        argv = [user.agy.command, "--input-format=stream-json", "--output-format=stream-json"]
        return timed_command(argv, input=line.encode(), **place)

    for args, limit in ((["--help"], 4), (["models"], None), (["quota"], None), (["doctor"], None)):
        ours, python = side_by_side(harness(*args), bare, rounds=21)
        yield Figure(f"`harness {args[0]}`", ours, "ms", python, "`python -c pass`", at_most=limit)

    user.agy.when("essay", "Some words of a long answer.\n" * 5000)
    prompts = {
        "one line": ("Reply with exactly: pong", 16),
        "12 KB piped in": ("日志 line of a build\n" * 540, 16),
        "120 KB piped in": ("日志 line of a build\n" * 5400, 16),
        "an answer of 9,000 deltas": ("Write an essay", None),
    }
    for name, (prompt, limit) in prompts.items():
        ask = harness("ask", input=prompt.encode())
        ours, agy, python = side_by_side(ask, agy_alone(prompt), bare, rounds=21)
        yield Figure(
            f"`harness ask` adds to agy: {name}", ours - agy, "ms", python, "`python -c pass`", limit
        )
