"""Listening on loopback, and draining at the end."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from harness import HarnessError, Host, on_signal
from harness.builtins.gateway.access import Key
from harness.builtins.gateway.app import Gateway

log = logging.getLogger(__name__)

_ADDRESS = "127.0.0.1"
#: Longer than clients keep an idle connection, so that none writes to one that we are closing.
_IDLE_SECONDS = 120
#: How long aborted calls get to stop their routes and deliver their error.
_FAREWELL_SECONDS = 5


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the command, which must close the host after us."""
        yield


def listen(port: int) -> socket.socket:
    """Open a port on loopback; 0 takes a free one."""
    try:
        listener = socket.create_server((_ADDRESS, port))
    except OSError as error:
        raise HarnessError(
            f"cannot listen on {_ADDRESS}:{port}: {os.strerror(error.errno or 0)}. "
            "Choose another port with --port, or with `harness config set gateway.port N`."
        ) from None
    # Connections inherit this. asyncio sets it only on sockets of its own making, and without it a
    # token can wait 40 ms behind the headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def private_gateway(host: Host, key: str) -> AsyncIterator[str]:
    """Serve the host on a free port, with this key. Gives the origin, `http://127.0.0.1:N`.

    Leaving ends the calls in flight at once. Raises `HarnessError` if the gateway's row is off.
    """
    row_id = next((row.id for row in host.profile.rows if row.name == "harness-gateway"), "gateway")
    gateway = Gateway(host.context(row_id), Key(key))
    with listen(0) as listener:
        async with serving(gateway, listener, drain=False):
            yield origin_of(listener)


def origin_of(listener: socket.socket) -> str:
    return f"http://{_ADDRESS}:{listener.getsockname()[1]}"


@asynccontextmanager
async def serving(gateway: Gateway, listener: socket.socket, *, drain: bool) -> AsyncIterator[None]:
    """Serve within the block. Then take no new request and, with `drain`, let those in flight finish."""
    config = uvicorn.Config(
        gateway,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
    )
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    gateway.host.on_change.append(gateway.reload)
    try:
        yield
    finally:
        server.should_exit = True
        if drain:
            await _drain(gateway, running)
        for call in gateway.calls:
            call.abort("the gateway is shutting down")
        await asyncio.wait([running], timeout=_FAREWELL_SECONDS)
        # Only a client that has stopped reading or sending is still connected.
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        gateway.host.on_change.remove(gateway.reload)
        await running


async def _drain(gateway: Gateway, running: "asyncio.Task[None]") -> None:
    seconds = gateway.settings["drainMs"] / 1000
    patience = asyncio.create_task(asyncio.sleep(seconds))
    with on_signal(signal.SIGINT, patience.cancel):
        if gateway.calls:
            log.info("waiting up to %g s for the calls in flight; Ctrl-C ends them now", seconds)
        await asyncio.wait([running, patience], return_when=asyncio.FIRST_COMPLETED)
    patience.cancel()
