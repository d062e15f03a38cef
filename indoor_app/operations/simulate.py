"""Simulated 5G fixes along a true track."""

from pathlib import Path

import numpy as np

from indoor_app.operations.notes import returns_notes
from indoor_app.operations.truths import read_truths
from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.io.tracks import read_points
from indoor_core.notes import note
from indoor_core.simulators.five_g import Network, simulate_fixes
from indoor_core.track import Track


@returns_notes
def simulate(
    truth_path: PathLike, network: Network, *, antennas_path: PathLike | None = None, seed: int = 0
) -> list[Track]:
    """The fixes along each trajectory of a track file, a recording or a folder of recordings."""
    if seed < 0:
        raise InputError(f"--seed is {seed}. It must be 0 or more.")
    truths = read_truths(Path(truth_path))
    antennas_m = read_points(antennas_path, truths[0].crs) if antennas_path else None
    rng = np.random.default_rng(seed)
    fixes = [simulate_fixes(truth, network, rng, antennas_m) for truth in truths]
    if network.users * network.rate_hz > network.capacity_hz:
        delay_s = max(np.max(t.received_s - t.time_s) for t in fixes if t.received_s is not None)
        note(
            f"The network is overloaded, so fixes arrive up to {delay_s:,.0f} s late. Only online"
            " fusion has to wait for them; other scores do not change."
        )
    return fixes
