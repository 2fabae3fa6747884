"""Finds secrets in text by content, offline, and replaces them. Scanning takes a thread."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from harness import HarnessError, describe
from harness_antigravity.tools.material.assignments import Span, key_after, kubernetes_values, value_after
from harness_antigravity.tools.material.tables import secret_cells

PLACEHOLDER = b"[secret removed]"
_RULES = Path(__file__).with_name("secret_rules.yml")
_BATCH_BYTES = 1 << 20
#: A shorter value could be an ordinary word, so it is replaced only where it was found.
_DISTINCTIVE = re.compile(rb"(?=.*\d)(?=.*[A-Za-z])[!-~]{10,200}")
_MOST_DISTINCTIVE = 100
#: The scanner hides the findings that only help it to confirm another. Most are ids and host names.
_SECRET_HELPER = re.compile(r"secret-access|api-secret|passphrase|security-token|consumer-key")


class Secret(NamedTuple):
    """Where a secret lies in a text. `kind` names the rule that found it."""

    start: int
    end: int
    kind: str


class SecretScanner:
    """Kingfisher's offline scanner, with our rules beside its own.

    Building one compiles the rules, which takes seconds the first time and is then cached.
    Any failure raises `HarnessError`, so text that could not be scanned is never sent.
    """

    def __init__(self, cache_dir: Path) -> None:
        try:
            from kingfisher_sdk import Rules, Scanner

            cache = os.environ.get("KF_RULE_CACHE_DIR") or cache_dir / "secret-rules"
            self._scanner = Scanner(Rules([_RULES], cache_dir=cache))
        except Exception as error:
            raise _failed(error) from error

    def find(self, files: Sequence[tuple[str, bytes]]) -> dict[int, list[Secret]]:
        """The secrets, in order and apart, of each path and text that has any, by its place in `files`."""
        found = (
            (index, self._secrets(*files[index])) for index in self._suspects([text for _, text in files])
        )
        return {index: secrets for index, secrets in found if secrets}

    def files_with_secrets(self, paths: Iterable[str]) -> list[str]:
        """Those of some files that have a secret in their first megabyte."""
        found = []
        for path in paths:
            with suppress(OSError), open(path, "rb") as file:
                # Without its zero bytes, UTF-16 reads as ASCII.
                if self._secrets(Path(path).as_posix(), file.read(_BATCH_BYTES).replace(b"\0", b"")):
                    found.append(path)
        return found

    def _suspects(self, texts: Sequence[bytes]) -> Iterator[int]:
        """The texts with any finding. Small ones are scanned together, which is four times as quick."""
        offsets = [0, *accumulate(len(text) + 1 for text in texts)]
        first = 0
        while first < len(texts):
            stop = max(bisect_right(offsets, offsets[first] + _BATCH_BYTES) - 1, first + 1)
            suspects = {first} if stop == first + 1 else set()
            for _, span in () if suspects else self._findings(b"\n".join(texts[first:stop])):
                low, high = (bisect_right(offsets, offsets[first] + offset) for offset in span)
                suspects.update(range(low - 1, min(high, stop)))
            yield from sorted(suspects)
            first = stop

    def _secrets(self, path: str, text: bytes) -> list[Secret]:
        secrets: list[Secret] = []
        has_manifest = has_heading = False
        for rule, span in sorted(self._findings(text), key=itemgetter(1)):
            if rule == "harness.name":
                if not (secrets and secrets[-1].start <= span[1] < secrets[-1].end):
                    secrets += [Secret(*value, "assignment") for value in value_after(path, text, span)]
            elif rule == "harness.private-key":
                secrets += [Secret(*key, "private-key") for key in key_after(text, span)]
            elif rule == "harness.kubernetes-secret":
                has_manifest = True
            elif rule == "harness.heading":
                has_heading = True
            else:
                secrets.append(Secret(*span, re.sub(r"^\w+\.(secrets/)?|\.\d+$", "", rule)))
        if has_manifest:
            secrets += [Secret(*value, "kubernetes-secret") for value in kubernetes_values(text)]
        if has_heading:
            secrets += [Secret(*cell, "table-column") for cell in secret_cells(path, text)]
        return _merged([*secrets, *_repeats(text, secrets)])

    def _findings(self, text: bytes) -> list[tuple[str, Span]]:
        try:
            findings = self._scanner.scan(text)
        except Exception as error:
            raise _failed(error) from error
        wanted = (each for each in findings if each.visible or _SECRET_HELPER.search(each.rule_id))
        return [(each.rule_id, ((at := each.location)["start_offset"], at["end_offset"])) for each in wanted]


def without_secrets(text: bytes, secrets: Sequence[Secret]) -> bytes:
    """The text with a placeholder on each line of each secret, so that line numbers stay true."""
    pieces, done = [], 0
    for start, end, _ in secrets:
        pieces += [text[done:start], re.sub(rb"[^\r\n]+", PLACEHOLDER, text[start:end])]
        done = end
    return b"".join([*pieces, text[done:]])


def line_numbers(text: bytes, secrets: Sequence[Secret]) -> Iterator[int]:
    """The line on which each secret starts."""
    line, done = 1, 0
    for secret in secrets:
        line, done = line + text.count(b"\n", done, secret.start), secret.start
        yield line


def _repeats(text: bytes, secrets: Sequence[Secret]) -> Iterator[Secret]:
    """The same values elsewhere in the text, where no name may give them away."""
    kinds = {text[start:end]: kind for start, end, kind in secrets}
    for value in list(filter(_DISTINCTIVE.fullmatch, kinds))[:_MOST_DISTINCTIVE]:
        start = -1
        while (start := text.find(value, start + 1)) >= 0:
            yield Secret(start, start + len(value), kinds[value])


def _merged(secrets: Sequence[Secret]) -> list[Secret]:
    merged: list[Secret] = []
    for secret in sorted(secrets, key=lambda each: (each.start, each.kind == "assignment")):
        if merged and secret.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, secret.end))
        else:
            merged.append(secret)
    return merged


def _failed(error: Exception) -> HarnessError:
    return HarnessError(
        f"the scan for secrets failed, so nothing was sent: {describe(error)}\n"
        "Reinstall harness, which brings the package kingfisher-secret-scanner."
    )
