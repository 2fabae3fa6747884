"""The gateway as an ASGI application."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from harness import PluginContext
from harness.builtins.gateway.access import Key, check_caller
from harness.builtins.gateway.errors import ApiError
from harness.builtins.openai_chat.reply import KEEP_ALIVE, EventWriter, completion_json, model_json, to_json
from harness.builtins.openai_chat.request import read_request
from harness.errors import HarnessError, describe
from harness.llm.answer import Answer
from harness.llm.call import Call
from harness.llm.chunks import Chunk, Finish
from harness.llm.errors import ErrorCode, RouteError
from harness.llm.route import Route

log = logging.getLogger(__name__)

_STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


class Gateway:
    def __init__(self, context: PluginContext, key: Key) -> None:
        self._context = context
        self.calls: set[Call] = set()
        self._host = context.host
        self._key = key
        self._admitted = 0

    @property
    def settings(self) -> Mapping[str, Any]:
        """Read for each request, so that an edit applies at once."""
        return self._context.current_config()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = Request(scope, receive)
        try:
            check_caller(http.headers, self.settings)
            if origin := http.headers.get("origin"):
                send = _readable_by(origin, send)
            response = await self._dispatch(http, send)
        except ClientDisconnect:
            return
        except ApiError as error:
            response = _refusal(error)
        except RouteError as error:
            response = _refusal(ApiError.of(error))
        except HarnessError as error:
            response = _refusal(ApiError.of(RouteError(ErrorCode.UNKNOWN, describe(error))))
        if response:
            await response(scope, receive, send)

    async def _dispatch(self, http: Request, send: Send) -> Response | None:
        """The response to send, or None when it has been streamed."""
        if http.method == "OPTIONS" and "origin" in http.headers:
            # A browser asks this before it will send the key.
            wanted = http.headers.get("access-control-request-headers", "")
            allowed = {"access-control-allow-methods": "GET, POST", "access-control-allow-headers": wanted}
            return Response(status_code=204, headers=allowed)
        self._key.check(http.headers)
        match http.scope["path"].strip("/").split("/"):
            case ["v1", "chat", "completions"]:
                _expect(http, "POST")
                return await self._admit(http, send)
            case ["v1", "models"]:
                _expect(http, "GET")
                return _json({"object": "list", "data": await self._models()})
            case ["v1", "models", *name]:
                _expect(http, "GET")
                return _json(await self._model("/".join(name)))
            case ["v1", "responses", *_]:
                message = "The gateway has no Responses API. Set the client to use Chat Completions."
                raise ApiError(404, "unknown_url", message)
        message = (
            "No such path. The gateway serves /v1/chat/completions and /v1/models; a base URL ends in /v1."
        )
        raise ApiError(404, "unknown_url", message)

    async def _models(self) -> list[dict[str, Any]]:
        """Every catalog that can be had. One route's failure does not hide the others."""
        catalogs, failures = await self._host.query_routes(_catalog)
        for name, failure in failures.items():
            log.warning("route %s lists no models: %s", name, failure)
        if not catalogs:
            raise next(iter(failures.values()))
        return [entry for catalog in catalogs.values() for entry in catalog]

    async def _model(self, name: str) -> dict[str, Any]:
        models = await self._models()
        route, model = self._host.resolve(name)
        for entry in models:
            if entry["id"] == f"{route.name}/{model}":
                return entry
        raise RouteError(ErrorCode.UNKNOWN_MODEL, f"no route lists {name}. /v1/models has the names.")

    async def _admit(self, http: Request, send: Send) -> Response | None:
        # A place is taken before the body is read, so the two limits bound memory together.
        if self._admitted >= (limit := self.settings["maxRequests"]):
            message = f"{limit} requests are running or waiting. Try again, or raise gateway.maxRequests."
            raise ApiError(429, "rate_limit_exceeded", message, headers={"retry-after": "1"})
        self._admitted += 1
        try:
            return await self._complete(http, send)
        finally:
            self._admitted -= 1

    async def _complete(self, http: Request, send: Send) -> Response | None:
        chat = read_request(await _body(http, self.settings["maxBodyBytes"]))
        route, model = self._host.resolve(chat.request.model)
        name = chat.request.model or f"{route.name}/{model}".removesuffix("/")
        started = time.monotonic()
        async with aclosing(Call(self._host.stream(chat.request))) as call:
            self.calls.add(call)
            # Once the body has been read, the only message left is the disconnect.
            gone = asyncio.ensure_future(http.receive())
            gone.add_done_callback(lambda _: call.abort("the client has gone"))
            try:
                if not chat.stream:
                    return _json(completion_json(await _gather(call), name))
                writer = EventWriter(name, include_usage=chat.include_usage)
                await _stream(call, writer, send, self.settings["keepAliveMs"] / 1000)
                return None
            finally:
                gone.cancel()
                self.calls.discard(call)
                _log_outcome(route.name, call.finish, time.monotonic() - started)


async def _catalog(route: Route) -> list[dict[str, Any]]:
    return [model_json(route, model) for model in await route.models()]


async def _body(http: Request, limit: int) -> bytearray:
    body = bytearray()
    if int(http.headers.get("content-length", 0)) <= limit:
        async with aclosing(http.stream()) as pieces:
            async for piece in pieces:
                body += piece
                if len(body) > limit:
                    break
            else:
                return body
    message = f"The body is larger than {limit} bytes. Send less, or raise gateway.maxBodyBytes."
    raise ApiError(413, "request_too_large", message)


async def _gather(call: Call) -> Answer:
    chunks = await call.take()
    while not call.finish:
        chunks += await call.take()
    if call.finish.error:
        # Raising the call's own error would tie it to these frames, and keep the request until a collection.
        raise ApiError.of(call.finish.error)
    return Answer.of(chunks)


async def _stream(call: Call, writer: EventWriter, send: Send, keep_alive: float) -> None:
    """The status waits for the first event or keep-alive, so that an early failure gets its own."""
    begun = False
    due = time.monotonic() + keep_alive
    while True:
        chunks: list[Chunk] = await call.take(due - time.monotonic())
        finish = call.finish
        events = [event for chunk in chunks if (event := writer.events(chunk))]
        if not events and time.monotonic() < due:
            continue
        if not begun:
            if finish and finish.error and len(events) == 1:
                raise ApiError.of(finish.error)
            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
            events.insert(0, writer.opening())
            begun = True
        body = "".join(events) or KEEP_ALIVE
        await send({"type": "http.response.body", "body": body.encode(), "more_body": not finish})
        if finish:
            return
        due = time.monotonic() + keep_alive


def _log_outcome(route: str, finish: Finish | None, seconds: float) -> None:
    # Only the code: an error's text may quote the prompt or the answer.
    outcome = ErrorCode.ABORTED if not finish else finish.error.code if finish.error else finish.kind
    log.info("%s: %s after %.2f s", route, outcome, seconds)


def _readable_by(origin: str, send: Send) -> Send:
    async def send_with_cors(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers["access-control-allow-origin"] = origin
            headers["access-control-expose-headers"] = "retry-after, x-should-retry"
            headers["vary"] = "origin"
        await send(message)

    return send_with_cors


def _expect(http: Request, method: str) -> None:
    if http.method != method:
        raise ApiError(405, "method_not_allowed", f"This path takes {method}.", headers={"allow": method})


def _json(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(body), status, headers, "application/json")


def _refusal(error: ApiError) -> Response:
    return _json(error.body, error.status, error.headers)
