"""Where the chat's messages come from: a line editor on a terminal, else the lines of stdin."""

import sys
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from harness import HarnessError, read_lines
from harness.builtins.terminal.display import shares_terminal

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession

Completions = Callable[[], Iterable[str]]


def messages(stdout: TextIO, completions: Completions, history: Path | None) -> AsyncIterator[str]:
    """Each message of the user's. The line editor keeps what was typed in `history`, if one is given."""
    return _typed(stdout, completions, history) if sys.stdin.isatty() and stdout.isatty() else _piped()


async def _typed(stdout: TextIO, completions: Completions, history: Path | None) -> AsyncIterator[str]:
    from prompt_toolkit.application import create_app_session
    from prompt_toolkit.output import create_output
    from prompt_toolkit.patch_stdout import patch_stdout

    output = create_output(stdout)
    with create_app_session(output=output):
        editor = _line_editor(completions, history)
    print("Enter sends, Alt+Enter adds a line, /help lists the commands, Ctrl-D leaves.", file=sys.stderr)
    while True:
        try:
            with (
                create_app_session(output=output),
                patch_stdout() if shares_terminal(stdout) else nullcontext(),
            ):
                text = await editor.prompt_async(handle_sigint=False)
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        yield text
        print(file=stdout, flush=True)


def _line_editor(completions: Completions, history: Path | None) -> "PromptSession[str]":
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import NestedCompleter, PathCompleter, WordCompleter, merge_completers
    from prompt_toolkit.history import FileHistory, InMemoryHistory
    from prompt_toolkit.key_binding import KeyBindings
    from prompt_toolkit.shortcuts import CompleteStyle

    keys = KeyBindings()
    for chord in (("escape", "enter"), ("c-j",)):
        keys.add(*chord)(lambda event: event.current_buffer.insert_text("\n"))
    commands = WordCompleter(lambda: list(completions()), sentence=True)
    paths = NestedCompleter({"/file": PathCompleter(expanduser=True)})
    return PromptSession(
        "> ",
        history=FileHistory(history) if history and _made_private(history) else InMemoryHistory(),
        key_bindings=keys,
        completer=merge_completers([commands, paths], deduplicate=True),
        complete_while_typing=False,
        reserve_space_for_menu=0,
        complete_style=CompleteStyle.READLINE_LIKE,
    )


def _made_private(file: Path) -> bool:
    """Make an owner-only file if there is none. False in a read-only home."""
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        return True
    return False


async def _piped() -> AsyncIterator[str]:
    async for line in read_lines(0):
        try:
            text = line.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise HarnessError("stdin has a line that is not UTF-8. Save the input as UTF-8.") from None
        yield text.rstrip("\r\n")
