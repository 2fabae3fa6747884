"""`--dump-config` and `--dump-default-config`."""

import argparse
import sys

from harness.profiles.load import DumpOptions, dump


def run(args: argparse.Namespace) -> int:
    options = DumpOptions(
        args.dump_default_config, not args.no_defaults, args.show_secrets, args.dump_format == "json"
    )
    text, warnings = dump(args.selection, options)
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    sys.stdout.write(text)
    return 0
