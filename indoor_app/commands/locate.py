"""`locate`: one fix a scan."""

import argparse
import logging
from pathlib import Path

from indoor_app.commands.flags import add_output
from indoor_core.files import refuse_existing

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument("scans", type=Path, help="a wide or long table, a FIND3 log or a recording")
    parser.add_argument("--model", required=True, metavar="DIR", help="the workdir of a run")
    add_output(parser)


def run(args: argparse.Namespace) -> None:
    """Writes the fixes."""
    refuse_existing(args.out, args.overwrite)
    import hytra_jax
    import indoor_core

    scans = hytra_jax.read_scans(args.scans)
    fixes = hytra_jax.Locator.load(args.model).locate(scans)
    if unknown := int((fixes["status"] != "ok").sum()):
        _log.info("%d of %d scans are unknown: empty, or from somewhere else.", unknown, len(fixes))
    indoor_core.write_table(fixes, args.out)
