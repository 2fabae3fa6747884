"""Showing an answer as it arrives: Markdown on a terminal, the exact text anywhere else."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

Show = Callable[[str], None]


def answer_display(*, markdown: bool = True) -> AbstractContextManager[Show]:
    if markdown and sys.stdout.isatty():
        from harness.builtins.terminal.markdown import live_markdown

        return live_markdown()
    return _plain()


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


@contextmanager
def _plain() -> Iterator[Show]:
    last = "\n"

    def show(text: str) -> None:
        nonlocal last
        last = text or last
        print(text, end="", flush=True)

    try:
        yield show
    finally:
        if not last.endswith("\n"):
            print(flush=True)
