"""The gateway as an ASGI application: routing, access and admission."""

import asyncio
import inspect
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, aclosing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from starlette import routing
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from harness import (
    Endpoint,
    EndpointCall,
    HarnessError,
    HttpError,
    HttpRequest,
    JsonObject,
    PluginContext,
    ReadAhead,
)
from harness.builtins.gateway.access import Key, check_caller
from harness.builtins.gateway.responder import Responder


class Gateway:
    """Serves the host's endpoints, and follows a reload of them and of its own settings."""

    def __init__(self, context: PluginContext, key: Key) -> None:
        self.host = context.host
        self.settings = context.config
        #: The model calls in flight.
        self.calls: set[ReadAhead] = set()
        self._context = context
        self._key = key
        self._admitted = 0
        self.reload()

    def reload(self) -> None:
        """Take up the host's present endpoints and settings."""
        self._why_off = ""
        try:
            self.settings = self._context.current_config()
        except HarnessError as error:
            self._why_off = str(error)
        paths: dict[str, _Path] = {}
        # A plain path goes before one with placeholders that would match it too.
        for endpoint in sorted(self.host.endpoints.values(), key=lambda each: "{" in each.path):
            paths.setdefault(endpoint.path, _Path(self)).endpoints[endpoint.method] = endpoint
        routes = [routing.Route(path, app, name=path) for path, app in paths.items()]
        router = routing.Router(routes, redirect_slashes=False, default=_Path(self))
        self._app = CORSMiddleware(
            router,
            allow_origins=[origin.lower() for origin in self.settings["allowedOrigins"]],
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["retry-after", "x-should-retry"],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["path"] = "/" + scope["path"].strip("/")
        await self._app(scope, receive, send)

    async def handle(self, endpoints: Mapping[str, Endpoint], http: Request, send: Send) -> None:
        """Answer a request for a path that has these endpoints, by method."""
        endpoint = endpoints.get(http.method)
        # Even a refusal is written in the protocol of the path.
        speaker = endpoint or next(iter(endpoints.values()), None)
        with ExitStack() as stack:
            row_id = stack.enter_context(self.host.using(speaker)) if speaker else self._context.id
            responder = Responder(self.host, http, send, speaker, row_id)
            try:
                check_caller(http.headers, self.settings)
                self._key.check(http.headers)
                if self._why_off:
                    raise HttpError(503, "gateway_off", self._why_off)
                if not endpoint:
                    raise self._not_served(list(endpoints), responder)
                stack.enter_context(self._admission())
                asked = await _read(endpoint, http, self.settings)
                await responder.answer(asked, self.calls, self.settings["keepAliveMs"] / 1000)
            except ClientDisconnect:
                pass
            except Exception as error:
                await responder.fail(error)

    def _not_served(self, methods: list[str], responder: Responder) -> HttpError:
        if methods:
            responder.error_headers["allow"] = ", ".join(methods)
            return HttpError(405, "method_not_allowed", f"This path takes {' or '.join(methods)}.")
        paths = dict.fromkeys(each.path for each in self.host.endpoints.values() if "{" not in each.path)
        message = (
            f"No such path. The gateway serves {', '.join(paths)}. OpenAI's clients need a base URL that "
            "ends in /v1, and Anthropic's one that does not. Each protocol is a row that must be on: "
            "`harness --dump-config` shows them."
        )
        return HttpError(404, "unknown_url", "\n".join([message, *self.host.failures]))

    @contextmanager
    def _admission(self) -> Iterator[None]:
        """Hold one of the places. It is taken before the body is read, so the two limits bound memory."""
        if self._admitted >= (limit := self.settings["maxRequests"]):
            message = f"{limit} requests are running or waiting. Try again, or raise gateway.maxRequests."
            raise HttpError(429, "rate_limit_exceeded", message, retryable=True, retry_after_ms=1000)
        self._admitted += 1
        try:
            yield
        finally:
            self._admitted -= 1


@dataclass(frozen=True, slots=True)
class _Path:
    """The ASGI application of one path. With no endpoints, it stands for every unknown path."""

    gateway: Gateway
    endpoints: dict[str, Endpoint] = field(default_factory=dict)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.gateway.handle(self.endpoints, Request(scope, receive), send)


async def _read(
    endpoint: Endpoint, http: Request, settings: Mapping[str, Any]
) -> EndpointCall | dict[str, Any]:
    """What the endpoint makes of a request. The body, with its copy of each image, is freed on return."""
    read = endpoint.read(HttpRequest(await _read_json(http, settings), http.headers, http.path_params))
    asked = await read if inspect.isawaitable(read) else read
    if not isinstance(asked, EndpointCall | dict):
        raise TypeError(f"`read` returned a {type(asked).__name__}, not an EndpointCall or a dict")
    return asked


async def _read_json(http: Request, settings: Mapping[str, Any]) -> JsonObject:
    if (encoding := http.headers.get("content-encoding", "identity")) != "identity":
        raise HttpError(415, "unsupported_encoding", f"The body is {encoding}. Send it uncompressed.")
    limit, seconds = settings["maxBodyBytes"], settings["bodyTimeoutMs"] / 1000
    body = bytearray()
    try:
        if int(http.headers.get("content-length", 0)) <= limit:
            async with asyncio.timeout(seconds), aclosing(http.stream()) as pieces:
                async for piece in pieces:
                    body += piece
                    if len(body) > limit:
                        break
                else:
                    return JsonObject.parse(body) if http.method == "POST" else JsonObject({})
    except TimeoutError:
        message = (
            f"The body did not arrive within {seconds:g} s. For a slow link, raise gateway.bodyTimeoutMs."
        )
        raise HttpError(408, "request_timeout", message, retryable=True) from None
    message = f"The body is larger than {limit} bytes. Send less, or raise gateway.maxBodyBytes."
    raise HttpError(413, "request_too_large", message)
