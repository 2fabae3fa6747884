"""The command line: parse the arguments, then import the one command that was chosen.

A core command's module has `configure(parser)` and `run(args) -> int`; `args.selection` names the layers.
"""

from __future__ import annotations

import argparse
import errno
import gc
import io
import os
import sys
from importlib import import_module

from harness.core_commands import CORE_COMMANDS
from harness.errors import HarnessError

TYPE_CHECKING = False  # `typing` is slow to import, and `--version` needs none of it
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from harness.cli.plugin_commands import PluginCommandLine

_DUMP_FORMATS = ("yaml", "json")


class _Patch(argparse.Action):
    """Gathers `--patch` from every level in order; a subcommand's namespace would replace a list."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        self.const.append(values)


class _Formatter(argparse.HelpFormatter):
    """Wraps help at a fixed width. To ask the terminal, argparse would import `shutil` at every start."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=80)


class _Parser(argparse.ArgumentParser):
    """Takes the common options at every level. A command that is only `listed` gets no options."""

    def __init__(self, *, patches: list[str], listed: bool = False, **options: Any) -> None:
        options = {"add_help": not listed, "formatter_class": _Formatter, **options}
        super().__init__(allow_abbrev=False, **options)
        self._patches = patches
        if not listed:
            self._add_common_options()

    def _add_common_options(self) -> None:
        self.add_argument(
            "--profile",
            metavar="PROFILE",
            default=argparse.SUPPRESS,
            help="the profile (default: $HARNESS_PROFILE, else `default`)",
        )
        self.add_argument(
            "--patch",
            metavar="FILE",
            action=_Patch,
            const=self._patches,
            default=argparse.SUPPRESS,
            help="one more patch file, above all others; repeatable",
        )
        self.add_argument(
            "--verbose",
            action="store_true",
            default=argparse.SUPPRESS,
            help="log details and tracebacks to stderr",
        )

    def add_subparsers(self, **options: Any) -> Any:
        def child(**its_options: Any) -> _Parser:
            return _Parser(patches=self._patches, **its_options)

        options["parser_class"] = child
        return super().add_subparsers(**options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        passed_on = None
        if self.get_default("passed_on") is not None and "--" in args:
            # argparse would read these words as positionals, and drop any further `--` among them.
            args, passed_on = args[: args.index("--")], args[args.index("--") + 1 :]
        parsed, unknown = super().parse_known_args(args, namespace)
        if passed_on is not None:
            parsed.passed_on = passed_on
        return parsed, unknown


def _build_parser(patches: list[str], plugins: PluginCommandLine | None, chosen: str) -> _Parser:
    parser = _Parser(
        patches=patches,
        prog="harness",
        description="Compose a profile of plugins, and offer their LLM routes and tools.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    dump = parser.add_argument_group("showing the composed rows")
    which = dump.add_mutually_exclusive_group()
    which.add_argument("--dump-config", action="store_true", help="print the rows of all layers")
    which.add_argument("--dump-default-config", action="store_true", help="print the bundles' rows alone")
    dump.add_argument("--no-defaults", action="store_true", help="leave out the schemas' defaults")
    dump.add_argument("--format", dest="dump_format", choices=_DUMP_FORMATS, help="default: yaml")
    dump.add_argument("--show-secrets", action="store_true", help="do not mask keys and passwords")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    for name, job in ((plugins.help_lines() if plugins else {}) | CORE_COMMANDS).items():
        texts = {"help": job.replace("%", "%%"), "description": f"{job[:1].upper()}{job[1:]}."}
        command = commands.add_parser(name, listed=name != chosen, **texts)
        if name == chosen and name in CORE_COMMANDS:
            import_module(f"harness.cli.{name}").configure(command)
        elif name == chosen and plugins:
            plugins.configure(command)
    return parser


def _choice(words: Sequence[str]) -> tuple[PluginCommandLine | None, str]:
    """The plugins' commands, where these words need them, and the command that they choose."""
    patches: list[str] = []
    early = _Parser(patches=patches, prog="harness", add_help=False)
    options, rest = early.parse_known_args(words, argparse.Namespace(profile=None))
    chosen = next((word for word in rest if not word.startswith("-") and word not in _DUMP_FORMATS), "")
    wants_help = not rest or "-h" in rest or "--help" in rest
    if chosen in CORE_COMMANDS or not (chosen or wants_help):
        return None, chosen
    from harness.cli.plugin_commands import PluginCommandLine

    return PluginCommandLine(options.profile, patches, chosen), chosen


def _run(argv: Sequence[str] | None) -> int:
    patches: list[str] = []
    if "_ARGCOMPLETE" in os.environ:
        completion = import_module("harness.cli.completion")
        completion.complete(_build_parser(patches, *_choice(completion.typed_words())), patches)
    plugins, chosen = _choice(sys.argv[1:] if argv is None else argv)
    if plugins:
        plugins.check_chosen()
    parser = _build_parser(patches, plugins, chosen)
    args = parser.parse_args(argv, argparse.Namespace(profile=None, verbose=False))
    if args.version:
        print("harness", import_module("harness").__version__)
        return 0
    dumping = args.dump_config or args.dump_default_config
    if dumping and args.command:
        parser.error(f"a dump takes no command, but got `{args.command}`")
    if args.dump_default_config and patches:
        parser.error("--dump-default-config shows the bundles alone, so it takes no --patch")
    if not dumping and (args.no_defaults or args.dump_format or args.show_secrets):
        parser.error("--no-defaults, --format and --show-secrets before a command go with --dump-config")
    if not dumping and not args.command:
        parser.print_help(sys.stderr)
        return 2

    from harness.profiles.profile import Selection

    args.selection = Selection.of(args.profile, patches)
    args.restore_stdout = argv is not None
    if plugins:
        return plugins.run(args)
    status: int = import_module(f"harness.cli.{args.command or 'dump'}").run(args)
    sys.stdout.flush()
    if not args.restore_stdout:
        sys.stdout = sys.stderr  # for the threads and exit handlers of plugins that a check has mounted
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `harness` command and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        return _run(argv)
    except KeyboardInterrupt:
        return 130
    except HarnessError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # which only says that the reader has gone, as `head` does
            print(f"error: {_in_words(error)}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:
            # Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def program() -> int:
    """The console script: `main` in a process of its own, which ends with it."""
    # Imports make objects that live to the end. Searching them for cycles, on the way and again at the
    # exit, would take a seventh of a short command's time.
    gc.set_threshold(50_000)
    try:
        return main()
    finally:
        gc.freeze()


def _in_words(error: OSError) -> str:
    fixes = {
        errno.ENOSPC: "\nFree some space, and try again.",
        errno.EROFS: "\nMake it writable. HARNESS_HOME moves the files that harness keeps.",
        errno.EACCES: "\nCheck its permissions. HARNESS_HOME moves the files that harness keeps.",
    }
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}.{fixes.get(error.errno or 0, '')}"
