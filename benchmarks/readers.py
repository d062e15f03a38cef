"""How long tables and recordings take to read, with pandas' C engine beside the tables.

Run: HYTRA_DATA=DIR python benchmarks/readers.py
"""

import os
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from indoor_core import find_recordings, read_recording, read_table, write_table


def time_table(title: str, frame: pd.DataFrame) -> None:
    """Prints the best of three times from a file to numbers."""
    with tempfile.TemporaryDirectory() as folder:
        write_table(frame, path := Path(folder, "table.csv"))
        ours_s, pandas_s = (
            min(timeit.repeat(read, number=1, repeat=3))
            for read in (lambda: read_table(path).numbers(frame.columns), lambda: pd.read_csv(path))
        )
    print(f"{title}: {ours_s:.2f} s, pandas {pandas_s:.2f} s")


def main() -> None:
    """Times a made-up track, a made-up survey and the mall's traces."""
    rng = np.random.default_rng(0)
    track = rng.random((1_000_000, 3)) + np.array([1.7e9, 5e5, 5e6])
    time_table("1,000,000 x 3 track", pd.DataFrame(track, columns=["time", "x", "y"]))
    shape = (20_000, 529)
    survey = np.where(rng.random(shape) < 0.04, rng.integers(-99, -30, shape), 100)
    time_table("20,000 x 529 survey", pd.DataFrame(survey).add_prefix("ap"))
    paths = find_recordings(Path(os.environ["HYTRA_DATA"], "ilc_site2"))
    seconds = timeit.timeit(lambda: [read_recording(path) for path in paths], number=1)
    print(f"{len(paths)} mall traces: {seconds:.1f} s")


if __name__ == "__main__":
    main()
