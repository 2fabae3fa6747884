"""Answering one request through its endpoint: the model call, the reply or the error, and the log line."""

import asyncio
import json
import logging
import math
import re
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import lru_cache
from typing import Any

from starlette import requests
from starlette.responses import Response
from starlette.types import Send

from harness import (
    Chunk,
    Endpoint,
    EndpointCall,
    ErrorCode,
    Finish,
    Host,
    HttpError,
    Note,
    ReadAhead,
    Request,
    Route,
    RouteError,
    describe,
)
from harness.builtins.gateway.clients import caller_of, fit_error
from harness.builtins.gateway.pump import Pump, gather

log = logging.getLogger(__name__)


class Responder:
    """Writes the one reply to a request. Whatever the endpoint's code raises fails only this request."""

    def __init__(
        self, host: Host, http: requests.Request, send: Send, endpoint: Endpoint | None, row_id: str
    ) -> None:
        self.error_headers: dict[str, str] = {}
        self._host = host
        self._http = http
        self._send = send
        self._endpoint = endpoint
        self._row_id = row_id
        self._user_agent = http.headers.get("user-agent", "")
        self._called = False
        self._pump: Pump | None = None
        #: The name that was asked for, until a route has the call.
        self._model = ""

    async def answer(
        self, asked: EndpointCall | dict[str, Any], calls: set[ReadAhead], keep_alive_seconds: float
    ) -> None:
        """Send the endpoint's JSON, or the answer to its call, which is in `calls` while it runs."""
        if isinstance(asked, dict):
            return await self._send_json(200, asked)
        self._called, self._model = True, asked.request.model
        caller = asked.request.caller or caller_of(self._user_agent)
        asking = replace(asked.request, caller=caller, nearest_effort=True, streamed=bool(asked.events))
        started = time.monotonic()
        async with aclosing(ReadAhead(self._host.stream(asking, answer=self._ask))) as call:
            calls.add(call)
            # Once the body has been read, the only message left is the disconnect.
            gone = asyncio.ensure_future(self._http.receive())
            gone.add_done_callback(lambda _: call.abort("the client has gone"))
            try:
                if asked.events:
                    self._pump = Pump(asked.events, self._send)
                    await self._pump.run(call, lambda: self._answerer(call.finish), keep_alive_seconds)
                else:
                    await self._send_json(200, asked.write(await gather(call), self._answerer(call.finish)))
            finally:
                gone.cancel()
                calls.discard(call)
                self._log_call(caller, call.finish, asked.notes, time.monotonic() - started)

    async def fail(self, cause: Exception) -> None:
        """Tell the client of a failure: with a status, or within a stream that has begun."""
        error = self._as_http_error(cause)
        if self._called:
            error = fit_error(error, self._user_agent)
        streaming = self._pump if self._pump and self._pump.begun else None
        try:
            if streaming:
                await streaming.fail(error)
            else:
                body = self._endpoint.write_error(error) if self._endpoint else error.body
                await self._send_json(error.status, body, {**_headers_of(error), **self.error_headers})
        except Exception as second:
            error = self._as_http_error(second)
            if not streaming:  # A stream is left unfinished, so that its connection breaks.
                await self._send_json(error.status, error.body, _headers_of(error))

    def _ask(self, route: Route, request: Request) -> AsyncGenerator[Chunk, None]:
        """Call the route, and remember it: a stream names its model before the `Finish` does."""
        self._model = f"{route.name}/{request.model}".removesuffix("/")
        return route.stream(request)

    def _answerer(self, finish: Finish | None) -> str:
        return f"{finish.route}/{finish.model}" if finish and finish.route and finish.model else self._model

    def _as_http_error(self, error: Exception) -> HttpError:
        if isinstance(error, HttpError):
            return error
        if isinstance(error, RouteError):
            return HttpError.of(error)
        if isinstance(error, RecursionError):
            return HttpError(400, "invalid_json", "The body is nested too deeply.")
        name = self._endpoint.name if self._endpoint else "for unknown paths"
        message = f"the endpoint {name} of row {self._row_id} failed: {describe(error)}"
        log.warning("%s", message)
        log.debug("its traceback", exc_info=error)
        return HttpError.of(RouteError(ErrorCode.UNKNOWN, message))

    async def _send_json(self, status: int, body: object, headers: dict[str, str] | None = None) -> None:
        response = Response(json.dumps(body, separators=(",", ":")), status, headers, "application/json")
        await response(self._http.scope, self._http.receive, self._send)

    def _log_call(self, caller: str, finish: Finish | None, notes: tuple[Note, ...], seconds: float) -> None:
        # Only the code: an error's text may quote the prompt or the answer.
        outcome = ErrorCode.ABORTED if not finish else finish.error.code if finish.error else finish.kind
        notes = (*(finish.notes if finish else ()), *notes)
        for notice in (note.text for note in notes if note.kind == "notice"):
            warn_once(notice)
        remarks = "; ".join(str(note) for note in notes if note.kind != "notice")
        client = caller.removeprefix("gateway:")
        line = f"{client} -> {self._answerer(finish) or 'the default model'}: {outcome} after {seconds:.2f} s"
        # A client chose some of these words, and must not write lines or escape codes into the log.
        line = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", f"{line} ({remarks})" if remarks else line)
        log.info("%s", line)


@lru_cache(maxsize=64)
def warn_once(text: str) -> None:
    """Show the user a notice that the start and many calls may each bring."""
    log.warning("%s", text)


def _headers_of(error: HttpError) -> dict[str, str]:
    # The official SDKs and Claude Code repeat every 429 and 5xx unless they are told not to.
    headers = {} if error.retryable else {"x-should-retry": "false"}
    if error.retry_after_ms is not None:
        headers["retry-after"] = str(math.ceil(error.retry_after_ms / 1000))
    if error.status == 401:
        headers["www-authenticate"] = "Bearer"
    if error.status == 408:
        headers["connection"] = "close"
    return headers
