"""The error of `fuse` on simulated fixes that state no sigma, beside that of the fixes.

Run: python benchmarks/fuse_unstated.py
"""

import numpy as np
from runs import markdown

from fusion import fuse_all
from indoor_core import Track
from indoor_core.simulators.paths import rotate, simulate_odometry, simulate_paths

_WALKS, _DURATION_S, _ODOMETRY_HZ, _DRIFT_M_PER_SQRT_S = 12, 120, 20, 0.3
_SETTINGS = ((0.03, 0.2), (0.03, 1), (0.03, 20), (0.3, 0.2), (0.3, 1))


def _row(error_m: float, rate_hz: float) -> dict[str, str]:
    rng = np.random.default_rng(2027)
    time_s = np.arange(_DURATION_S * _ODOMETRY_HZ) / _ODOMETRY_HZ
    truth_m = simulate_paths(time_s, _WALKS, rng)
    odometry_m = simulate_odometry(time_s, truth_m, rng, _DRIFT_M_PER_SQRT_S)
    odometry_m = rotate(odometry_m, rng.uniform(0, 2 * np.pi, (_WALKS, 1)))
    fixed = slice(None, None, round(_ODOMETRY_HZ / rate_hz))
    fix_s, truth_m = time_s[fixed], truth_m[:, fixed]
    fixes_m = rng.normal(truth_m, error_m)
    pairs = [(Track(fix_s, a), Track(time_s, b)) for a, b in zip(fixes_m, odometry_m, strict=True)]

    def rmse(found_m: np.ndarray) -> str:
        return f"{np.sqrt(np.mean(np.sum((found_m - truth_m) ** 2, axis=-1))):.3f}"

    row = {"error, rate": f"{error_m} m, {rate_hz} Hz", "fixes": rmse(fixes_m)}
    for name, online in (("smoother", False), ("online", True)):
        tracks = [result.track.at(fix_s) for result in fuse_all(pairs, online=online)]
        sigma_m = np.median([track.sigma_m for track in tracks])
        row[name] = f"{rmse(np.array([track.xy_m for track in tracks]))} ({sigma_m:.2g})"
    return row


if __name__ == "__main__":
    print(markdown([_row(*setting) for setting in _SETTINGS]))
