import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

from indoor_core import InputError, Track
from indoor_core.simulators.gait import (
    PERFECT_SENSORS,
    PLACEMENTS,
    SensorErrors,
    random_path,
    simulate_walk,
)


def line(*rows):
    time_s, x_m = np.array(rows, float).T
    return Track(time_s, np.c_[x_m, 0 * x_m])


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_strapdown_integration_of_the_sensors_follows_the_truth(placement):
    path = Track(
        np.array([0, 3, 8, 13, 16.0]), np.array([[0, 0], [0, 0], [6, 0], [6, 6], [6, 6.0]])
    )
    walk = simulate_walk(path, placement=placement, errors=PERFECT_SENSORS, rate_hz=200, seed=3)
    imu = walk.imu
    attitude = Rotation.from_quat(imu.attitude_wxyz, scalar_first=True)
    integrated = attitude[0].as_matrix()
    turns = Rotation.from_rotvec((imu.gyro_radps[1:] + imu.gyro_radps[:-1]) / 400)
    for turn in turns.as_matrix():
        integrated = integrated @ turn
    assert (Rotation.from_matrix(integrated).inv() * attitude[-1]).magnitude() < 0.01
    position_m = attitude.apply(imu.acc_mps2) - [0, 0, 9.80665]
    for _ in range(2):
        position_m = cumulative_trapezoid(position_m, imu.time_s, axis=0, initial=0)
    np.testing.assert_allclose(position_m[-1], [6, 6, 0], atol=0.3)


def test_a_walk_bounces_at_a_human_cadence_and_a_stop_is_still():
    walk = simulate_walk(line((0, 0), (20, 26), (30, 26)))
    size = np.linalg.norm(walk.imu.acc_mps2, axis=1)
    cadence_hz = np.abs(np.fft.rfft(size[:1000] - 9.8)).argmax() / 20
    assert 1.7 < cadence_hz < 2.2
    assert size[:1000].std() > 1 and size[1150:].std() < 0.05


def test_stairs_shorten_the_step_and_lower_the_pressure():
    path = line((0, 0), (20, 10))
    level = simulate_walk(path, errors=PERFECT_SENSORS)
    stairs = simulate_walk(path, np.array([0, 5.0]), errors=PERFECT_SENSORS)
    steps = [np.abs(np.fft.rfft(w.imu.acc_mps2[:, 2]))[5:].argmax() + 5 for w in (level, stairs)]
    assert steps[0] < 27 and steps[1] == pytest.approx(10 / 0.3, abs=3)
    assert np.ptp(stairs.pressure.pressure_hpa) == pytest.approx(5 * 0.12, abs=0.02)
    assert stairs.pressure.pressure_hpa[-1] < level.pressure.pressure_hpa[-1]


def test_bias_and_noise_have_the_stated_sizes():
    path, errors = line((0, 0), (4, 5)), SensorErrors(gyro_noise_radps=0.01, gyro_bias_radps=0.1)
    faults = np.array(
        [
            simulate_walk(path, errors=errors, seed=seed).imu.gyro_radps
            - simulate_walk(path, errors=PERFECT_SENSORS, seed=seed).imu.gyro_radps
            for seed in range(20)
        ]
    )
    assert faults.mean(axis=1).std() == pytest.approx(0.1, rel=0.3)
    assert faults.std(axis=1).mean() == pytest.approx(0.01, rel=0.05)


def test_the_truth_keeps_the_clock_the_frame_and_the_floors():
    xy_m = np.array([[5e5, 6e6], [5e5 + 10, 6e6]])
    path = Track(1.7e9 + np.array([0, 10.0]), xy_m, floor=np.array(["B1", "F1"], object))
    truth = simulate_walk(path).truth
    np.testing.assert_allclose(truth.at(path.time_s).xy_m, xy_m, rtol=0, atol=1e-3)
    assert truth.floor[[0, -1]].tolist() == ["B1", "F1"]


def test_random_paths_repeat_by_seed_and_have_stops_and_stairs():
    (path, height_m), (again, _) = (random_path(600, seed=1, stairs=True) for _ in range(2))
    np.testing.assert_array_equal(path.xy_m, again.xy_m)
    speed_mps = np.hypot(*np.diff(path.xy_m, axis=0).T) / np.diff(path.time_s)
    assert path.time_s[-1] == 600 and speed_mps.min() == 0 and speed_mps.max() < 2
    assert np.ptp(height_m) > 1 and not random_path(600, seed=1)[1].any()


def test_bad_requests_are_named():
    with pytest.raises(InputError, match="pocket"):
        simulate_walk(line((0, 0), (1, 1)), placement="hat")
    with pytest.raises(InputError, match="increasing"):
        simulate_walk(line((1, 0), (1, 1)))
