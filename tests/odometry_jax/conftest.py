import dataclasses

import numpy as np
import pandas as pd
import pytest

from indoor_core import Imu
from indoor_core.simulators.gait import random_path, simulate_walk
from odometry_jax import Odometer


@pytest.fixture(scope="session")
def shipped():
    return Odometer.load()


@pytest.fixture(scope="session")
def make_walk():
    """Simulated walks, on seeds that the shipped weights were not trained on."""

    def make(duration_s=30, seed=0, **options):
        seed += 10_000
        return simulate_walk(*random_path(duration_s, seed=seed), seed=seed, **options)

    return make


@pytest.fixture(scope="session")
def edit():
    """Makes a recording with some of another's IMU rows, or with other IMU columns."""

    def edited(recording, rows=slice(None), **columns):
        kept = {k: None if v is None else v[rows] for k, v in vars(recording.imu).items()}
        return dataclasses.replace(recording, imu=Imu(**kept | columns), truth_attitude_wxyz=None)

    return edited


@pytest.fixture(scope="session")
def write_walk():
    """Saves a walk as a plain CSV, with a waypoint every four seconds in a table beside it."""

    def write(walk, path):
        imu, marked = walk.imu, walk.truth.take(slice(None, None, 200))
        names = [f"{sensor}_{axis}" for sensor in ("acc", "gyro") for axis in "xyz"]
        rows = np.c_[imu.time_s, imu.acc_mps2, imu.gyro_radps, imu.attitude_wxyz]
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(rows, columns=["time", *names, "qw", "qx", "qy", "qz"]).to_csv(
            path, index=False
        )
        waypoints = pd.DataFrame(np.c_[marked.time_s, marked.xy_m], columns=["time", "x", "y"])
        waypoints.to_csv(path.with_suffix(".waypoints.csv"), index=False)
        return path

    return write
