"""One agy process in stream mode, which holds one conversation and takes one turn at a time."""

import asyncio
import json
import tempfile
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

from harness import ErrorCode, RouteError
from harness_antigravity.agy.agents import our_agent, provision
from harness_antigravity.agy.binary import find_agy
from harness_antigravity.agy.decoder import Decoded, Decoder, Ending, Init, TurnEnd
from harness_antigravity.agy.diagnosis import SIGN_IN_LOG_LINE, failure
from harness_antigravity.agy.launch import STREAM_FLAGS, Containment, Launch, is_within, launch_flags
from harness_antigravity.agy.settings import Settings
from harness_antigravity.agy.spawner import Spawner
from harness_antigravity.agy.structured import schema_for_agy
from harness_antigravity.agy.workspace import saved_rules

#: An MCP server of the user's can hang agy's start.
START_SECONDS = 60
_LOG_POLL_SECONDS = 0.5
#: Windows allows 32,767 characters for a whole command line, so longer settings go in a file.
_LONGEST_SETTINGS = 8000


def session_arguments(
    launch: Launch, settings: Settings, conversation: str, *, latest: bool, pages: str = ""
) -> list[str]:
    """The arguments of a session, but for its log file. It writes nothing."""
    ours = our_agent(launch, settings)
    if launch.attachments and launch.containment == Containment.TEXT_ONLY:
        # No rule says "only this folder", so each of the others that agy reads unasked is denied.
        # So are the hidden files of the home folder, where keys live, in case agy's own fence gives way.
        hidden = sorted(map(str, Path.home().glob(".*")))
        others = filter(None, (launch.workspace, *launch.add_dirs, tempfile.gettempdir(), *hidden))
        denied = (folder for folder in others if not is_within(launch.attachments, folder))
        launch = replace(launch, unreadable=(*launch.unreadable, *denied))
    agent = ours.name if ours else launch.agent
    flags = launch_flags(launch, agent, settings["settings"], saved_rules(), pages)
    resume = [f"--conversation={conversation}"] if conversation else ["--continue"] if latest else []
    return [*flags, *resume, *settings["args"], *STREAM_FLAGS]


class AgySession:
    """A process and its decoded events. The pool starts and stops it, and an `Exchange` talks to it."""

    def __init__(self, spawner: Spawner, settings: Settings, launch: Launch) -> None:
        self.process = spawner.process(self._receive)
        self.init: Init | None = None
        #: Why we ended it or could not start it. None where agy ended by itself.
        self.failure: RouteError | None = None
        self.settings = settings
        #: Whether this process has been told its workspace.
        self.briefed = False
        self._spawner = spawner
        self._launch = launch
        self._decoder = Decoder()
        self._events: deque[Decoded] = deque()
        self._news = asyncio.Event()
        self._in_turn = False
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def ended(self) -> bool:
        """Whether it is past taking another turn."""
        return self._ended.done() or self.process.over.done()

    @property
    def heard(self) -> bool:
        """Whether agy has shown any sign of the turn in progress."""
        return self._decoder.heard

    async def live(self, conversation: str, *, latest: bool) -> None:
        """Start agy, and return once it has exited or `end` is called. `stop` must follow."""
        watch = asyncio.create_task(self._watch_start())
        try:
            await self._start(conversation, latest)
            await asyncio.wait([self._ended, self.process.over], return_when=asyncio.FIRST_COMPLETED)
        except RouteError as error:
            self.failure = error
        finally:
            watch.cancel()
            self.end()

    async def stop(self) -> None:
        """End the process, and wait until it is gone."""
        await self.process.stop(interrupt=self._in_turn or not self.init)

    def end(self, failure: RouteError | None = None) -> None:
        """Take no more events, and have `live` return."""
        if not self._ended.done():
            self.failure = self.failure or failure
            self._ended.set_result(None)
            self._news.set()

    async def ready(self) -> TurnEnd | None:
        """Wait for `init`. A start that fails ends like a turn."""
        while not self.init:
            if self._events or self._ended.done():
                return self.take_end()
            await self._wait()
        return None

    def send(self, message: str) -> None:
        """Begin a turn."""
        line = json.dumps({"event": "user", "message": {"content": message}}, ensure_ascii=False)
        self._in_turn = True
        self._decoder.begin(message)
        # A lone surrogate becomes its JSON escape.
        self.process.send(line.encode("utf-8", "backslashreplace") + b"\n")

    async def next(self) -> Decoded | None:
        """The turn's next event, or None when agy is gone without ending the turn."""
        while not self._events:
            if self._ended.done():
                return None
            await self._wait()
        return self._events.popleft()

    def take_end(self) -> TurnEnd:
        """The turn's result if it has come, or else what the turn has given so far."""
        ends = [event for event in self._events if isinstance(event, TurnEnd)]
        self._events.clear()
        return ends[0] if ends else self._decoder.cut(Ending.CUT_OFF)

    async def _wait(self) -> None:
        self._news.clear()
        await self._news.wait()

    async def _start(self, conversation: str, latest: bool) -> None:
        launch, process = self._launch, self.process
        # Without an agy, no agent file is left in the user's home.
        find_agy(self.settings)
        if agent := our_agent(launch, self.settings):
            provision(agent, self.settings)
        pages = str(process.pages_folder) if launch.has_workspace else ""
        with self._spawner.writing():
            for folder in filter(None, (pages, launch.attachments)):
                Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
            if launch.schema:
                # A schema can be longer than one argument may be.
                process.schema_file.write_text(schema_for_agy(launch.schema), encoding="utf-8")
                launch = replace(launch, schema=str(process.schema_file))
            arguments = session_arguments(launch, self.settings, conversation, latest=latest, pages=pages)
            arguments = [f"--log-file={process.log_file}", *map(self._shortened, arguments)]
        await self._spawner.start(process, arguments, launch.workspace, runs_commands=launch.runs_commands)

    def _shortened(self, argument: str) -> str:
        flag, _, value = argument.partition("=")
        if flag != "--settings" or len(value) <= _LONGEST_SETTINGS:
            return argument
        self.process.settings_file.write_text(value, encoding="utf-8")
        return f"{flag}={self.process.settings_file}"

    def _receive(self, data: bytes) -> None:
        if self._ended.done():
            return
        for event in self._decoder.feed(data):
            if isinstance(event, Init):
                self.init = self.init or event
            elif self._in_turn or (not self.init and isinstance(event, TurnEnd)):
                self._events.append(event)
                if isinstance(event, TurnEnd):
                    self._in_turn = False
            else:
                # What agy says unasked must never pass for the next caller's answer.
                if isinstance(event, TurnEnd) and event.ending is Ending.FAILED:
                    self._events.append(event)
                self.end()
        self._news.set()

    async def _watch_start(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not self.init and not self.ended:
            if SIGN_IN_LOG_LINE in (log := self.process.read_log()):
                self.end(failure("Authentication required.", "", log, None))
            elif time.monotonic() > deadline:
                message = (
                    f"agy did not start within {START_SECONDS} s.\nRun `agy` in a terminal to see what it "
                    "waits for, such as one of your MCP servers."
                )
                self.end(RouteError(ErrorCode.TIMEOUT, message))
            await asyncio.sleep(_LOG_POLL_SECONDS)
