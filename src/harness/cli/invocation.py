"""What a plugin's command gets from the command line."""

import argparse
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TextIO

from harness.cli.running import run_with_host
from harness.errors import HarnessError
from harness.host.context import PluginContext
from harness.host.host import Host


class Invocation:
    """One run of a plugin's command: where its results go, and its way to the running profile."""

    def __init__(self, args: argparse.Namespace, plugin: str, stdout: TextIO) -> None:
        self._args = args
        self._plugin = plugin
        #: The program's real stdout, for results: `print(text, file=invocation.stdout)`. While a command
        #: runs, everything else that is printed goes to stderr, so that no plugin can spoil a result.
        self.stdout = stdout

    def run(
        self,
        work: Callable[[PluginContext], Awaitable[int]],
        *,
        long_lived: bool = False,
        overrides: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> int:
        """Mount the profile, and run `work` with the context of the command's row. Returns its exit status.

        Ctrl-C, SIGTERM and SIGHUP cancel `work`, and the host still closes. The options are `open_host`'s.
        """

        def with_context(host: Host) -> Awaitable[int]:
            row = next((row for row in host.profile.rows if row.name == self._plugin), None)
            if row is None:
                raise HarnessError(f"profile {host.profile.name} has no enabled row of {self._plugin}.")
            return work(host.context(row.id))

        return run_with_host(self._args, with_context, long_lived=long_lived, overrides=overrides)
