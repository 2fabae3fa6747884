"""The simulator's folder: how it is told to behave, and the journal of what it received."""

import json
import os
import time
from contextlib import suppress

DEFAULTS = {
    "version": "1.5.19",
    # Seconds.
    "startup": 0,
    "first_token": 0,
    "token_delay": 0,
    "models_delay": 0,
    "delta_chars": 16,
    # "consumer", "api-key", "cloud", "signed-out", or "offline": a token that a dead network cannot refresh.
    "account": "consumer",
    # Signed out, a stream session opens a browser and waits with no output. The real one may or may not.
    "silent_sign_in": False,
    "models": {
        "gemini-3.8-flash-high": "Gemini 3.8 Flash (High)",
        "gemini-3.8-flash-medium": "Gemini 3.8 Flash (Medium)",
        "gemini-3.8-flash-low": "Gemini 3.8 Flash (Low)",
        "gemini-3.1-pro-high": "Gemini 3.1 Pro (High)",
        "gemini-3.1-pro-low": "Gemini 3.1 Pro (Low)",
        "claude-sonnet-4-6": "Claude Sonnet 4.6 (Thinking)",
        "gpt-oss-120b-medium": "GPT-OSS 120B (Medium)",
    },
    "rules": [],
    # A child in a session of its own inherits stdout, and outlives agy unless somebody kills it.
    "hold_stdout": False,
    "ignore_signals": False,
    "hang_at_start": False,
    "hang_at_exit": False,
    # Whether a model's error ends a stream session. The real one does either.
    "exit_on_error": True,
    # Whether the model calls `finish` when agy asks again for a structured result.
    "gives_in": False,
    # Past this many tokens the older messages are forgotten, with only a `checkpoint` step to show for it.
    # None means the model's own point.
    "compact_at": None,
    # Play files back instead: {"stdout": path, "stderr": path, "log": path, "exit": 0, "bytewise": False}.
    "replay": None,
    "record_messages": True,
}


class World:
    def __init__(self, folder):
        self.folder = folder
        self.log_file = None
        self._journal = os.open(f"{folder}/journal.ndjson", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self.reread()

    def __getitem__(self, key):
        return self._behaviour[key]

    def reread(self):
        with open(f"{self.folder}/behaviour.json", "rb") as file:
            self._behaviour = DEFAULTS | json.load(file)

    def since(self, version):
        return _numbers(self["version"]) >= _numbers(version)

    def record(self, event, **fields):
        entry = {"event": event, "pid": os.getpid(), "time": time.time(), **fields}
        os.write(self._journal, json.dumps(entry).encode() + b"\n")

    def log(self, line):
        if self.log_file:
            with suppress(OSError), open(self.log_file, "a", encoding="utf-8") as file:
                file.write(f"I0102 10:00:00.000000 {os.getpid()} main.go:1] {line}\n")

    def claim(self, name):
        """True for only the first process that asks."""
        try:
            os.mkdir(f"{self.folder}/claim-{name}")
        except FileExistsError:
            return False
        return True


class Exit(BaseException):
    def __init__(self, status, stderr=""):
        self.status = status
        self.stderr = stderr


class StartFailure(Exception):
    """Reported in a result with no `init` before it, and exit status 1."""


def write(descriptor, text):
    data = memoryview(text.encode("utf-8", "replace"))
    while data:
        data = data[os.write(descriptor, data) :]


def emit(value):
    write(1, json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n")


def _numbers(version):
    return [int(part) for part in version.split(".")]
