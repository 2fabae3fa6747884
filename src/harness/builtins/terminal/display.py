"""Showing an answer as it arrives: Markdown on a terminal, the exact text anywhere else."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from harness import Chunk, ReasoningDelta, TextDelta

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def without_controls(text: str) -> str:
    """The text without the characters by which a model could drive the terminal."""
    return _CONTROLS.sub("", text)


def shares_terminal(stdout: TextIO) -> bool:
    """Whether stderr goes to the same terminal, so that what it prints must make way for a redrawn line."""
    return stdout.isatty() and sys.stderr.isatty() and os.path.sameopenfile(stdout.fileno(), 2)


class AnswerDisplay:
    """Shows one answer: its text on `stdout`, and its reasoning on stderr if that is a terminal."""

    def __init__(self, stdout: TextIO, *, markdown: bool = True) -> None:
        self._stdout = stdout
        self._markdown = markdown and stdout.isatty()
        self._shows_reasoning = sys.stderr.isatty()
        self._text_view = ExitStack()
        #: The last piece of reasoning, until text follows it.
        self._thought = ""

    def __enter__(self) -> Callable[[Chunk], None]:
        self._open_text_view()
        return self._show

    def __exit__(self, *_: object) -> None:
        self._end_reasoning()
        self._text_view.close()

    def _show(self, chunk: Chunk) -> None:
        if isinstance(chunk, TextDelta):
            if self._end_reasoning() and self._markdown:
                self._open_text_view()
            self._write(chunk.text)
        elif isinstance(chunk, ReasoningDelta) and self._shows_reasoning and chunk.text:
            if self._markdown:
                self._text_view.close()  # It would draw over the reasoning.
            self._thought = chunk.text
            plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
            text = without_controls(chunk.text)
            print(text if plain else f"\x1b[2m{text}\x1b[0m", end="", file=sys.stderr, flush=True)

    def _end_reasoning(self) -> bool:
        thought, self._thought = self._thought, ""
        if thought:
            print("" if thought.endswith("\n") else "\n", file=sys.stderr, flush=True)
        return bool(thought)

    def _open_text_view(self) -> None:
        if self._markdown:
            from harness.builtins.terminal.markdown import live_markdown

            self._write = self._text_view.enter_context(live_markdown(self._stdout))
        else:
            self._write = self._text_view.enter_context(_plain(self._stdout))


@contextmanager
def _plain(stdout: TextIO) -> Iterator[Callable[[str], None]]:
    last = "\n"

    def write(text: str) -> None:
        nonlocal last
        last = text or last
        print(text, end="", file=stdout, flush=True)

    try:
        yield write
    finally:
        if not last.endswith("\n"):
            print(file=stdout, flush=True)
