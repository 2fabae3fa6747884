"""Lists the commands of a profile's plugins, and runs the one that was chosen."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from types import ModuleType

from harness.errors import HarnessError, describe
from harness.profiles.commands import builtin_commands, plugin_commands
from harness.profiles.packages import activate
from harness.profiles.profile import Selection


class PluginCommandLine:
    """The plugins' part of the command line. Only the chosen command's module is imported."""

    def __init__(self, profile: str | None, patches: list[str], chosen: str) -> None:
        self._chosen = chosen
        #: Why only the built-in commands are known.
        self._broken: Exception | None = None
        try:
            self._by_name, self._packages = plugin_commands(Selection.of(profile, patches))
        except (HarnessError, OSError) as error:
            self._broken = error
            self._by_name, self._packages = builtin_commands()

    def help_lines(self) -> dict[str, str]:
        """Each usable command's line of help."""
        return {name: command.help for name, command in self._by_name.items() if not command.off}

    def check_chosen(self) -> None:
        """Raise where the chosen command is off, or may be one that a broken profile hides."""
        command = self._by_name.get(self._chosen)
        if command and command.off:
            raise HarnessError(f"`harness {self._chosen}` is off, because {command.off}")
        if self._chosen and not command and self._broken:
            raise self._broken

    def configure(self, parser: argparse.ArgumentParser) -> None:
        """Let the chosen command add its arguments."""
        with redirect_stdout(sys.stderr), self._blaming("--verbose" in sys.argv):
            if configure := getattr(self._module(), "configure", None):
                configure(parser)

    def run(self, args: argparse.Namespace) -> int:
        import inspect

        from harness.cli.invocation import Invocation
        from harness.cli.running import reserved_stdout

        with reserved_stdout(restore=args.restore_stdout) as stdout, self._blaming(args.verbose):
            invocation = Invocation(args, self._by_name[self._chosen].plugin, stdout)
            run = self._module().run
            if inspect.iscoroutinefunction(run):
                raise TypeError("its `run` must be a plain function. Hand async work to `invocation.run`")
            return int(run(args, invocation) or 0)

    def _module(self) -> ModuleType:
        if self._packages:
            activate(self._packages)
        return import_module(self._by_name[self._chosen].module)

    @contextmanager
    def _blaming(self, verbose: bool) -> Iterator[None]:
        """Turn a fault in a command into an error that names its plugin."""
        try:
            yield
        except (HarnessError, OSError):
            raise
        except Exception as error:
            if verbose:
                raise
            plugin = self._by_name[self._chosen].plugin
            raise HarnessError(
                f"the command {self._chosen} of {plugin} failed: {describe(error)}\n"
                "Add --verbose to see where."
            ) from None
