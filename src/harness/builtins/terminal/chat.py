"""`harness chat`: a conversation in the terminal."""

import argparse
import asyncio
import re
import signal
import sys
from contextlib import aclosing, redirect_stdout
from dataclasses import replace
from pathlib import Path

from harness import Invocation
from harness.builtins.terminal import inputs, keyboard
from harness.builtins.terminal.display import answer_display
from harness.builtins.terminal.models import print_catalogs
from harness.builtins.terminal.survey import survey
from harness.cli.running import on_signal, run_with_host
from harness.errors import HarnessError
from harness.host.host import Host
from harness.llm.chunks import Finish, TextDelta, Usage
from harness.llm.errors import ErrorCode
from harness.llm.request import Message, Request, Text

_COMMANDS = {
    "/model": "list the models; `/model NAME` goes on with another",
    "/new": "start a new conversation",
    "/usage": "show the tokens spent",
    "/help": "show this",
    "/exit": "leave, as Ctrl-D does",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Ctrl-C stops an answer. With piped stdin, each line is one message."
    inputs.add_model_options(parser)


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    with redirect_stdout(invocation.stdout):
        return _run(args)


def _run(args: argparse.Namespace) -> int:
    request = Request((), args.system, args.model, args.effort, workspace=Path.cwd())
    return run_with_host(args, lambda host: _Chat(host, request).run(), long_lived=True)


def _note(text: str) -> None:
    print(text, file=sys.stderr)


class _Chat:
    def __init__(self, host: Host, request: Request) -> None:
        self._host = host
        #: The settings, and the history so far.
        self._request = request
        self._last = self._total = Usage()

    async def run(self) -> int:
        self._prepare()
        failed = False
        async for text in keyboard.messages(self._completions):
            if text.strip() == "/exit":
                break
            # Its own task, so that Ctrl-C ends this one message and not the chat.
            task = asyncio.create_task(self._handle(text))
            try:
                with on_signal(signal.SIGINT, task.cancel):
                    await task
            except HarnessError as error:
                _note(f"error: {error}")
                failed = True
            except asyncio.CancelledError:
                if (chat := asyncio.current_task()) and chat.cancelling():
                    raise
                _note("(stopped)")
        return int(failed and not sys.stdin.isatty())

    async def _handle(self, text: str) -> None:
        command, _, argument = text.strip().partition(" ")
        if command == "/model":
            await self._choose_model(argument.strip())
        elif argument or not re.fullmatch(r"/[a-z]+|", command):  # "/etc/hosts is what?" is a message
            await self._answer(text)
        elif command == "/new":
            self._request = replace(self._request, messages=())
            self._prepare()
            _note("New conversation.")
        elif command == "/usage":
            for name, usage in (("last answer", self._last), ("this chat", self._total)):
                print(
                    f"{name}: {usage.input_tokens:,} in, {usage.cache_read_tokens:,} cached, "
                    f"{usage.output_tokens:,} out ({usage.reasoning_tokens:,} reasoning)"
                )
        elif command:
            _note("\n".join(f"{name:<7} {job}" for name, job in _COMMANDS.items()))

    async def _answer(self, text: str) -> None:
        request = replace(self._request, messages=(*self._request.messages, Message.user(text)))
        pieces: list[str] = []
        finish = None
        try:
            with answer_display() as show:
                async with aclosing(self._host.stream(request)) as stream:
                    async for chunk in stream:
                        if isinstance(chunk, TextDelta):
                            pieces.append(chunk.text)
                            show(chunk.text)
                        elif isinstance(chunk, Usage):
                            self._last, self._total = chunk, self._total + chunk
                        elif isinstance(chunk, Finish):
                            finish = chunk
        finally:
            # What the user has read stays in the history, even of an answer that was stopped.
            if pieces:
                answer = Message("assistant", (Text("".join(pieces)),))
                self._request = replace(request, messages=(*request.messages, answer))
        if finish and finish.error:
            full = finish.error.code == ErrorCode.CONTEXT_WINDOW_EXCEEDED
            raise HarnessError(f"{finish.error}\nType /new to start again.") if full else finish.error
        if finish and finish.kind == "max-tokens":
            _note("(cut short at the model's limit of output tokens)")

    async def _choose_model(self, name: str) -> None:
        if name:
            self._request = replace(self._request, model=name)
            self._prepare()
        else:
            print_catalogs((await survey(self._host, lambda route: route.models()))[0])
        route, model = self._host.resolve(self._request.model)
        _note(f"Using {route.name}/{model}." if model else f"Using the default model of {route.name}.")

    def _prepare(self) -> None:
        """Let the route start up while the user types."""
        route, model = self._host.resolve(self._request.model)
        route.prepare(replace(self._request, model=model))

    def _completions(self) -> list[str]:
        routes = self._host.routes.values()
        return [*_COMMANDS, *(f"/model {model.id}" for route in routes for model in route.known_models())]
