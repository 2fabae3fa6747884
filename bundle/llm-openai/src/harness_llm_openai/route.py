"""The route: which model answers, and one request's way there and back."""

import asyncio
import hashlib
import json
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from typing import Any

from harness import Attachment, Chunk, ErrorCode, Model, Request, Route, RouteError, check_schema
from harness_llm_openai.catalog import read_models
from harness_llm_openai.connection import Connection
from harness_llm_openai.events import EventReader
from harness_llm_openai.failures import Refusal
from harness_llm_openai.quirks import Quirk, Quirks
from harness_llm_openai.reading import AnswerReader
from harness_llm_openai.writing import request_body

_CATALOG_SECONDS = 60
#: A server may be restarted with another model under the same name.
_QUIRKS_SECONDS = 600


class OpenAIRoute(Route):
    """The models of one server."""

    reads_reasoning = True

    def __init__(self, row: str, config: Mapping[str, Any]) -> None:
        self.name = config["provider"]
        self.label = f"{self.name} (OpenAI-compatible)"
        self.secret_variables = (config["apiKeyEnv"],) if config["apiKeyEnv"] else ()
        self._row = row
        self._config = config
        self._connection = Connection(row, config)
        #: Marks the reasoning that this server gave.
        self._tag = _digest(self._connection.address.rstrip("/"))[:8]
        self._catalog: dict[str, Model] = {}
        self._quirks: defaultdict[str, Quirks] = defaultdict(Quirks)
        self._catalog_stale_at = self._quirks_stale_at = 0.0

    def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        chunks = self._stream(request)
        return _within(request.timeout_ms, chunks) if request.timeout_ms else chunks

    async def models(self, *, refresh: bool = False) -> Sequence[Model]:
        if refresh or time.monotonic() >= self._catalog_stale_at:
            with self._connection.reading():
                listed = read_models(await self._connection.get("/models"))
            self._catalog = {model.id: model for model in listed}
            if not self.known_models():
                advice = f"Load one there, or set {self._row}.model."
                raise RouteError(
                    ErrorCode.UNKNOWN_MODEL, f"{self._connection.address} lists no model. {advice}"
                )
            self._catalog_stale_at = time.monotonic() + _CATALOG_SECONDS
        return self.known_models()

    def known_models(self) -> Sequence[Model]:
        return [
            self.describe(name) for name in dict.fromkeys([self._config["model"], *self._catalog]) if name
        ]

    def describe(self, model: str) -> Model:
        name = model or self._config["model"] or next(iter(self._catalog), "")
        known = self._catalog.get(name) or Model(name, name)
        window = self._config["contextWindow"] or known.context_window
        inputs = tuple(self._config["inputs"]) or known.inputs
        if not inputs and name in self._quirks and Quirk.NO_IMAGES in self._quirks[name].found:
            inputs = ("text",)  # A client that asks, as dsh does, then keeps images out by itself.
        return replace(known, context_window=window, inputs=inputs)

    def account(self) -> str:
        return _digest(f"{self._config['baseURL']} {self._connection.key}")[:16]

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        if request.schema is not None:
            check_schema(request.schema)
        model = await self._choose(request)
        events, reader = EventReader(), AnswerReader(request, model.id, self._tag)
        async with AsyncExitStack() as cleanup:
            response = await self._send(request, model, cleanup)
            cleanup.enter_context(self._connection.reading())
            while not events.done:
                data = await anext(response, None)
                for event in events.end() if data is None else events.feed(data):
                    if event.get("error"):
                        raise self._connection.refusal(None, json.dumps(event), {})
                    for chunk in reader.read(event):
                        yield chunk
                if data is None:
                    break
            await self._connection.drain(response)
            ending = list(reader.end(done=events.done))
        for chunk in ending:
            yield chunk

    async def _choose(self, request: Request) -> Model:
        if not request.model and not self._config["model"]:
            return (await self.models())[0]
        if any(isinstance(block, Attachment) for message in request.messages for block in message.content):
            with suppress(RouteError):  # The list says what a model reads, but not every server has one.
                await self.models()
        return self.describe(request.model)

    async def _send(self, request: Request, model: Model, cleanup: AsyncExitStack) -> AsyncIterator[bytes]:
        """Post the request, and again for each quirk that a refusal reveals."""
        if time.monotonic() >= self._quirks_stale_at:
            self._quirks.clear()
            self._quirks_stale_at = time.monotonic() + _QUIRKS_SECONDS
        known = self._quirks[model.id]
        while True:
            sent = Quirks(set(known.found), dict(known.efforts))  # Other calls learn meanwhile.
            body = request_body(request, model, self._config, sent, self._tag)
            try:
                posting = self._connection.post("/chat/completions", body, request.timeout_ms)
                return await cleanup.enter_async_context(posting)
            except Refusal as refusal:
                is_about_request = refusal.code in (ErrorCode.INVALID_REQUEST, ErrorCode.SERVER)
                if not (is_about_request and known.learn(refusal.words, request, sent)):
                    raise


async def _within(timeout_ms: float, chunks: AsyncGenerator[Chunk, None]) -> AsyncGenerator[Chunk, None]:
    """The chunks, until the time for the whole call has passed."""
    deadline = asyncio.get_running_loop().time() + timeout_ms / 1000
    async with aclosing(chunks):
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    chunk = await anext(chunks, None)
            except TimeoutError:
                message = f"the answer was not whole after {timeout_ms:g} ms. Allow the call more time."
                raise RouteError(ErrorCode.TIMEOUT, message) from None
            if chunk is None:
                return
            yield chunk


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
