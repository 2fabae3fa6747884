"""What this machine keeps for a profile, and the one step that switches it to a new state."""

import io
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.config.text import encoding_of, line_end_of, split_lines
from harness.errors import HarnessError
from harness.files import write_atomically
from harness.profiles import folders
from harness.profiles.manifest import (
    Manifest,
    manifest_data,
    manifest_path,
    parse_manifest,
    plugin_command,
    store_folder,
)
from harness.profiles.packages import LEASE, is_held

#: How many times in a row `plugin rollback` works.
KEPT_STATES = 3


class ProfileStore:
    """A profile's packages and earlier states on this machine. Get one from `locked`."""

    def __init__(self, profile: str) -> None:
        self.profile = profile
        self._folder = store_folder(profile)
        #: The state that we last switched to. It shows when git or an editor has changed `profile.yml` since.
        self._applied = self._folder / "history" / "applied.json"
        self._read_from = self._manifest_bytes()

    def scratch(self) -> Path:
        """A new folder that the next `prune` deletes."""
        parent = self._folder / "scratch"
        parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=parent))

    def keep(self, staged: Path, folder: Path) -> None:
        """Give finished packages their folder. Nothing uses it until a manifest leads there."""
        folder.parent.mkdir(exist_ok=True)
        if folder.exists():
            if is_held(folder):
                # The content is the same, so its users go on, and their lease must go on too.
                (staged / LEASE).unlink()
                os.link(folder / LEASE, staged / LEASE)
            folder.rename(self.scratch() / folder.name)
        staged.rename(folder)

    def switch(self, old: Manifest, new: Manifest) -> None:
        """Make `new` the profile's state, and `old` the one to roll back to."""
        if self._manifest_bytes() != self._read_from:
            raise HarnessError(f"{manifest_path(self.profile)} was edited meanwhile. Run the command again.")
        text = _edited(self._read_from, manifest_data(new))
        self.adopt(old)
        self._push(_record(old))
        write_atomically(manifest_path(self.profile), text)
        write_atomically(self._applied, _record(new))
        self._trim()

    def adopt(self, current: Manifest) -> None:
        """If something else has changed `profile.yml`, make the state before that the one to roll back to."""
        applied = self._applied.read_bytes() if self._applied.exists() else None
        if applied != _record(current):
            if applied:
                self._push(applied)
            write_atomically(self._applied, _record(current))
            self._trim()

    def previous(self, current: Manifest) -> tuple[Path, Manifest] | None:
        """The state before the current one, with its file."""
        if self._applied.exists():
            self.adopt(current)
        for state in reversed(self._states()):
            try:
                earlier = parse_manifest(self.profile, state)
            except HarnessError as error:
                raise HarnessError(f"{error}\nDelete that file to go back to the state before it.") from None
            if earlier != current:
                return state, earlier
            # A kill in the middle of a switch leaves the current state in the history, and that is skipped.
            # But a history from before `applied.json` cannot tell a kill from a `git checkout`.
            if not self._applied.exists():
                raise HarnessError(
                    f"{manifest_path(self.profile)} was changed by something else, so the state before it "
                    "is not known.\nPut back the file that you want, and run "
                    f"`{plugin_command(self.profile, 'restore')}`."
                )
        return None

    def switch_back(self, state: Path, earlier: Manifest) -> None:
        write_atomically(manifest_path(self.profile), _edited(self._manifest_bytes(), manifest_data(earlier)))
        write_atomically(self._applied, _record(earlier))
        for later in self._states():
            if int(later.stem) >= int(state.stem):
                later.unlink()

    def create(self, manifest: Manifest) -> None:
        write_atomically(manifest_path(self.profile), _edited(None, manifest_data(manifest)))

    def forget(self) -> None:
        shutil.rmtree(self._folder / "history", ignore_errors=True)

    def prune(self) -> None:
        """Delete the generations that no state names and no live process uses, and all scratch."""
        # With an unreadable state there is no telling what it needs, so every generation stays.
        with suppress(HarnessError, OSError):
            files = [
                file
                for file in (manifest_path(self.profile), self._applied, *self._states())
                if os.path.lexists(file)
            ]
            named = (parse_manifest(self.profile, file).folder for file in files)
            # Another Python's copy of a state differs only in its prefix.
            wanted = tuple(folder.name.rpartition("-")[2] for folder in named if folder)
            for folder in self._folder.glob("packages/*"):
                if not folder.name.endswith(wanted) and not is_held(folder):
                    with suppress(OSError):
                        folder.rename(self.scratch() / folder.name)
        shutil.rmtree(self._folder / "scratch", ignore_errors=True)
        for folder in (self._folder / "packages", self._folder):
            with suppress(OSError):
                folder.rmdir()

    def _push(self, record: bytes) -> None:
        states = self._states()
        if not states or states[-1].read_bytes() != record:
            number = int(states[-1].stem) + 1 if states else 1
            write_atomically(self._folder / "history" / f"{number}.json", record)

    def _trim(self) -> None:
        for state in self._states()[:-KEPT_STATES]:
            state.unlink()

    def _states(self) -> list[Path]:
        files = (file for file in self._folder.glob("history/*.json") if file.stem.isdecimal())
        return sorted(files, key=lambda file: int(file.stem))

    def _manifest_bytes(self) -> bytes | None:
        try:
            return manifest_path(self.profile).read_bytes()
        except FileNotFoundError:
            return None


@contextmanager
def locked(profile: str, say: Callable[[str], None]) -> Iterator[ProfileStore]:
    """One change of a profile at a time. The system frees the lock of a process that dies."""
    from filelock import FileLock, Timeout

    name = store_folder(profile).name
    file = folders.state_dir() / "locks" / f"profile-{name}.lock"
    file.parent.mkdir(parents=True, exist_ok=True)
    folders.data_dir(for_writing=True)
    lock = FileLock(file)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another change of profile {profile}.")
        lock.acquire()
    try:
        store = ProfileStore(profile)
        try:
            yield store
        finally:
            store.prune()
    finally:
        lock.release()


def _record(manifest: Manifest) -> bytes:
    return json.dumps(manifest_data(manifest)).encode()


def _edited(written: bytes | None, data: dict[str, Any]) -> bytes:
    """`data` as YAML, with the comments and line ends of what was written before."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    yaml = YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 1 << 16
    yaml.preserve_quotes = True
    mark, encoding = encoding_of(written or b"")
    text = (written or b"")[len(mark) :].decode(encoding)
    try:
        # Only the pure parser keeps comments, and it takes no tab. No name or URL here holds one.
        document = yaml.load("\n".join(split_lines(text)).replace("\t", " "))
    except YAMLError as error:
        raise HarnessError(f"cannot edit profile.yml as it is written: {error}") from None
    output = io.StringIO(newline=line_end_of(text))
    yaml.dump(_merged(document, data), output)
    return mark + output.getvalue().encode(encoding)


def _merged(written: Any, value: Any) -> Any:
    """Change `written` into `value` in place, since comments hang on its containers."""
    if isinstance(written, dict) and isinstance(value, dict):
        for key in written.keys() - value.keys():
            del written[key]
        for key, item in value.items():
            written[key] = _merged(written.get(key), item)
    elif isinstance(written, list) and isinstance(value, list):
        for index in reversed(range(len(written))):
            if written[index] not in value:
                del written[index]
        for index, item in enumerate(value):
            if item not in written:
                written.insert(index, item)
    return written if written == value else value
