"""The Python half of `bundle/dsh/shim.mjs`.

The shim opens with `{version, row, config}`. Then each line is `{id, method, params}`, with the methods
`models`, `describe`, `stream` and `cancel`. Each line back is `{id, replies}`, where a reply is a chunk or
`{result}` and a failure is always a `finish` chunk; or `{route}`, at the start and after each reload.
"""

import asyncio
import json
import logging
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

from harness.builtins.dsh.wire import model_json, read_request
from harness.errors import describe
from harness.host.host import Host
from harness.llm.call import Call
from harness.llm.chunks import Finish
from harness.llm.errors import ErrorCode, RouteError
from harness.llm.route import Route
from harness.llm.wire import chunk_json
from harness.stdio import Wire, read_lines

log = logging.getLogger(__name__)


class Relay:
    def __init__(self, host: Host, row: str, wire: Wire) -> None:
        self._host = host
        self._row = row
        self._wire = wire
        self._running: dict[str, asyncio.Task[None]] = {}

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

    def _write(self, message: object) -> None:
        # ASCII, because Node also ends a line at U+2028.
        self._wire.write(f"{json.dumps(message)}\n".encode())

    def _announce(self) -> None:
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
            route = self._route()
            if method == "describe":
                reply({"result": model_json(route.describe(params["model"]), params["model"])})
            elif method == "models":
                with self._host.using(route):
                    reply({"result": [model_json(model, model.id) for model in await route.models()]})
            else:
                async with aclosing(Call(self._host.stream(read_request(params, route.name)))) as call:
                    while not call.finish:
                        reply(*map(chunk_json, await call.take()))
        except RouteError as error:
            reply(chunk_json(Finish.failed(error)))
        except Exception as error:
            # dsh would wait for ever on a call that got no finish.
            log.debug("cannot answer dsh", exc_info=True)
            reply(chunk_json(Finish.failed(RouteError(ErrorCode.UNKNOWN, describe(error)))))

    def _route(self) -> Route:
        if route := self._host.routes_by_row().get(self._row):
            return route
        problem = f"the harness profile {self._host.profile.name} has no route in row {self._row}."
        fix = "Enable that row, or run `harness connect dsh` again with --remove or another --row."
        raise RouteError(ErrorCode.NOT_INSTALLED, "\n".join([problem, *(self._host.failures or [fix])]))
