"""Saved conversations: one owner-only file each, in a folder for each profile.

A file holds one JSON object a line: a header, then the messages. So a listing reads only first lines.
"""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from harness import (
    Attachment,
    HarnessError,
    Message,
    PluginContext,
    Reasoning,
    Request,
    Text,
    ToolCall,
    write_atomically,
)

FORMAT = 1
_DAY = 86400
_LOCK_SECONDS = 5
_BLOCKS = {"text": Text, "reasoning": Reasoning, "tool-call": ToolCall, "attachment": Attachment}
_BLOCK_NAMES = {kind: name for name, kind in _BLOCKS.items()}


@dataclass(slots=True)
class SavedConversation:
    """A conversation's settings and history, and where it is saved."""

    request: Request
    #: Each `ROUTE/MODEL` that the request's model stood for at the last answer. Empty for a new choice.
    members: tuple[str, ...] = ()
    #: Empty until it is saved.
    id: str = ""
    #: Tells whether another process has written its file since this one read or wrote it.
    version: tuple[int, ...] = ()

    @property
    def title(self) -> str:
        """The start of the first message's last paragraph: files and piped text come before the question."""
        paragraph = self.request.messages[0].text.rstrip().rpartition("\n\n")[2]
        return " ".join(paragraph[:60].split()) or "(an attachment)"


@dataclass(frozen=True, slots=True)
class Summary:
    """One line of a listing."""

    id: str
    updated: float
    model: str
    messages: int
    title: str


class SavedConversations:
    """The saved conversations of one profile."""

    def __init__(self, context: PluginContext) -> None:
        self._folder = context.plugin_dir / "conversations" / context.host.profile.name
        #: Exists from when a new conversation gets no answer until the next one is saved.
        self._unanswered = self._folder / ".unanswered"
        self._retention: int = context.config["retentionDays"] * _DAY

    def ids(self) -> list[str]:
        """Newest first."""
        files = sorted(self._files(), reverse=True)
        return [file.stem for updated, file in files if not self._expired(updated)]

    def summary(self, conversation_id: str) -> Summary:
        with self._reading(conversation_id) as (header, _, status):
            model = header["model"] or "".join(header["members"][:1]).rstrip("/")
            return Summary(conversation_id, status.st_mtime, model, header["messages"], header["title"])

    def load(self, conversation_id: str | None) -> SavedConversation:
        """The conversation with this id, or for None the latest."""
        if conversation_id is None and not (conversation_id := next(iter(self.ids()), "")):
            raise HarnessError("no conversation is saved yet. Start one with `harness ask` or `chat`.")
        with self._reading(conversation_id) as (header, lines, status):
            messages = tuple(_message(json.loads(line)) for line in lines)
            if len(messages) != header["messages"]:
                raise ValueError("messages are missing")
            settings = {key: header[key] for key in ("system", "model", "effort", "temperature")}
            members = tuple(header["members"])
            return SavedConversation(
                Request(messages, **settings), members, conversation_id, _version(status)
            )

    def load_last(self) -> SavedConversation:
        """The conversation that `-c` means. An older one never stands in for one that got no answer."""
        conversation = self.load(None)
        if self._unanswered.exists():
            raise HarnessError(
                "the last conversation got no answer, so there is nothing to go on from. Ask again without "
                f"-c, or go on from the one before it with `--conversation {conversation.id}`."
            )
        return conversation

    def mark_unanswered(self) -> None:
        """Record that a new conversation got no answer. Nothing of it is kept."""
        with suppress(OSError):
            self._unanswered.touch(mode=0o600)

    def save(self, conversation: SavedConversation) -> None:
        """Write it, under a new id if another process has gone on from it meanwhile. Raises `OSError`."""
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        request = conversation.request
        header = {
            "format": FORMAT,
            "title": conversation.title,
            "messages": len(request.messages),
            "members": conversation.members,
            **{key: getattr(request, key) for key in ("model", "effort", "temperature", "system")},
        }
        lines = (json.dumps(each, ensure_ascii=False) for each in (header, *map(_fields, request.messages)))
        data = "".join(f"{line}\n" for line in lines).encode("utf-8", "surrogatepass")
        name = conversation.id
        with self._locked() if name else nullcontext():
            while not name or self._version_on_disk(name) not in ((), conversation.version):
                name = os.urandom(4).hex()
            write_atomically(self._file(name), data)
            conversation.id, conversation.version = name, self._version_on_disk(name)
        self._unanswered.unlink(missing_ok=True)

    def delete(self, conversation_ids: list[str] | None) -> int:
        """Delete these, or for None all, and give their number. If one is unknown, none is deleted."""
        if conversation_ids is None:
            files = {file for _, file in self._files()}
        else:
            files = set(map(self._existing_file, conversation_ids))
        for file in files:
            file.unlink(missing_ok=True)
        return len(files)

    def delete_expired(self) -> None:
        """Delete what is past the retention. It looks once a day, since scripts can leave many files."""
        marker = self._folder / ".swept"
        with suppress(OSError):
            if marker.exists() and abs(time.time() - marker.stat().st_mtime) < _DAY:
                return
            marker.touch(mode=0o600)
            for updated, file in self._files():
                if self._expired(updated):
                    file.unlink(missing_ok=True)

    def _expired(self, updated: float) -> bool:
        return time.time() - updated > self._retention > 0

    def _files(self) -> Iterator[tuple[float, Path]]:
        for file in self._folder.glob("*.jsonl"):
            with suppress(FileNotFoundError):
                yield file.stat().st_mtime, file

    def _file(self, conversation_id: str) -> Path:
        return self._folder / f"{conversation_id}.jsonl"

    def _existing_file(self, conversation_id: str) -> Path:
        if re.fullmatch(r"[\w-]{1,64}", conversation_id) and self._file(conversation_id).exists():
            return self._file(conversation_id)
        raise HarnessError(
            f"profile {self._folder.name} has no conversation {conversation_id!r}. "
            "`harness conversations` lists them."
        )

    def _version_on_disk(self, conversation_id: str) -> tuple[int, ...]:
        with suppress(FileNotFoundError):
            return _version(self._file(conversation_id).stat())
        return ()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep other processes from replacing a file between the check of its version and the write."""
        from filelock import FileLock

        with FileLock(self._folder / ".lock", timeout=_LOCK_SECONDS, mode=0o600):
            yield

    @contextmanager
    def _reading(self, conversation_id: str) -> Iterator[tuple[Any, Iterator[bytes], os.stat_result]]:
        """A file's header, further lines and status. What cannot be understood raises `HarnessError`."""
        path = self._existing_file(conversation_id)
        try:
            with path.open("rb") as file:
                header = json.loads(file.readline())
                if header["format"] > FORMAT:
                    raise HarnessError(f"{path} was saved by a newer release. Update harness.")
                yield header, file, os.fstat(file.fileno())
        except (ValueError, LookupError, TypeError):
            fix = f"Delete it with `harness conversations delete {conversation_id}`."
            raise HarnessError(f"{path} is damaged. {fix}") from None


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mtime_ns, status.st_size


def _fields(message: Message) -> dict[str, Any]:
    content = [{"type": _BLOCK_NAMES[type(block)], **asdict(block)} for block in message.content]
    return {"role": message.role, "content": content}


def _message(fields: dict[str, Any]) -> Message:
    return Message(fields["role"], tuple(_BLOCKS[block.pop("type")](**block) for block in fields["content"]))


def typed_history(context: PluginContext) -> Path:
    """The file of the lines that were typed into `chat`, in any profile."""
    return context.state_dir / "chat-history"
