"""What a plugin gives to `harness doctor` and `harness config check`."""

import os
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from typing import Literal

from harness.masking import mask_urls


@dataclass(frozen=True, slots=True)
class Finding:
    """One line of a report: what was checked, how it stands, and the fix."""

    name: str
    status: Literal["ok", "warning", "error"]
    #: Users paste reports into bugs, so it holds no key, account name or prompt.
    detail: str
    fix: str = ""

    def shareable(self) -> "Finding":
        """Without passwords in URLs, and without the home folder, whose name is usually the user's own."""
        home = re.compile(rf"(?<![\w/]){re.escape(os.path.expanduser('~'))}(?![\w.-])")
        detail, fix = (home.sub("~", mask_urls(text)) for text in (self.detail, self.fix))
        return replace(self, detail=detail, fix=fix)


@dataclass(frozen=True, slots=True)
class Check:
    """A test of a row's health, which yields its findings."""

    run: Callable[[], AsyncIterator[Finding]]
    #: A live check spends quota, so only `doctor --live` runs it.
    live: bool = False
    #: An offline check starts no program and uses no network, so `config check` runs it too.
    offline: bool = False
