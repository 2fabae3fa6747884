"""The Python half of `bundle/dsh/shim.mjs`.

The shim opens with `{version, row, config}`. Then each line is `{id, method, params}`, with the methods
`models`, `describe`, `stream` and `cancel`. Each line back is `{id, replies}`, where a reply is a chunk or
`{result}` and a failure is always a `finish` chunk; or `{route}`, at the start and after each reload.
"""

import asyncio
import json
import logging
from collections.abc import Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any

from harness import (
    ErrorCode,
    Finish,
    Host,
    ReadAhead,
    Route,
    RouteError,
    Wire,
    chunk_json,
    describe,
    read_lines,
)
from harness.builtins.dsh.replies import Notices, ReplyWriter
from harness.builtins.dsh.wire import model_json, read_request

log = logging.getLogger(__name__)

_CATALOG_SECONDS = 3


class Relay:
    """Answers one shim with the route of one row. Version 1 of the shim cannot read attachments."""

    def __init__(self, host: Host, row: str, version: int, wire: Wire) -> None:
        self._host = host
        self._row = row
        self._attachments = version > 1
        self._wire = wire
        self._notices = Notices()
        self._running: dict[str, asyncio.Task[None]] = {}
        #: Whether the route was asked for its catalog since the last reload.
        self._listed = False

    async def run(self) -> None:
        """Answer until dsh goes."""
        self._host.on_change.append(self._announce)
        self._announce()
        try:
            async for line in read_lines(self._wire.incoming):
                if not line.endswith(b"\n"):
                    break  # dsh was killed while it wrote
                message = json.loads(line)
                if message["method"] == "cancel":
                    self._cancel(message["id"])
                else:
                    self._start(message)
        finally:
            for call_id in self._running:
                self._cancel(call_id)
            await asyncio.gather(*self._running.values(), return_exceptions=True)
            self._notices.log_rest()

    def _write(self, message: object) -> None:
        # ASCII, because Node also ends a line at U+2028.
        self._wire.write(f"{json.dumps(message)}\n".encode())

    def _announce(self) -> None:
        self._listed = False
        route = self._host.routes_by_row().get(self._row)
        self._write({"route": route and {"id": route.name, "name": route.label or route.name}})

    def _start(self, message: Mapping[str, Any]) -> None:
        task = self._running[message["id"]] = asyncio.create_task(self._answer(**message))
        task.add_done_callback(lambda _: self._running.pop(message["id"]))

    def _cancel(self, call_id: str) -> None:
        if (task := self._running.get(call_id)) and not task.cancelling():
            task.cancel()

    async def _answer(self, id: str, method: str, params: Mapping[str, Any]) -> None:
        def reply(*replies: object) -> None:
            self._write({"id": id, "replies": replies})

        try:
            if method == "describe":
                reply({"result": await self._describe(params["model"])})
            elif method == "models":
                reply({"result": await self._models()})
            else:
                request = read_request(params, self._full_name(params["model"]))
                writer = ReplyWriter(self._notices, is_step=not params.get("purpose"))
                async with aclosing(ReadAhead(self._host.stream(request))) as call:
                    while not call.finish:
                        reply(*writer.write(await call.take()))
        except RouteError as error:
            reply(chunk_json(Finish.failed(error)))
        except Exception as error:
            # dsh would wait for ever on a call that got no finish.
            log.debug("cannot answer dsh", exc_info=True)
            reply(chunk_json(Finish.failed(RouteError(ErrorCode.UNKNOWN, describe(error)))))

    async def _models(self) -> list[dict[str, Any]]:
        """The route's models, then each alias whose models are all on running routes."""
        with self._host.using(route := self._route()):
            models = {model.id: model for model in await route.models()}
        for alias in self._host.aliases:
            with suppress(RouteError):
                models.setdefault(alias, replace(self._host.describe(alias), label=f"{alias} (alias)"))
        return [model_json(model, name, attachments=self._attachments) for name, model in models.items()]

    async def _describe(self, name: str) -> dict[str, Any]:
        """dsh asks at every step, so only the first time may wait: a window may be known only from a list."""
        if not self._listed and not self._host.describe(self._full_name(name)).window:
            with suppress(RouteError, TimeoutError):
                async with asyncio.timeout(_CATALOG_SECONDS):
                    for member in self._host.expand(self._full_name(name)):
                        with self._host.using(route := self._host.resolve(member)[0]):
                            await route.models()
            self._listed = True
        return model_json(self._host.describe(self._full_name(name)), name, attachments=self._attachments)

    def _full_name(self, name: str) -> str:
        """The host's name for a model of dsh's picker."""
        route = self._route()
        is_alias = name in self._host.aliases and all(model.id != name for model in route.known_models())
        return name if is_alias else f"{route.name}/{name}"

    def _route(self) -> Route:
        if route := self._host.routes_by_row().get(self._row):
            return route
        problem = f"the harness profile {self._host.profile.name} has no route in row {self._row}."
        fix = "Enable that row, or run `harness connect dsh` again with --remove or another --row."
        raise RouteError(ErrorCode.NOT_INSTALLED, "\n".join([problem, *(self._host.failures or [fix])]))
