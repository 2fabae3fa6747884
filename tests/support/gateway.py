"""A running `harness serve`, reached as it tells its user to."""

import json
import re
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path

import httpx2
import openai


def events_of(response):
    """The events of a Messages or Responses stream, each of which must be named for its type."""
    assert response.headers["content-type"].startswith("text/event-stream"), response.text
    *texts, rest = response.text.split("\n\n")
    assert rest == ""
    events = [json.loads(text.partition("\ndata: ")[2]) for text in texts]
    assert [text.partition("\n")[0] for text in texts] == [f"event: {event['type']}" for event in events]
    return events


class Gateway:
    def __init__(self, user, *args, env=None):
        with tempfile.NamedTemporaryFile(dir=user.root, suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            self.process = user.start("serve", "--port", 0, *args, env=env, stderr=log)
        self.printed = ""
        while "OPENAI_API_KEY" not in self.printed:
            line = self.process.stdout.readline()
            assert line, self.log
            self.printed += line
        exports = re.findall(r"^ +(export .*)", self.printed, re.MULTILINE)
        commands = "\n".join(
            [*exports, 'echo "$OPENAI_BASE_URL $OPENAI_API_KEY $ANTHROPIC_BASE_URL $ANTHROPIC_AUTH_TOKEN"']
        )
        shown = subprocess.check_output(["sh", "-c", commands], env=user.env | (env or {}), text=True)
        self.url, self.key, *self._for_anthropic = shown.split()
        self.port = httpx2.URL(self.url).port
        headers = {"authorization": f"Bearer {self.key}"}
        self.http = httpx2.Client(
            base_url=self.url, headers=headers, trust_env=False, timeout=60, verify=False
        )
        self.client = self.client_with(self.key)

    @cached_property
    def anthropic(self):
        import anthropic

        url, token = self._for_anthropic
        return anthropic.Anthropic(base_url=url, auth_token=token, max_retries=0, http_client=self.http)

    def client_with(self, key):
        return openai.OpenAI(base_url=self.url, api_key=key, max_retries=0, http_client=self.http)

    def create(self, prompt, **options):
        return self.client.chat.completions.create(**self.body(prompt, **options))

    def post(self, prompt, headers=None, **options):
        return self.http.post("/chat/completions", json=self.body(prompt, **options), headers=headers)

    def open(self, prompt, **options):
        """A streamed response, as a context manager."""
        return self.http.stream("POST", "/chat/completions", json=self.body(prompt, stream=True, **options))

    @staticmethod
    def body(prompt, **options):
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return {"model": "", "messages": messages, **options}

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        try:
            self.process.communicate(timeout=20)
        finally:
            self.process.kill()
        assert "Traceback" not in self.log, self.log
