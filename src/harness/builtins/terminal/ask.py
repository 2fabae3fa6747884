"""`harness ask`: one answer, streamed."""

import argparse
import asyncio
import json
import sys
from collections.abc import Callable
from contextlib import ExitStack, aclosing, redirect_stdout
from pathlib import Path
from typing import Any

from harness import Invocation
from harness.builtins.terminal import inputs
from harness.builtins.terminal.display import answer_display
from harness.cli.running import run_with_host
from harness.errors import HarnessError
from harness.host.host import Host
from harness.llm.answer import Answer
from harness.llm.chunks import Chunk, Finish, TextDelta
from harness.llm.errors import ErrorCode, RouteError
from harness.llm.request import Message, Request
from harness.llm.wire import chunk_json, error_json, usage_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The model gets the files, then piped stdin, then PROMPT. Put -- before a PROMPT like -x."
    parser.add_argument("prompt", nargs="*", metavar="PROMPT")
    inputs.add_model_options(parser)
    parser.add_argument("--file", action="append", default=[], help="a text file to include; repeatable")
    parser.add_argument("--schema", metavar="FILE", help="answer with JSON that fits this JSON Schema")
    parser.add_argument(
        "--format",
        choices=("text", "json", "ndjson"),
        default="text",
        help="the text as it arrives (default), one object at the end, or one object per chunk",
    )


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    with redirect_stdout(invocation.stdout):
        return _run(args)


def _run(args: argparse.Namespace) -> int:
    schema = inputs.schema_file(args.schema) if args.schema else None
    parts = [*map(inputs.quoted_file, args.file), inputs.piped_text(), " ".join(args.prompt)]
    prompt = "\n\n".join(filter(None, parts))
    if not prompt.strip():
        print(
            'error: nothing to ask. Give a prompt, as in `harness ask "Why?"`, or pipe one in.',
            file=sys.stderr,
        )
        return 2
    request = Request(
        (Message.user(prompt),), args.system, args.model, args.effort, schema=schema, workspace=Path.cwd()
    )
    return run_with_host(args, lambda host: _ask(host, request, args.format))


async def _ask(host: Host, request: Request, form: str) -> int:
    chunks: list[Chunk] = []
    with ExitStack() as stack:
        show = (
            stack.enter_context(answer_display(markdown=request.schema is None)) if form == "text" else None
        )
        try:
            async with aclosing(host.stream(request)) as stream:
                async for chunk in stream:
                    _report(chunk, chunks, form, show)
        except asyncio.CancelledError:
            _report(Finish.failed(RouteError(ErrorCode.ABORTED, "interrupted")), chunks, form, show)
            raise
    finish = Answer.of(chunks).finish
    if finish.error:
        raise finish.error
    if finish.kind == "max-tokens":
        raise HarnessError("the answer is cut short: the model reached its limit of output tokens.")
    return 0


def _report(chunk: Chunk, chunks: list[Chunk], form: str, show: Callable[[str], None] | None) -> None:
    chunks.append(chunk)
    if show and isinstance(chunk, TextDelta):
        show(chunk.text)
    elif form == "ndjson":
        _print_json(chunk_json(chunk))
    elif form == "json" and isinstance(chunk, Finish):
        # From the deltas, so that an interrupted answer keeps its text.
        text = "".join(delta.text for delta in chunks if isinstance(delta, TextDelta))
        usage = usage_json(Answer.of(chunks).usage)
        error = {"error": error_json(chunk.error)} if chunk.error else {}
        _print_json({"text": text, "model": chunk.model, "usage": usage, "finish": chunk.kind, **error})


def _print_json(value: dict[str, Any]) -> None:
    print(json.dumps(value, ensure_ascii=False), flush=True)
