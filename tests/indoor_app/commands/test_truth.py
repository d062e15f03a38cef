import io

import numpy as np
import pandas as pd
import pytest

from indoor_core import Imu, InputError, Recording, read_recording, write_recording


@pytest.fixture
def walk(tmp_path):
    """Twenty seconds of steps, with a left turn in the middle."""
    time_s = np.arange(1001) / 50
    acc, gyro = np.zeros((2, len(time_s), 3))
    acc[:, 2] = 9.81 + 2 * np.sin(2 * np.pi * 1.8 * time_s)
    gyro[475:525, 2] = np.pi / 2
    write_recording(Recording("walk", Imu(time_s, acc, gyro)), tmp_path / "walk.csv")
    return tmp_path / "walk.csv"


@pytest.mark.parametrize("table", ["time,x,y\n0,0,0\n20,12,12", "x;y\n0;0\n12,0;12,0"])
def test_finds_the_corner_between_two_waypoints(hytra, walk, table):
    walk.with_name("walk.waypoints.csv").write_text(table)
    truth = pd.read_csv(io.StringIO(hytra("truth", walk, "--steps")))
    assert list(truth) == ["time", "x", "y"]
    np.testing.assert_allclose(truth.iloc[[0, -1], 1:], [[0, 0], [12, 12]], atol=1e-9)
    assert np.hypot(truth.x - 12, truth.y).min() < 1


def test_mistakes(hytra, walk):
    with pytest.raises(InputError, match="no waypoints"):
        hytra("truth", walk)
    with pytest.raises(InputError, match="exists"):
        hytra("truth", walk, f"--out={walk}")
    walk.with_name("walk.waypoints.csv").write_text("x,y\n0,0\n1200,1200")
    with pytest.raises(InputError, match=r"waypoints\.csv: .* in metres"):
        hytra("truth", walk, "--steps")


@pytest.mark.parametrize("flags", [["--steps"], []], ids=["steps", "network"])
def test_real_walk_passes_near_waypoints_that_were_left_out(hytra, real_data, tmp_path, flags):
    path = real_data / "l5in_demo/demo_data"
    waypoints = read_recording(path).waypoints
    marks = pd.DataFrame(np.c_[waypoints.time_s, waypoints.xy_m], columns=["time", "x", "y"])
    marks[::2].to_csv(tmp_path / "marks.csv")
    output = hytra("truth", path, f"--waypoints={tmp_path / 'marks.csv'}", *flags)
    truth, held = pd.read_csv(io.StringIO(output)), marks[1::2]
    misses_m = np.hypot(*(np.interp(held.time, truth.time, truth[k]) - held[k] for k in "xy"))
    assert misses_m.mean() < 2
