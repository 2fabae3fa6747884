"""`harness chat`: a conversation in the terminal."""

import argparse
import asyncio
import logging
import os
import re
import shlex
import signal
import sys
from contextlib import suppress
from typing import TextIO

from harness import (
    ErrorCode,
    HarnessError,
    Invocation,
    Message,
    PluginContext,
    RouteError,
    Usage,
    format_table,
    nearest_effort,
    on_signal,
)
from harness.builtins.terminal import inputs, keyboard, model_choice
from harness.builtins.terminal.display import AnswerDisplay
from harness.builtins.terminal.saved import typed_history
from harness.builtins.terminal.session import TerminalSession, add_options, tell

#: Each command's argument, and its line of help.
_COMMANDS = {
    "/model": ("[NAME]", "list the models, or go on with another"),
    "/effort": ("[LEVEL]", "show or set how hard to reason; - is the model's default"),
    "/system": ("[TEXT]", "show or set the system prompt; - removes it"),
    "/file": ("[PATH]", "add a text file, image or PDF to the next message; - removes them"),
    "/retry": ("", "answer the last message again"),
    "/new": ("", "start a new conversation"),
    "/usage": ("", "show the tokens spent"),
    "/help": ("", "show this"),
    "/exit": ("", "leave, as Ctrl-D does"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Ctrl-C stops an answer. With piped stdin, each line is one message."
    add_options(parser)


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    if not args.verbose:
        logging.disable(logging.INFO)  # What a long-lived host says at this level is for a server's log.
    return invocation.run(lambda context: _Chat(context, args, invocation.stdout).run(), long_lived=True)


class _Chat:
    """The loop of a chat, and its commands."""

    def __init__(self, context: PluginContext, args: argparse.Namespace, stdout: TextIO) -> None:
        self._host = context.host
        self._stdout = stdout
        self._session = TerminalSession(context, args)
        self._named_model: str | None = args.model
        self._typed_history = typed_history(context) if self._session.saving else None
        #: The files for the next message, by name.
        self._files: dict[str, inputs.Part] = {}
        #: The history that was last sent, for `/retry`.
        self._sent = self._session.request.messages[:-1]
        self._last = self._total = Usage()

    async def run(self) -> int:
        # `ROUTE/MODEL` is the way to a model that is not listed.
        if self._named_model and self._named_model.partition("/")[0] not in self._host.routes:
            self._session.change(model=await model_choice.listed_name(self._host, self._named_model))
        try:
            self._prepare()
        except RouteError:  # A name such as `org/model` means something only once its catalog is known.
            await self._host.query_models()
            self._prepare()
        if self._session.conversation.id:
            tell(self._session.introduction())
        failed = False
        async for text in keyboard.messages(self._stdout, self._completions, self._typed_history):
            if text.strip() == "/exit":
                break
            # Its own task, so that Ctrl-C ends this one message and not the chat.
            task = asyncio.create_task(self._handle(text))
            try:
                with on_signal(signal.SIGINT, task.cancel):
                    await task
            except HarnessError as error:
                tell(f"error: {error}")
                failed = True
            except asyncio.CancelledError:
                if (chat := asyncio.current_task()) and chat.cancelling():
                    raise
                tell("(stopped)")
        return int(failed and not sys.stdin.isatty())

    async def _handle(self, text: str) -> None:
        self._session.pin_model()  # The config may have been reloaded since the last message.
        # "/etc/hosts is what?" is a message, and so is "//tmp is full", less its first slash.
        if found := re.fullmatch(r"(/[\w?-]*)(?:\s+(.*))?", text.strip(), re.DOTALL):
            await self._run_command(found[1], found[2] or "")
        elif text.strip():
            text = re.sub(r"^/(?=/[\w?-]+(\s|$))", "", text)
            message = inputs.user_message([*self._files.values(), text])
            self._files.clear()
            await self._answer((*self._session.request.messages, message))

    async def _run_command(self, command: str, argument: str) -> None:
        if command not in _COMMANDS:
            raise HarnessError(
                f"{command} is no command, and was not sent. /help lists the commands. "
                "To send it as a message, double the slash."
            )
        if argument and not _COMMANDS[command][0]:
            raise HarnessError(f"{command} takes no argument.")
        match command:
            case "/model":
                await self._choose_model(argument)
            case "/effort":
                self._choose_effort(argument.lower())
            case "/system":
                self._choose_system(argument)
            case "/file":
                self._add_file(argument)
            case "/retry" if self._sent:
                await self._answer(self._sent)
            case "/retry":
                raise HarnessError("there is no message to answer again.")
            case "/new":
                self._session.start_over()
                self._sent, self._files = (), {}
                self._prepare()
                tell("New conversation.")
            case "/usage":
                self._print_usage()
            case "/help":
                tell(format_table([(f"{name} {takes}", job) for name, (takes, job) in _COMMANDS.items()]))

    async def _answer(self, messages: tuple[Message, ...]) -> None:
        self._sent = messages
        with AnswerDisplay(self._stdout) as show:
            answer = await self._session.send(messages, show)
        self._last, self._total = answer.usage, self._total + answer.usage
        for remark in self._session.remarks(answer.finish):
            tell(remark)
        if error := answer.finish.error:
            full = error.code == ErrorCode.CONTEXT_WINDOW_EXCEEDED
            raise HarnessError(f"{error}\nType /new to start again.") if full else error
        if answer.finish.kind == "max-tokens":
            tell("(cut short at the model's limit of output tokens)")

    async def _choose_model(self, name: str) -> None:
        if name:
            name = await model_choice.listed_name(self._host, name)
            effort, levels = self._session.request.effort, self._host.describe(name).efforts
            self._session.choose_model(name, nearest_effort(effort, levels))
            self._prepare()
            if self._session.request.effort != effort:
                self._choose_effort("")
        else:
            self._print(await model_choice.listing(self._host))
        members = (member.rstrip("/") for member in self._host.expand(self._session.request.model))
        tell(f"Using {', then '.join(members)}.")

    def _choose_effort(self, level: str) -> None:
        if level not in ("", "-"):
            model_choice.check_effort(self._host.describe(self._session.request.model), level)
        if level:
            self._change(effort="" if level == "-" else level)
        effort = self._session.request.effort
        tell(f"The effort is {effort}." if effort else "The effort is the model's default.")

    def _choose_system(self, text: str) -> None:
        if text:
            self._change(system="" if text == "-" else text)
        system = self._session.request.system
        tell(f"The system prompt is: {system}" if system else "There is no system prompt.")

    def _add_file(self, path: str) -> None:
        if path == "-":
            self._files.clear()
        elif path:
            # A terminal quotes the name of a file that is dropped on it.
            with suppress(ValueError):
                if not os.path.exists(os.path.expanduser(path)):
                    (path,) = shlex.split(path)
            self._files[path] = inputs.file_input(path)
        tell(f"The next message includes {', '.join(self._files) or 'no file'}.")

    def _print_usage(self) -> None:
        for name, usage in (("last answer", self._last), ("this chat", self._total)):
            self._print(
                f"{name}: {usage.input_tokens:,} in, {usage.cache_read_tokens:,} cached, "
                f"{usage.output_tokens:,} out ({usage.reasoning_tokens:,} reasoning)"
            )

    def _print(self, text: str) -> None:
        print(text, file=self._stdout, flush=True)

    def _change(self, **settings: str) -> None:
        self._session.change(**settings)
        self._prepare()

    def _prepare(self) -> None:
        """Let the route start up while the user types."""
        self._host.prepare(self._session.request)

    def _completions(self) -> list[str]:
        return [*_COMMANDS, *(f"/model {name}" for name in model_choice.known_names(self._host))]
