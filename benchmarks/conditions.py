"""Error and error bars under ordinary and adverse conditions, as one table.

Run: python benchmarks/conditions.py [tracking] [fusion] [surveys] [--quick] [--workdir=DIR]

The real data sets come from $HYTRA_DATA. The exit status is 1 if a row breaks a promise.
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

import numpy as np
from condition_rows.row import Row

GROUPS = ("tracking", "fusion", "surveys")
HEADER = (
    "| condition | mode | error (m) | baseline (m) | coverage % | median radius (m)"
    " | 95% of errors (m) | misses |\n" + "| --- " * 8 + "|"
)


def as_markdown(row: Row) -> str:
    """The row's line of the table."""
    cells = [
        row.condition,
        row.mode,
        f"{row.mean_error_m:.2f}",
        f"{row.baseline_error_m:.2f}, {row.baseline}",
        f"{100 * row.coverage:.1f}",
        f"{np.median(row.radius_m):.2f}",
        f"{row.p95_error_m:.2f}",
        ", ".join(row.failures()),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Prints each row as soon as it is measured."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=GROUPS, help=f"any of {', '.join(GROUPS)}")
    parser.add_argument("--quick", action="store_true", help="a few simulated rows of each group")
    parser.add_argument("--workdir", type=Path, help="keeps the trained models for the next run")
    args = parser.parse_args()
    print(HEADER)
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        for group in args.groups:
            workdir = (args.workdir or Path(scratch)) / group
            workdir.mkdir(parents=True, exist_ok=True)
            for row in importlib.import_module(f"condition_rows.{group}").rows(args.quick, workdir):
                print(as_markdown(row), flush=True)
                failed |= bool(row.failures())
    sys.exit(failed)


if __name__ == "__main__":
    main()
