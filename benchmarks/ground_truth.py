"""How far `truth` passes from waypoints that it was not given.

Run: HYTRA_DATA=DIR python benchmarks/ground_truth.py [--steps]
"""

import dataclasses
import os
import sys
from pathlib import Path

import numpy as np

import fusion
import indoor_core
import odometry_jax
from indoor_core import Track
from indoor_core.notes import collect_notes

WALKS = ("l5in_demo", "l5in_ipin21/SensorLog/Zero2fourExperiment", "ilc_site2/test")


def each_leg_alone(odometry: Track, waypoints: Track) -> Track:
    """The paper's rule: turn and scale each leg about its start to end on the next waypoint."""
    time_s = np.union1d(odometry.time_s, waypoints.time_s)
    walk, marks = (odometry.at(at_s).xy_m @ [1, 1j] for at_s in (time_s, waypoints.time_s))
    surveyed = waypoints.xy_m @ [1, 1j]
    leg = np.searchsorted(waypoints.time_s[1:-1], time_s)
    gain = np.diff(surveyed) / np.where(np.diff(marks) == 0, 1, np.diff(marks))
    place = surveyed[leg] + gain[leg] * (walk - marks[leg])
    return Track(time_s, np.column_stack([place.real, place.imag]))


def without_times(odometry: Track, waypoints: Track) -> Track:
    """`truth` when only the order of the waypoints is known."""
    untimed = dataclasses.replace(waypoints, time_s=np.full(len(waypoints), np.nan))
    return fusion.bend_through_waypoints(odometry, untimed)


METHODS = {
    "truth": fusion.bend_through_waypoints,
    "truth, no times": without_times,
    "each leg alone": each_leg_alone,
    "straight lines": lambda _, waypoints: waypoints,
}


def main() -> None:
    """Leaves out each inner waypoint in turn, and prints the misses in metres."""
    steps = "--steps" in sys.argv
    reckon = odometry_jax.count_steps if steps else odometry_jax.Odometer.load(None).track
    for folder in WALKS:
        misses_m: dict[str, list[float]] = {name: [] for name in METHODS}
        for path in indoor_core.find_recordings(Path(os.environ["HYTRA_DATA"], folder)):
            recording = indoor_core.read_recording(path)
            odometry, waypoints = reckon(recording), recording.waypoints
            for out in range(1, len(waypoints) - 1):
                given = waypoints.take(np.arange(len(waypoints)) != out)
                for name, method in METHODS.items():
                    passed = method(odometry, given).at(waypoints.time_s[[out]])
                    misses_m[name].append(np.linalg.norm(passed.xy_m - waypoints.xy_m[out]))
        print(f"{folder}: {len(misses_m['truth'])} waypoints")
        for name, values in misses_m.items():
            print(f"  {name:<16} mean {np.mean(values):5.2f}  worst {np.max(values):6.2f}")


if __name__ == "__main__":
    with collect_notes():  # Each of thousands of tracks would note its scale.
        main()
