"""A small OpenAI-compatible server on loopback: script its replies, and read what it received."""

import json
import select
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {
    "prompt_tokens": 12,
    "completion_tokens": 5,
    "total_tokens": 17,
    "prompt_tokens_details": {"cached_tokens": 4},
    "completion_tokens_details": {"reasoning_tokens": 2},
}
#: As an event: send nothing more, until the client hangs up.
HANG = "hang"


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


class OpenAIServer:
    """Use it as a context manager. Scripted replies go out in order; after them it echoes the prompt."""

    def __init__(self, models=("tiny", "org/large"), key=None):
        self.models = models
        #: More fields of a listed model, by its id.
        self.about = {}
        #: The whole answer to `/models`, in place of the usual one.
        self.listing = None
        self.key = key
        #: The bodies of the chat requests, and the headers of all requests.
        self.requests = []
        self.headers = []
        self.hung_up = threading.Event()
        self.replies = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def send(self, *events):
        """Reply with exactly these events."""
        self.replies.append((200, {}, events))

    def say(self, text, finish="stop"):
        self.send(*_saying(text, finish))

    def call(self, *calls):
        """Reply with tool calls, each a name and its arguments."""
        events = []
        for index, (name, arguments) in enumerate(calls):
            text = json.dumps(arguments, ensure_ascii=False)
            opening = {"id": f"call_{len(self.requests)}_{index}", "type": "function"}
            events += [
                delta(tool_calls=[{"index": index, **opening, "function": {"name": name, "arguments": ""}}]),
                delta(tool_calls=[{"index": index, "function": {"arguments": text[:3]}}]),
                delta(tool_calls=[{"index": index, "function": {"arguments": text[3:]}}]),
            ]
        self.send(*events, delta("tool_calls"), {"choices": [], "usage": USAGE})

    def send_bytes(self, body):
        """Reply with exactly this body."""
        self.replies.append((200, {}, body))

    def refuse(self, status, body, headers=None):
        self.replies.append((status, headers or {}, body))


def _saying(text, finish="stop"):
    pieces = [delta(content=text[start : start + 4]) for start in range(0, len(text), 4)]
    return [delta(role="assistant", content=""), *pieces, delta(finish), {"choices": [], "usage": USAGE}]


def _error(message, code):
    return {"error": {"message": message, "type": "invalid_request_error", "code": code}}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        if self._admitted("/v1/models"):
            owner = self.server.owner
            data = [{"id": name, "object": "model", **owner.about.get(name, {})} for name in owner.models]
            self._whole(200, owner.listing or {"object": "list", "data": data})

    def do_POST(self):
        owner = self.server.owner
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if not self._admitted("/v1/chat/completions"):
            return
        owner.requests.append(request)
        if request["model"] not in owner.models:
            self._whole(404, _error(f"The model `{request['model']}` does not exist", "model_not_found"))
        elif not owner.replies:
            self._stream(request, _saying(f"echo: {request['messages'][-1]['content']}"))
        else:
            status, headers, body = owner.replies.pop(0)
            self._stream(request, body) if status == 200 else self._whole(status, body, headers)

    def _admitted(self, path):
        owner = self.server.owner
        owner.headers.append({name.lower(): value for name, value in self.headers.items()})
        if self.path.partition("?")[0] != path:
            self._whole(404, "404 page not found")
        elif owner.key and self.headers["Authorization"] != f"Bearer {owner.key}":
            self._whole(401, _error(f"Incorrect key: {self.headers['Authorization']}", "invalid_api_key"))
        else:
            return True
        return False

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _whole(self, status, body, headers=None):
        self._begin(status, {"Content-Type": "application/json", **(headers or {})})
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def _stream(self, request, events):
        self._begin(200, {"Content-Type": "text/event-stream"})
        if isinstance(events, bytes):
            self.wfile.write(events)
            return
        frame = {
            "id": "chatcmpl-1",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": request["model"],
        }
        try:
            for event in events:
                if event == HANG:
                    if select.select([self.connection], [], [], 30)[0]:
                        self.server.owner.hung_up.set()
                    return
                data = event if isinstance(event, str) else json.dumps(frame | event)
                self.wfile.write(f"data: {data}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n")
        except ConnectionError:
            self.server.owner.hung_up.set()
