"""Running `uv pip` on a folder of packages."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from harness.errors import HarnessError
from harness.masking import mask_urls
from harness.profiles.install.children import child

_PROGRESS = re.compile(r"\s*(Updating|Building|Downloading|warning:) ")
_FAILURE = re.compile(r"^\s*(error:|\u00d7) ", re.M)
_FRAMES = re.compile(r"^( *)Traceback \(most recent call last\):\n(\1 .*\n)*", re.M)


@dataclass(frozen=True, slots=True)
class Uv:
    """Runs uv for one change, in that change's scratch folder."""

    #: An empty folder for the lists that uv reads.
    scratch: Path
    #: Takes each line of progress.
    say: Callable[[str], None]
    verbose: bool

    def listing(self, option: str, lines: Iterable[str]) -> list[str]:
        """An option that names a file of requirements. The name is relative: uv splits it at spaces."""
        if not (text := "\n".join(lines)):
            return []
        (self.scratch / f"{option}.txt").write_text(text, encoding="utf-8")
        return [f"--{option}", f"{option}.txt"]

    def install(self, target: Path, *arguments: str, mask: Callable[[str], str] = str) -> None:
        # Copies, since a link would let an edit of one generation reach uv's cache and all the others.
        options = ("--no-sources", "--link-mode=copy", "--compile-bytecode")
        self._run("install", target, *options, *arguments, mask=mask)

    def uninstall(self, target: Path, names: Iterable[str]) -> None:
        if names := list(names):
            self._run("uninstall", target, "--", *names, mask=str)

    def _run(self, verb: str, target: Path, *arguments: str, mask: Callable[[str], str]) -> None:
        # From the root, uv finds no project's settings. The user's own uv.toml and variables still apply.
        common = ("--project", target.anchor, "--color=never", "--python", sys.executable)
        places = ("--directory", str(self.scratch), "--target", str(target))
        argv = [os.fsdecode(find_uv_bin()), "pip", verb, *common, *places, *arguments]
        output = []
        with child(argv) as process:
            for line in process.stdout or ():
                output.append(mask_urls(mask(line)))
                if self.verbose or _PROGRESS.match(line):
                    self.say(f"  {output[-1].strip()}")
            status = process.wait()
        if status:
            text = "".join(output)
            failure = _FAILURE.search(text)
            said = _FRAMES.sub("", text[failure.end() if failure else 0 :]).strip()
            raise HarnessError(said or f"uv ended with status {status}")
