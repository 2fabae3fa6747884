"""Streaming Markdown on a terminal.

A finished block is printed once and scrolls away. Only the block still being written is redrawn, so the
work per delta does not grow with the answer.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from markdown_it import MarkdownIt
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.spinner import Spinner

from harness.builtins.terminal.display import shares_terminal, without_controls


class _LiveMarkdown:
    """One answer on the screen: the blocks that are printed, and the one that is still redrawn."""

    def __init__(self, stdout: TextIO) -> None:
        shared = shares_terminal(stdout)
        # rich measures only the standard descriptors, and `stdout` is none of them any more.
        width, height = (None, None) if shared else os.get_terminal_size(stdout.fileno())
        self._console = console = Console(file=stdout, width=width or None, height=height or None)
        # With HTML on, rich would drop whatever looks like a tag, such as the `<T>` of `List<T>`.
        self._parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
        # A line such as `[1]: URL` would vanish, and the text that cites it may have scrolled by.
        self._parser.disable("reference")
        self._spinner = Spinner("dots", style="dim")
        self._pending = ""
        self._parsed = 0
        self._printed = False
        self.live = Live(
            console=console,
            get_renderable=self._unfinished,
            refresh_per_second=15,
            transient=True,
            redirect_stdout=shared,
            redirect_stderr=shared,
        )

    def add(self, text: str) -> None:
        self._pending += without_controls(text)
        # Only whole lines say where a block starts. A long block is parsed again once it has grown a tenth.
        whole = self._pending.rfind("\n") + 1
        if whole > self._parsed * 1.1:
            tokens = self._parser.parse(self._pending[:whole])
            starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
            self._parsed = whole
            if len(starts) > 1:
                self._print(len(self._pending) - len(self._pending.split("\n", starts[-1])[-1]))

    def finish(self) -> None:
        if self._pending.strip():
            self._print(len(self._pending))

    def _unfinished(self) -> RenderableType:
        """The block being written, cut to its first line and as much of its end as fits."""
        if not self._pending.strip():
            return self._spinner
        first, *rest = self._pending.split("\n")
        return self._rendered("\n".join([first, *rest[-max(self._console.height - 6, 1) :]]))

    def _print(self, length: int) -> None:
        block = self._rendered(self._pending[:length])
        self._pending, self._parsed, self._printed = self._pending[length:], 0, True
        self.live.refresh()  # or its old height would scroll the screen once more
        self._console.print(block)

    def _rendered(self, text: str) -> RenderableType:
        markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
        markdown.parsed = self._parser.parse(text)
        for inline in (child for token in markdown.parsed for child in token.children or ()):
            if inline.type == "softbreak":  # a model means its line breaks
                inline.type = "hardbreak"
        # rich puts a blank line before a list, a quote or a table by itself.
        spaced = not markdown.parsed or markdown.parsed[0].tag in ("ul", "ol", "blockquote", "table")
        return Group("", markdown) if self._printed and not spaced else markdown


@contextmanager
def live_markdown(stdout: TextIO) -> Iterator[Callable[[str], None]]:
    """Give a function that adds text to a Markdown view on this terminal."""
    answer = _LiveMarkdown(stdout)
    with answer.live:
        try:
            yield answer.add
        finally:
            answer.finish()
