"""Listening on loopback, and draining at the end."""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from harness.builtins.gateway.app import Gateway
from harness.errors import HarnessError

log = logging.getLogger(__name__)

ADDRESS = "127.0.0.1"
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
    try:
        listener = socket.create_server((ADDRESS, port))
    except OSError as error:
        raise HarnessError(
            f"cannot listen on {ADDRESS}:{port}: {os.strerror(error.errno or 0)}. "
            "Choose another port with --port, or with `harness config set gateway.port N`."
        ) from None
    # Connections inherit this. asyncio sets it only on sockets of its own making, and without it a
    # token can wait 40 ms behind the headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def serve(gateway: Gateway, listener: socket.socket) -> None:
    """Serve until cancelled. Then take no new request, and let those in flight finish."""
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
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await _drain(gateway, serving)
        # Only a client that has stopped reading or sending is still connected.
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        await serving


async def _drain(gateway: Gateway, serving: "asyncio.Task[None]") -> None:
    seconds = gateway.settings["drainMs"] / 1000
    patience = asyncio.create_task(asyncio.sleep(seconds))
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, patience.cancel)
    if gateway.calls:
        log.info("waiting up to %g s for the calls in flight; Ctrl-C ends them now", seconds)
    await asyncio.wait([serving, patience], return_when=asyncio.FIRST_COMPLETED)
    patience.cancel()
    for call in gateway.calls:
        call.abort("the gateway is shutting down")
    await asyncio.wait([serving], timeout=_FAREWELL_SECONDS)
