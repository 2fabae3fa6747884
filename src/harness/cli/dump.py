"""`--dump-config` and `--dump-default-config`."""

import argparse
import gc
import sys

from harness.profiles.load import DumpOptions, dump


def run(args: argparse.Namespace) -> int:
    options = DumpOptions(
        args.dump_default_config, not args.no_defaults, args.show_secrets, args.dump_format == "json"
    )
    # A dump makes no garbage until it ends, and looking for some slows a large one by a tenth.
    collecting = gc.isenabled()
    gc.disable()
    try:
        text, warnings = dump(args.selection, options)
    finally:
        if collecting:
            gc.enable()
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    sys.stdout.write(text)
    return 0
