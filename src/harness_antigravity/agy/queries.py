"""What agy answers by itself, with no model call and no browser."""

import asyncio
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from harness import ErrorCode, Quota, RouteError, write_atomically
from harness_antigravity.agy.diagnosis import closing, failure
from harness_antigravity.agy.settings import Settings
from harness_antigravity.agy.spawner import Spawner
from harness_antigravity.agy.workspace import SETTINGS_FILE, saved_settings

_SECONDS = 45
_OUTPUT_BYTES = 4 * 1024 * 1024


class SignIn(StrEnum):
    """The kinds of sign-in, worded for a report."""

    CONSUMER = "a personal Google account"
    API_KEY = "a Gemini API key"
    CLOUD = "Google Cloud credentials"


class Account(NamedTuple):
    """What `/config` tells of the sign-in."""

    kind: SignIn
    #: Use beyond the plan's quota is paid for with credits.
    paid_overage: bool


@dataclass(slots=True)
class _Run:
    task: asyncio.Task[tuple[str, str] | RouteError]
    abandoned: asyncio.Future[None]
    callers: int = 0


class Queries:
    """Short runs of agy. Each raises `RouteError` when agy fails, and equal ones that overlap are one run."""

    def __init__(self, settings: Settings, spawner: Spawner) -> None:
        self._settings = settings
        self._spawner = spawner
        self._running: dict[tuple[str, ...], _Run] = {}
        self._closed = False

    async def version(self) -> str:
        """The bare number that `agy --version` prints."""
        return (await self._run("--version", bare=True))[0].strip()

    async def help(self) -> str:
        """The text of `agy --help`."""
        return "".join(await self._run("--help", bare=True)).strip()

    async def agents(self) -> list[str]:
        """The names of the global agents that agy finds."""
        return (await self._run("agents"))[0].split()

    async def models(self) -> list[tuple[str, str]]:
        """Ids with their labels. This is also the one safe test of the sign-in."""
        home = self._key_home()
        try:
            return parse_models((await self._run("models", home=home))[0])
        except RouteError as error:
            if error.code == ErrorCode.AUTH and home:
                fix = f'Check `GEMINI_API_KEY`, or put "modelProvider": "gemini" in {SETTINGS_FILE} too.'
                raise RouteError(error.code, f"agy lists no models for the API key.\n{fix}") from None
            raise

    async def quota(self) -> list[Quota] | None:
        """What is left of the plan. None with an API key, which has no allowance to report."""
        # Signed out, a slash command opens a browser and waits for a minute.
        await self.models()
        try:
            return parse_quota(await self._command("usage"))
        except RouteError as error:
            if "not available with a Gemini API key" in error.message:
                return None
            raise

    async def account(self) -> Account:
        """The kind of sign-in. Call this only after `models` has shown that agy is signed in."""
        return parse_account(await self._command("config"), os.environ)

    def close(self) -> None:
        """End every run, and refuse further ones."""
        self._closed = True
        for run in self._running.values():
            run.abandoned.cancel()

    def _key_home(self) -> str:
        """A home whose saved settings choose the API key, where only the row does.

        `agy models` ignores `--settings`, and a key needs nothing else from the user's home.
        """
        saved, key = saved_settings(), {"modelProvider": "gemini"}
        if key.items() <= saved.items() or not key.items() <= self._settings["settings"].items():
            return ""
        with self._spawner.writing() as folder:
            home = folder / "key-home"
            write_atomically(home / SETTINGS_FILE[2:], json.dumps(saved | key).encode(), durable=False)
        return str(home)

    async def _command(self, name: str) -> str:
        # An agy old enough to take the command for a paid prompt refuses `--settings`.
        own = json.dumps({**self._settings["settings"], "agentMode": ""})
        return (await self._run(f"--settings={own}", "--output-format=json", f"--print=/{name}"))[0]

    async def _run(self, *arguments: str, bare: bool = False, home: str = "") -> tuple[str, str]:
        if self._closed:
            raise closing()
        if not (run := self._running.get(arguments)):
            abandoned: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            task = self._spawner.own(self._to_its_end(arguments, bare, home, abandoned))
            run = self._running[arguments] = _Run(task, abandoned)
        run.callers += 1
        try:
            result = await asyncio.shield(run.task)
        finally:
            run.callers -= 1
            if not run.callers:
                del self._running[arguments]
                run.abandoned.cancel()
        if isinstance(result, RouteError):
            raise RouteError(result.code, result.message, result.retry_after_ms)
        return result

    async def _to_its_end(
        self, arguments: Sequence[str], bare: bool, home: str, abandoned: asyncio.Future[None]
    ) -> tuple[str, str] | RouteError:
        """stdout and stderr. A failure is returned, because the caller may have gone."""
        output = bytearray()
        answered: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def receive(data: bytes) -> None:
            output.extend(data[: _OUTPUT_BYTES - len(output)])
            # agy can hang after a result, so a whole one is enough.
            if output.endswith(b"}\n") and b'"status":"SUCCESS"' in output and not answered.done():
                answered.set_result(None)

        process = self._spawner.process(receive)
        shared = [] if bare else [f"--log-file={process.log_file}", *self._settings["args"]]
        try:
            await self._spawner.start(process, [*shared, *arguments], home=home)
            process.close_input()
            endings = [answered, process.over, abandoned]
            if not (await asyncio.wait(endings, timeout=_SECONDS, return_when=asyncio.FIRST_COMPLETED))[0]:
                message = f"`agy {arguments[-1]}` did not answer within {_SECONDS} s."
                return RouteError(ErrorCode.TIMEOUT, f"{message}\nCheck the network and the `proxy` setting.")
            if abandoned.done():
                return closing()
            # Some of Go's flag parsers end with 2 after printing the help.
            if answered.done() or process.exit_code in ((0, 2) if arguments[-1] == "--help" else (0,)):
                return output.decode(errors="replace"), process.stderr
            return failure("", process.stderr, process.read_log(), process.exit_code)
        except RouteError as error:
            return error
        finally:
            await process.stop(interrupt=not answered.done())


def parse_models(output: str) -> list[tuple[str, str]]:
    """The ids and labels in the output of `agy models`."""
    rows = (line.partition("\t") for line in output.splitlines())
    return [(key.strip(), label.strip()) for key, _, label in rows if key.strip() and label.strip()]


def parse_quota(output: str) -> list[Quota]:
    """The allowances in the result of `/usage`."""
    try:
        return [
            # Google's JSON leaves out a number that is zero.
            Quota(group["name"], bucket["window"], float(bucket.get("remaining_fraction", 0)), _reset(bucket))
            for group in _result(output)["command"]["data"]["groups"]
            for bucket in group["buckets"]
        ]
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise _unreadable("/usage") from error


def parse_account(output: str, env: Mapping[str, str]) -> Account:
    """The sign-in that the result of `/config` shows."""
    try:
        result = _result(output)
        rows = (line.partition("\t") for line in result["response"].splitlines())
        config = {key: value.strip() for key, _, value in rows}
        config |= (result.get("command", {}).get("data") or {}).get("config", {})
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise _unreadable("/config") from error
    if config.get("modelProvider") == "gemini":
        kind = SignIn.API_KEY
    elif _is_set(config.get("gcp")) or env.get("AGY_ADC_AUTH") == "true":
        kind = SignIn.CLOUD
    else:
        kind = SignIn.CONSUMER
    return Account(kind, _is_set(config.get("useG1Credits")))


def _is_set(value: object) -> bool:
    return bool(value) and value not in ("false", "null", "{}", "<nil>")


def _result(output: str) -> Any:
    record = json.loads([line for line in output.split("\n") if line.startswith("{")][-1])
    return record.get("result", record)


def _reset(bucket: Mapping[str, Any]) -> datetime | None:
    """An allowance that is untouched resets in 1970."""
    time = datetime.fromisoformat(bucket["reset_time"]) if bucket.get("reset_time") else None
    return time if time and time.year > 1970 else None


def _unreadable(command: str) -> RouteError:
    message = f"agy's answer to {command} has a form that we do not know.\nType {command} in `agy` to see it."
    return RouteError(ErrorCode.UNKNOWN, message)
