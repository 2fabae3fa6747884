"""What a plugin gives to the command line."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Command:
    """A subcommand of `harness`.

    Write all three as plain strings, in the module of the entry point: `--help` and completion read them
    from its source, so that they import no plugin.
    """

    name: str
    #: One line for `harness --help`.
    help: str
    #: Imported when the command is chosen. It has `run(args, invocation) -> int`, which gets the parsed
    #: arguments and an `Invocation`, and may have `configure(parser)`, which gets an `ArgumentParser`.
    #: After `parser.set_defaults(passed_on=[])`, `args.passed_on` holds all words behind `--`, unparsed.
    module: str
