import numpy as np
import pytest
from ahrs.filters import Madgwick
from scipy.spatial.transform import Rotation

from indoor_core.simulators.gait import SensorErrors
from odometry_jax import madgwick
from odometry_jax.imu import attitude

IDENTITY = np.array([1.0, 0, 0, 0])
STEPS = 100


def rotation(wxyz):
    return Rotation.from_quat(np.asarray(wxyz, float), scalar_first=True)


def constant(acc, gyro, dt_s, initial=IDENTITY):
    return np.asarray(madgwick(*(np.tile(v, (STEPS, 1)) for v in (acc, gyro)), dt_s, initial))


@pytest.mark.parametrize("compass", [False, True])
def test_a_batch_agrees_with_the_ahrs_package(make_walk, compass):
    imus = [make_walk(6, seed, placement=p).imu for seed, p in enumerate(["hand", "pocket"])]
    acc, gyro, mag = (
        np.stack([vars(i)[k] for i in imus]) for k in ("acc_mps2", "gyro_radps", "mag_ut")
    )
    initial = Rotation.random(2, rng=0).as_quat(scalar_first=True)
    got = madgwick(acc, gyro, 0.02, initial, mag if compass else None, gain=0.1)
    north_along_x = Rotation.from_euler("z", -90, degrees=True)
    oracle = Madgwick(gain=0.1, frequency=50.0)
    for row in range(2):
        want = [(north_along_x * rotation(initial[row])).as_quat(scalar_first=True)]
        for g, a, m in zip(gyro[row], acc[row], mag[row], strict=True):
            q = want[-1]
            want.append(oracle.updateMARG(q, g, a, m) if compass else oracle.updateIMU(q, g, a))
        difference = (north_along_x * rotation(got[row])).inv() * rotation(want[1:])
        assert difference.magnitude().max() < 1e-4


def test_with_a_compass_it_finds_east_north_up(make_walk):
    walk = make_walk(30, errors=SensorErrors(heading_error_deg=0))
    imu = walk.imu
    start = attitude.level_attitude(imu.acc_mps2[:25].mean(0), imu.mag_ut[:25].mean(0))
    got = madgwick(imu.acc_mps2, imu.gyro_radps, 0.02, start, imu.mag_ut)
    error = rotation(got).inv() * rotation(walk.truth_attitude_wxyz)
    assert np.degrees(np.median(error.magnitude())) < 4


def test_a_level_phone_stays_level_without_nan():
    np.testing.assert_allclose(constant([0, 0, 9.81], [0, 0, 0.0], 0.01)[-1], IDENTITY, atol=1e-6)


def test_zero_acceleration_still_turns_with_the_gyroscope():
    first = constant([0, 0, 0.0], [0, 0, 1.0], 0.01)[0]
    np.testing.assert_allclose(rotation(first).as_rotvec(), [0, 0, 0.01], atol=1e-6)
    assert np.linalg.norm(first) == pytest.approx(1, abs=1e-6)


def test_gyroscope_turns_are_about_the_phones_axes():
    rolled = Rotation.from_euler("x", 90, degrees=True).as_quat(scalar_first=True)
    end = constant([0, 0, 0.0], [0, 0, np.pi / 2], 1 / STEPS, rolled)[-1]
    np.testing.assert_allclose(rotation(end).apply([1, 0, 0]), [0, 0, 1], atol=1e-3)


def test_a_time_step_of_zero_is_padding():
    np.testing.assert_allclose(constant([3, 0, 9.0], [1, 2, 3.0], 0.0)[-1], IDENTITY, atol=1e-6)


def test_rotation_into_the_navigation_frame_agrees_with_scipy():
    turns, vectors = Rotation.random(50, rng=1), np.random.default_rng(1).normal(size=(50, 3))
    matrices = attitude.rotation_matrix(-3 * turns.as_quat(scalar_first=True))
    np.testing.assert_allclose(
        attitude.to_navigation_frame(matrices, vectors), turns.apply(vectors)
    )


@pytest.mark.parametrize("acc", [[0, 0, 9.8], [0, 0, -9.8], [0, 9.8, 0], [3, -4, -5]])
def test_the_first_attitude_puts_gravity_up_and_the_field_north(acc):
    mag = np.array([20.0, 5, 11])
    level = rotation(attitude.level_attitude(np.array(acc, float), mag))
    np.testing.assert_allclose(level.apply(acc), [0, 0, np.linalg.norm(acc)], atol=1e-9)
    assert level.apply(mag)[0] == pytest.approx(0, abs=1e-9) and level.apply(mag)[1] > 0
