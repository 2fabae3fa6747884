"""Where the chat's messages come from: a line editor on a terminal, else the lines of stdin."""

import sys
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from pathlib import Path

from harness.profiles import folders
from harness.stdio import read_lines


def messages(completions: Callable[[], Iterable[str]]) -> AsyncIterator[str]:
    return _typed(completions) if sys.stdin.isatty() and sys.stdout.isatty() else _piped()


async def _typed(completions: Callable[[], Iterable[str]]) -> AsyncIterator[str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import WordCompleter
    from prompt_toolkit.history import FileHistory, InMemoryHistory
    from prompt_toolkit.key_binding import KeyBindings
    from prompt_toolkit.patch_stdout import patch_stdout
    from prompt_toolkit.shortcuts import CompleteStyle

    keys = KeyBindings()
    for chord in (("escape", "enter"), ("c-j",)):
        keys.add(*chord)(lambda event: event.current_buffer.insert_text("\n"))
    file = _history_file()
    session: PromptSession[str] = PromptSession(
        "> ",
        history=FileHistory(file) if file else InMemoryHistory(),
        key_bindings=keys,
        completer=WordCompleter(lambda: list(completions()), sentence=True),
        complete_while_typing=False,
        reserve_space_for_menu=0,
        complete_style=CompleteStyle.READLINE_LIKE,
    )
    print("Enter sends, Alt+Enter adds a line, /help lists the commands, Ctrl-D leaves.", file=sys.stderr)
    while True:
        try:
            with patch_stdout():
                text = await session.prompt_async(handle_sigint=False)
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        yield text
        print()


def _history_file() -> Path | None:
    """An owner-only file, or None in a read-only home."""
    file = folders.state_dir() / "chat-history"
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        return file
    return None


async def _piped() -> AsyncIterator[str]:
    async for line in read_lines(0):
        yield line.decode("utf-8-sig", "replace").rstrip("\r\n")
