"""`locate`: one fix a scan."""

import argparse
from pathlib import Path

from indoor_app.commands.output import add_output, check_outputs, print_notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument("scans", type=Path, help="a wide or long table, a FIND3 log or a recording")
    parser.add_argument("--model", required=True, metavar="DIR", help="the workdir of a run")
    add_output(parser)


def run(args: argparse.Namespace) -> None:
    """Writes the fixes."""
    check_outputs(args)
    import indoor_core
    from indoor_app.operations.locate import locate

    fixes, notes = locate(args.scans, args.model)
    print_notes(notes)
    indoor_core.write_table(fixes, args.out)
