"""The real DeepSeek Harness, in a home of its own and cut off from every network."""

import json
import struct
import subprocess
import time
import zlib
from contextlib import suppress

import psutil

from support.user import BIN

COMMAND = BIN / "dsh"
#: A patch that stops the request for a title, which runs beside a task's first step.
NO_TITLE = {"id": "session-title-llm", "disabled": True}
_NETWORK_ROWS = [
    "llm-deepseek",
    "llm-deepseek-account",
    "deepseek-account",
    "session-log-deepseek",
    "plugin-package-inventory-deepseek",
    "session-telemetry-otel",
    "web-search-deepseek",
    "web-deepseek-api",
    "web-fetch-http",
    "tool-web",
]
#: A dsh plugin that uses the `llm` service as dsh's picker and agent do, and prints what it got.
_PROBE = """
export const inject = ['llm', 'attachments']
export function apply(ctx) {
  const say = async (text, signal, each = () => {}) => {
    const chunks = []
    const content = Array.isArray(text) ? text : [{ type: 'text', text }]
    const messages = [{ id: '1', role: 'user', content, source: { kind: 'user' } }]
    const provider = ctx.llm.listProviders()[0].id
    for await (const chunk of ctx.llm.stream({ provider, model: MODEL, messages, signal })) {
      chunks.push(chunk)
      each(chunk)
    }
    return { text: chunks.map(chunk => chunk.text ?? '').join(''), ...chunks.at(-1).reason }
  }
  const until = async test => { while (!test()) await new Promise(resolve => setTimeout(resolve, 20)) }
  const fs = process.getBuiltinModule('fs')
  until(() => ctx.llm.listProviders().length)
    .then(async () => { BODY })
    .then(result => console.log(JSON.stringify(result)), error => console.error(error))
    .then(() => process.exit(0))
}
"""


def png():
    """A picture of one pixel, which dsh has no reason to encode again."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT", zlib.compress(bytes([0, 255, 0, 0])))
        + chunk(b"IEND", b"")
    )


def reading_task(user, steps, lines):
    """Write files that take `steps` reads, teach the simulator to follow them, and return the task."""
    for step in range(steps):
        ending = f"Next read {step + 1}.txt" if step + 1 < steps else "The last file."
        text = "".join(f"Line {line} of file {step}, with 一些中文 in it.\n" for line in range(lines))
        user.write(user.cwd / f"{step}.txt", f"{text}{ending}\n")
        user.agy.when(rf"Next read {step}\.txt", {"call": "read", "args": {"file_path": f"{step}.txt"}})
    user.agy.when("The last file", "Done.")
    return "Next read 0.txt"


class Dsh:
    def __init__(self, user, profile="headless"):
        self.user = user
        self.profile = profile
        self.home = user.root / "dsh 的 home"
        self.patch = self.home / "profiles" / profile / "cordis.patch.yml"
        user.env |= {"DSH_HOME": str(self.home), "DSH_TELEMETRY_DISABLED": "1"}

    def connect(self, *args, **options):
        return self.user.run("connect", "dsh", "--dsh-profile", self.profile, *args, **options)

    def start(self, *args, model="", patches=(), env=None):
        """Boot the profile with `ROUTE/MODEL`, if given, as its default model."""
        provider, _, name = model.partition("/")
        overlay = [{"id": row, "disabled": True} for row in _NETWORK_ROWS]
        if model:
            overlay.append({"id": "agent-default-model", "config": {"provider": provider, "model": name}})
        overlay += patches
        file = self.user.write(self.user.root / "dsh-overlay.yml", json.dumps(overlay))
        return subprocess.Popen(
            [COMMAND, "--profile", self.profile, "--patch", file, *args],
            env=self.user.env | (env or {}),
            cwd=self.user.cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def run(self, *args, status=0, **options):
        process = self.start(*args, **options)
        try:
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
        assert process.returncode == status, f"exit {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(args, status, out, err)

    def probe(self, body, model, patches=()):
        """What a JavaScript function with this body returns, when it runs inside dsh in place of a task."""
        code = _PROBE.replace("MODEL", json.dumps(model.partition("/")[2])).replace("BODY", body)
        plugin = self.user.write(self.user.root / "probe.mjs", code)
        no_task = [{"id": row, "disabled": True} for row in ("headless-startup", "headless-runner")]
        done = self.run(
            model=model, patches=[*no_task, *patches, {"insert": [{"id": "probe", "name": str(plugin)}]}]
        )
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def alive(self):
        """Every process that was started for this user: each has inherited the user's own HOME."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process != psutil.Process() and process.environ().get("HOME") == str(self.user.home):
                    found.append(process)
        return found

    def survivors(self, within=3):
        deadline = time.monotonic() + within
        while (processes := self.alive()) and time.monotonic() < deadline:
            time.sleep(0.05)
        return processes
