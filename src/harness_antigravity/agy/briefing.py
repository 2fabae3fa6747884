"""Telling an agent its folder and the files in it.

An agent of ours is not told its workspace by agy, and since 1.5.0 no agent can list or search without the
shell. A list that is too long for the prompt is written to pages that `read_file` returns whole.
Everything here waits on the disk, so call it from a thread.
"""

import json
import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from harness import ErrorCode, HarnessError, RouteError
from harness_antigravity.agy.launch import Launch, is_within
from harness_antigravity.agy.loading import size
from harness_antigravity.agy.workspace import DEPENDENCIES, IGNORE_RULES
from harness_antigravity.git import Git

_INLINE_BYTES = 12_000
_OVERVIEW_BYTES = 3_000
#: `read_file` returns at most 800 lines and 46,080 bytes.
_PAGE_LINES = 750
_PAGE_BYTES = 40_000
_LINE_BYTES = 1_000
_MOST_FILES = 200_000
#: Outside a repository the folder could be the whole disk.
_MOST_WALKED = 50_000


def briefing(launch: Launch, pages_folder: Path, resumed: bool) -> str:
    """The text that goes before the first prompt of a process. Raises `RouteError`.

    A resumed conversation has had a list before, so its new one is left in pages.
    """
    parts = [f"Your workspace is the folder {_shown(launch.workspace)}. Give file tools absolute paths."]
    for number, folder in enumerate(dict.fromkeys((launch.workspace, *launch.add_dirs)), 1):
        if number > 1:
            parts.append(f"The folder {_shown(folder)} belongs to it too.")
        names, complete = _files_in(folder, launch.unreadable)
        listed = "\n".join(map(_shown, names))
        if not names:
            parts += ["It holds no files."] if complete else []
        elif not resumed and size(listed) <= _INLINE_BYTES:
            parts.append(f"Its files, relative to it:\n{listed}")
        else:
            parts += [] if resumed else [f"Its top level:\n{_overview(names)}"]
            parts.append(_write_pages(names, pages_folder / f"files-{number}"))
        if not complete:
            parts.append("It has more files, in deeper folders, which are not listed.")
    return "\n".join(["<workspace>", *parts, "</workspace>"])


def _files_in(folder: str, unreadable: Sequence[str]) -> tuple[list[str], bool]:
    """The sorted relative paths of a folder's files, and whether those are all."""
    # A home is no project. To walk it is slow, and makes macOS ask for the user's consent.
    shallow = is_within(os.path.realpath(os.path.expanduser("~")), os.path.realpath(folder))
    names, most = [] if shallow else list(_known_to_git(Path(folder))), _MOST_FILES
    if not names:
        walk = _walked(folder, most_folders=1 if shallow else _MOST_WALKED)
        names, most = list(islice(walk, _MOST_WALKED + 1)), _MOST_WALKED
    complete = len(names) <= most and not shallow
    if len(names) > most:
        names = sorted(names, key=lambda name: name.count("/"))[:most]
    hidden = [Path(path).relative_to(folder).as_posix() for path in unreadable if is_within(path, folder)]
    files, folders = set(hidden), tuple(f"{name}/" for name in hidden if os.path.isdir(f"{folder}/{name}"))
    return sorted({name for name in names if name not in files and not name.startswith(folders)}), complete


def _known_to_git(folder: Path) -> Iterator[str]:
    """The files that git does not ignore, with those of submodules. Nothing outside a repository."""
    with suppress(HarnessError):
        for name in Git(folder).names("ls-files", "-z", "--cached", "--others", *IGNORE_RULES):
            path = f"{folder}/{name}"
            if os.path.isfile(path):
                yield name
            elif not os.path.islink(path) and os.path.exists(f"{path}/.git"):
                yield from (f"{name.rstrip('/')}/{inner}" for inner in _known_to_git(Path(path)))


def _walked(folder: str, most_folders: int) -> Iterator[str]:
    """The files of a plain folder, shallowest first. Hidden folders and links to folders are passed over."""
    waiting = deque([""])
    for _ in range(most_folders):
        if not waiting:
            return
        prefix = waiting.popleft()
        with suppress(OSError), os.scandir(os.path.join(folder, prefix)) as entries:
            for entry in entries:
                if not entry.is_dir():
                    yield prefix + entry.name
                elif not (entry.is_symlink() or entry.name.startswith(".") or entry.name in DEPENDENCIES):
                    waiting.append(f"{prefix}{entry.name}/")


def _overview(names: Sequence[str]) -> str:
    """The top folders with their sizes, then the top files, as far as they fit."""
    counts = Counter(name.partition("/")[0] for name in names if "/" in name)
    entries = [f"{_shown(f'{name}/')} ({count:,} files)" for name, count in counts.items()]
    entries += [_shown(name) for name in names if "/" not in name]
    first, *rest = _batches(entries, _OVERVIEW_BYTES)
    return "\n".join([*first, "..."] if rest else first)


def _write_pages(names: Sequence[str], stem: Path) -> str:
    """Write the list with one folder on each line, and return the index of its pages."""
    by_folder = defaultdict(list)
    for name in names:
        folder, _, file = name.rpartition("/")
        by_folder[f"{folder or '.'}/"].append(_shown(file))
    lines = (
        f"{_shown(folder)}\t{' '.join(files)}"
        for folder in sorted(by_folder)
        for files in _batches(by_folder[folder], _LINE_BYTES)
    )
    index = [
        f"Its {len(names):,} files are listed in the pages below, which you can read. Each line has a "
        "folder's relative path, a tab, and names of its files. The folders are in alphabetical order."
    ]
    for number, page in enumerate(_batches(lines, _PAGE_BYTES, _PAGE_LINES), 1):
        path = Path(f"{stem}-{number}.txt")
        try:
            path.write_text("\n".join(page) + "\n", encoding="utf-8")
        except OSError as error:
            message = f"cannot write the list of files to {path}: {error.strerror}.\nFree some space."
            raise RouteError(ErrorCode.UNKNOWN, message) from error
        first, last = (line.partition("\t")[0][:100] for line in (page[0], page[-1]))
        index.append(f"{_shown(str(path))} (from {first} to {last})")
    return "\n".join(index)


def _batches(items: Iterable[str], most_bytes: int, most_items: int = _MOST_FILES) -> Iterator[list[str]]:
    batch: list[str] = []
    used = 0
    for item in items:
        if batch and (used + size(item) > most_bytes or len(batch) == most_items):
            yield batch
            batch, used = [], 0
        batch.append(item)
        used += size(item) + 1
    yield batch


def _shown(name: str) -> str:
    """A name as it is, or as a JSON string where it could be mistaken for two names or for our own text."""
    if name.isprintable() and not any(character in name for character in ' "<'):
        return name
    return json.dumps(name, ensure_ascii=not name.isprintable()).replace("<", "\\u003c")
