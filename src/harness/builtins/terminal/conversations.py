"""`harness conversations`: list, show and delete what `ask` and `chat` have saved."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from typing import TextIO

from harness import Attachment, HarnessError, Invocation, PluginContext, Reasoning, Text, format_table
from harness.builtins.terminal.display import without_controls
from harness.builtins.terminal.saved import SavedConversation, SavedConversations, Summary, typed_history
from harness.builtins.terminal.session import tell


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    listing = actions.add_parser("list", help="list them, newest first (the default)")
    for each in (parser, listing):
        each.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print a JSON list")
    show = actions.add_parser("show", help="print one as Markdown")
    show.add_argument("id", nargs="?", metavar="ID", help="default: the latest")
    which = actions.add_parser("delete", help="delete some or all").add_mutually_exclusive_group(
        required=True
    )
    which.add_argument("ids", nargs="*", default=[], metavar="ID")
    which.add_argument(
        "--all", action="store_true", help="every conversation of this profile, and chat's typed lines"
    )


def run(args: argparse.Namespace, invocation: Invocation) -> int:
    stdout = invocation.stdout

    async def work(context: PluginContext) -> int:
        saved = SavedConversations(context)
        if args.action == "show":
            text = "\n\n".join(_markdown(saved.load(args.id)))
            print(without_controls(text) if stdout.isatty() else text, file=stdout)
        elif args.action == "delete":
            tell(f"Deleted {saved.delete(None if args.all else args.ids)} conversation(s).")
            if args.all:
                typed_history(context).unlink(missing_ok=True)
        else:
            _list(saved, stdout, as_json="json" in args)
        saved.delete_expired()
        return 0

    return invocation.run(work)


def _list(saved: SavedConversations, stdout: TextIO, *, as_json: bool) -> None:
    summaries = []
    for conversation_id in saved.ids():
        try:
            summaries.append(saved.summary(conversation_id))
        except HarnessError as error:
            tell(f"warning: {error}")
    if as_json:
        entries = [asdict(it) | {"updated": _updated(it).isoformat(timespec="seconds")} for it in summaries]
        print(json.dumps(entries, ensure_ascii=False, indent=2), file=stdout)
    elif summaries:
        rows = [
            (it.id, f"{_updated(it):%Y-%m-%d %H:%M}", it.model, str(it.messages), it.title)
            for it in summaries
        ]
        print(format_table([("ID", "UPDATED", "MODEL", "MESSAGES", "TITLE"), *rows]), file=stdout)
    else:
        tell("No conversation is saved.")


def _updated(summary: Summary) -> datetime:
    return datetime.fromtimestamp(summary.updated).astimezone()


def _markdown(conversation: SavedConversation) -> Iterator[str]:
    """The paragraphs of a transcript."""
    yield f"# Conversation {conversation.id}"
    if conversation.request.system:
        yield from ("## System", conversation.request.system)
    for message in conversation.request.messages:
        yield f"## {message.role.title()}"
        for block in message.content:
            if isinstance(block, Text):
                yield block.text.strip("\n")
            elif isinstance(block, Reasoning) and block.text:
                yield "\n".join(f"> {line}".rstrip() for line in block.text.strip().splitlines())
            elif isinstance(block, Attachment):
                yield f"*Attached: {block.name or block.media_type}*"
