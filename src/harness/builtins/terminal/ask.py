"""`harness ask`: one answer, streamed."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from harness import (
    Attachment,
    Chunk,
    Finish,
    HarnessError,
    Invocation,
    PluginContext,
    chunk_json,
    error_json,
    usage_json,
)
from harness.builtins.terminal import inputs
from harness.builtins.terminal.display import AnswerDisplay
from harness.builtins.terminal.session import TerminalSession, add_options, tell


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The model gets the files, then piped stdin, then PROMPT. Put -- before a PROMPT like -x."
    parser.add_argument("prompt", nargs="*", metavar="PROMPT")
    add_options(parser)
    parser.add_argument(
        "-f", "--file", action="append", default=[], help="a text file, image or PDF to include; repeatable"
    )
    parser.add_argument("--schema", metavar="FILE", help="answer with JSON that fits this JSON Schema")
    parser.add_argument(
        "--format",
        choices=("text", "json", "ndjson"),
        default="text",
        help="the text as it arrives (default), one object at the end, or one object per chunk",
    )


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    schema = inputs.schema_file(args.schema) if args.schema else None
    parts = [*map(inputs.file_input, args.file), inputs.piped_input(), " ".join(args.prompt)]
    message = inputs.user_message(parts)
    if not message.text.strip() and not any(isinstance(part, Attachment) for part in parts):
        tell('error: nothing to ask. Give a prompt, as in `harness ask "Why?"`, or pipe one in.')
        return 2

    async def ask(context: PluginContext) -> int:
        session = TerminalSession(context, args)
        if args.resume and sys.stderr.isatty():
            tell(session.introduction())
        one_off = not session.saving and not session.request.messages
        session.change(schema=schema, one_off=one_off, streamed=_is_watched(args.format, invocation.stdout))
        output = (
            AnswerDisplay(invocation.stdout, markdown=schema is None)
            if args.format == "text"
            else _json_output(session, invocation.stdout, each_chunk=args.format == "ndjson")
        )
        with output as show:
            finish = (await session.send((*session.request.messages, message), show)).finish
        for remark in session.remarks(finish):
            tell(remark)
        if finish.error:
            raise finish.error
        if finish.kind == "max-tokens":
            raise HarnessError("the answer is cut short: the model reached its limit of output tokens.")
        return 0

    return invocation.run(ask)


def _is_watched(form: str, stdout: TextIO) -> bool:
    """Whether anyone reads the text as it arrives. A file waits, so that it gets no false start."""
    return form == "ndjson" or (form == "text" and (stdout.isatty() or not stdout.seekable()))


@contextmanager
def _json_output(
    session: TerminalSession, stdout: TextIO, *, each_chunk: bool
) -> Iterator[Callable[[Chunk], None]]:
    """Print the chunks or the whole answer. The last line waits for the saved conversation's id."""

    def write(value: dict[str, Any]) -> None:
        print(json.dumps(value, ensure_ascii=False), file=stdout, flush=True)

    def show(chunk: Chunk) -> None:
        if each_chunk and not isinstance(chunk, Finish):
            write(chunk_json(chunk))

    try:
        yield show
    finally:
        if answer := session.answer:
            finish = answer.finish
            whole = {
                "text": answer.text,
                "reasoning": answer.reasoning,
                "usage": usage_json(answer.usage),
                "finish": finish.kind,
                **({"error": error_json(finish.error)} if finish.error else {}),
            }
            saved_as = session.conversation.id or None
            source = {"route": finish.route, "model": finish.model, "conversation": saved_as}
            write((chunk_json(finish) if each_chunk else whole) | source)
