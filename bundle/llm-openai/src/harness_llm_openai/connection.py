"""The HTTP connection to one server: the only module that does I/O."""

import asyncio
import json
import os
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from harness import ErrorCode, RouteError, mask_urls
from harness_llm_openai.failures import Refusal

if TYPE_CHECKING:
    from httpx2 import AsyncClient, Response

#: After `[DONE]` the body's end is read, so that the connection can serve again, but only for this long.
_DRAIN_SECONDS = 0.2


class Connection:
    """Sends requests with the configured key, and turns every failure into a `RouteError`."""

    def __init__(self, row: str, config: Mapping[str, Any]) -> None:
        #: For messages: without a password or a query.
        self.address = mask_urls(config["baseURL"]).partition("?")[0]
        self.key = os.environ.get(config["apiKeyEnv"], "").strip()
        self._row = row
        self._config = config
        self._client: AsyncClient | None = None
        self._starting = asyncio.Lock()

    async def get(self, path: str) -> Any:
        async with self._response("GET", path, None, None) as response:
            return json.loads(await response.aread())

    @asynccontextmanager
    async def post(
        self, path: str, body: bytes, timeout_ms: float | None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """The bytes of a successful response, as they come. Leaving before their end hangs up."""
        async with self._response("POST", path, body, timeout_ms) as response:
            yield response.aiter_bytes()

    async def drain(self, rest: AsyncIterator[bytes]) -> None:
        """Read the end of a response whose answer is already whole."""
        import httpx2

        with suppress(TimeoutError, httpx2.HTTPError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                async for _ in rest:
                    pass

    def refusal(self, status: int | None, body: str, headers: Mapping[str, str]) -> Refusal:
        """The error for what the server said. Some servers quote the key."""
        if self.key:
            # A placeholder for a local server, such as `x`, is also a part of the words that give the cause.
            key = re.escape(self.key)
            body = re.sub(key if len(self.key) >= 8 else rf"\b{key}\b", "***", body)
        return Refusal(self._row, status, body, headers)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Inside, a value of the wrong shape is the server's fault."""
        try:
            yield
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            wrong = f"{self.address} does not answer in OpenAI's protocol ({type(error).__name__})."
            raise RouteError(ErrorCode.SERVER, f"{wrong} Check {self._row}.baseURL.") from error

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()

    @asynccontextmanager
    async def _response(
        self, method: str, path: str, body: bytes | None, timeout_ms: float | None
    ) -> AsyncGenerator["Response", None]:
        client = self._client or await self._start()
        import httpx2

        base, mark, query = self._config["baseURL"].partition("?")
        url = f"{base.rstrip('/')}{path}{mark}{query}"
        # A call that has a time of its own is ended by the route.
        timeout = None if timeout_ms else self._config["timeoutMs"] / 1000
        try:
            async with client.stream(method, url, content=body, timeout=timeout) as response:
                if not response.is_success:
                    await response.aread()
                    raise self.refusal(response.status_code, response.text, response.headers)
                yield response
        except httpx2.TimeoutException:
            waited = f"{self.address} was silent for {self._config['timeoutMs']} ms."
            raise RouteError(ErrorCode.TIMEOUT, f"{waited} Raise {self._row}.timeoutMs.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = mask_urls(str(error)).rstrip(".") or type(error).__name__
            advice = f"Start the server, or set {self._row}.baseURL."
            raise RouteError(ErrorCode.TRANSPORT, f"lost {self.address}: {cause}. {advice}") from None

    async def _start(self) -> "AsyncClient":
        if self._config["apiKeyEnv"] and not (self.key and self.key.isascii() and self.key.isprintable()):
            # The setting's value stays out of the message: people paste the key itself there.
            message = f"the environment variable that {self._row}.apiKeyEnv names holds no key. Set it."
            raise RouteError(ErrorCode.AUTH, message)
        async with self._starting:
            # The import and the certificates take a tenth of a second, which must not stall other calls.
            self._client = self._client or await asyncio.to_thread(self._new_client)
        return self._client

    def _new_client(self) -> "AsyncClient":
        import httpx2

        address = urlsplit(self._config["baseURL"])
        local = address.hostname in ("localhost", "127.0.0.1", "::1")
        # With None, the certificates (2 MB) are loaded only if a redirect leads to HTTPS.
        verify: Any = None if local and address.scheme == "http" else True
        key = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        return httpx2.AsyncClient(
            headers={"Content-Type": "application/json", **key},
            follow_redirects=True,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32),
            trust_env=not local,
            verify=verify,
        )
