"""Google's agent runtime, which shares agy's core, talking to a scripted model on loopback.

Run as a script, in a network namespace that has only loopback, it plays one conversation for each line
of stdin, and prints what the model was sent. `Runtime` starts that script and talks to it.
"""

import asyncio
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_LOOPBACK_ONLY = [Path(__file__).parents[2] / "scripts/only-loopback"]


def obstacle():
    """Why the runtime cannot be run here, or nothing."""
    try:
        importlib.metadata.version("google-antigravity")
    except importlib.metadata.PackageNotFoundError:
        return "needs the package google-antigravity"
    if (
        not shutil.which("unshare")
        or subprocess.run([*_LOOPBACK_ONLY, "true"], capture_output=True).returncode
    ):
        return "needs `unshare` and `ip`, and the right to make a network namespace"
    return ""


class Runtime:
    def __init__(self, home):
        self._process = subprocess.Popen(
            [*_LOOPBACK_ONLY, sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=home,
            env={"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home)},
            encoding="utf-8",
        )

    def play(self, messages, *, system="Be brief.", replies=(), compact_at=256_000, tools=(), workspace=None):
        """Send each message as a turn. Returns the model's `requests`, and each turn's `answers`.

        The model gives `replies` in order, and then "OK". A reply has `parts`, and may have a `finish`
        reason, or `cut` to break the connection after them.
        """
        script = {"messages": messages, "system": system, "replies": replies, "compact_at": compact_at}
        script |= {"tools": tools, "workspaces": [str(workspace)] if workspace else []}
        print(json.dumps(script), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def close(self):
        self._process.communicate(timeout=30)


class _Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        reply = self.server.replies.pop(0) if self.server.replies else {"parts": [{"text": "OK"}]}
        candidate = {"content": {"role": "model", "parts": reply["parts"]}}
        if not reply.get("cut"):
            candidate["finishReason"] = reply.get("finish", "STOP")
        body = f"data: {json.dumps({'candidates': [candidate]})}\n\n".encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body) + bool(reply.get("cut"))))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


async def _play(script, server):
    from google.antigravity import Agent, LocalAgentConfig, types

    server.requests, server.replies = [], script["replies"]
    endpoint = types.GeminiAPIEndpoint(base_url=f"http://127.0.0.1:{server.server_port}", api_key="dummy")
    config = LocalAgentConfig(
        models=[
            types.ModelTarget(name="gemini-3.8-flash", endpoint=endpoint),
            # The default image model points at Google.
            types.ModelTarget(name="image", endpoint=endpoint, types=[types.ModelType.IMAGE]),
        ],
        system_instructions=types.CustomSystemInstructions(text=script["system"]),
        capabilities=types.CapabilitiesConfig(enabled_tools=script["tools"], enable_subagents=False),
        compaction_config=types.CompactionConfig(token_threshold=script["compact_at"]),
        retry_config=types.RetryConfig(api_retry=types.ModelAPIRetryConfig(initial_sleep_duration_ms=10)),
        # An empty answer is otherwise retried without end.
        budget_config=types.BudgetConfig(max_model_calls=60),
        workspaces=script["workspaces"],
    )
    answers = []
    async with Agent(config) as agent:
        for message in script["messages"]:
            answers.append(await (await agent.chat(message)).text())
    return {"requests": server.requests, "answers": answers}


def _serve():
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for line in sys.stdin:
        print(json.dumps(asyncio.run(_play(json.loads(line), server))), flush=True)


if __name__ == "__main__":
    _serve()
