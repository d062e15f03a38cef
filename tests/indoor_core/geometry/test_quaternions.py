import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from indoor_core.geometry import quaternions


def test_algebra_agrees_with_scipy():
    rng = np.random.default_rng(0)
    first, second = (Rotation.from_quat(rng.normal(size=(50, 4))) for _ in range(2))
    vectors = rng.normal(size=(50, 3))
    p, q = (quaternions.from_xyzw(turn.as_quat()) for turn in (first, second))
    got = quaternions.rotate(quaternions.multiply(p, quaternions.conjugate(q)), vectors)
    np.testing.assert_allclose(got, (first * second.inv()).apply(vectors), atol=1e-12)


def test_w_last_is_not_misread():
    wxyz = quaternions.from_xyzw(np.array([0, 0, 0.70711, 0.70711]))
    np.testing.assert_allclose(quaternions.rotate(wxyz, np.eye(3)[0]), [0, 1, 0], atol=1e-4)


def test_interpolation_takes_the_short_way():
    flipped = np.array([[1.0, 0, 0, 0], [-1.0, 0, 0, 0]])
    middle = quaternions.interpolate(np.array([0.5]), np.arange(2.0), flipped)
    np.testing.assert_array_equal(middle, [[1, 0, 0, 0]])


def test_interpolation_is_close_to_slerp():
    turns = Rotation.from_rotvec(np.outer(np.arange(100) * np.radians(5), [0.6, 0, 0.8]))
    wxyz, at_s = quaternions.from_xyzw(turns.as_quat(canonical=True)), np.linspace(0, 99, 777)
    got = Rotation.from_quat(
        quaternions.interpolate(at_s, np.arange(100.0), wxyz), scalar_first=True
    )
    assert np.degrees((got * Slerp(np.arange(100), turns)(at_s).inv()).magnitude()).max() < 0.001


def test_integration_agrees_with_one_turn_after_another():
    rng = np.random.default_rng(0)
    time_s, gyro_radps = np.cumsum(rng.uniform(0.01, 0.1, 37)), rng.normal(0, 3, (37, 3))
    want = [Rotation.identity()]
    for turn_rad in gyro_radps[:-1] * np.diff(time_s)[:, None]:
        want.append(want[-1] * Rotation.from_rotvec(turn_rad))
    got = Rotation.from_quat(quaternions.integrate(time_s, gyro_radps), scalar_first=True)
    assert got.approx_equal(Rotation.concatenate(want)).all()
