import numpy as np
import pytest

from indoor_core import Imu, InputError, Recording
from odometry_jax.imu.features import ACC, GYRO, rotation_of, segments_of


def level(time_s, lift_mps2):
    acc = np.c_[0 * time_s, 0 * time_s, 9.80665 + lift_mps2]
    return Recording(
        "level", Imu(time_s, acc, 0 * acc, None, np.tile([1.0, 0, 0, 0], (len(acc), 1)))
    )


def test_a_row_is_the_mean_of_its_bin_even_at_uneven_unix_times():
    elapsed_s = np.r_[0, np.cumsum(np.random.default_rng(0).uniform(0.001, 0.09, 200))]
    ((start_s, features),) = segments_of(level(1.7e9 + elapsed_s, elapsed_s), 50)
    assert start_s == 1.7e9 and len(features) == int(elapsed_s[-1] * 50)
    np.testing.assert_allclose(features[:, 2], (np.arange(len(features)) + 0.5) / 50, atol=1e-5)


def test_fast_vibration_does_not_alias_into_steps():
    time_s = np.arange(2000) / 500
    ((_, features),) = segments_of(level(time_s, np.sin(2 * np.pi * 102 * time_s)), 50)
    assert np.abs(features[:, 2]).max() < 0.03


def test_flipping_the_sign_of_quaternions_changes_nothing(make_walk, edit):
    walk = make_walk(5)
    signs = np.random.default_rng(0).choice([-1, 1], (len(walk.imu.time_s), 1))
    flipped = edit(walk, attitude_wxyz=signs * walk.imu.attitude_wxyz)
    np.testing.assert_allclose(*(segments_of(r, 50)[0].features for r in (walk, flipped)))


@pytest.mark.parametrize("source", ["madgwick", "madgwick_compass"])
def test_madgwick_gives_the_same_vertical_as_the_phone(make_walk, source):
    walk = make_walk(20, placement="pocket")
    own, filtered = (segments_of(walk, 50, s)[0].features[250:] for s in ("auto", source))
    assert np.abs(rotation_of(own)[:, 2] - rotation_of(filtered)[:, 2]).mean() < 0.03
    for columns in (ACC, GYRO):
        assert np.abs(own[:, columns][:, 2] - filtered[:, columns][:, 2]).mean() < 0.08


def test_the_filter_keeps_its_heading_across_a_gap(make_walk, edit):
    walk = make_walk(20, seed=1)
    before, after = segments_of(edit(walk, np.r_[:700, 730:1000], attitude_wxyz=None), 50)
    assert after.start_s == pytest.approx(14.6)
    forward = [rotation_of(row)[:2, 1] for row in (before.features[-1], after.features[0])]
    np.testing.assert_allclose(*forward, atol=0.15)


def test_unusable_samples_are_named(make_walk, edit):
    walk = make_walk(5)
    for recording, source, message in [
        (Recording("empty"), "auto", "empty has no accelerometer"),
        (edit(walk, slice(None, None, 25)), "auto", "2 Hz"),
        (edit(walk, np.r_[:50, 40:100]), "auto", "must increase"),
        (edit(walk, mag_ut=None), "madgwick_compass", "magnetometer"),
        (edit(walk, acc_mps2=walk.imu.acc_mps2 / 9.81), "auto", "gravity"),
        (walk, "stars", "madgwick"),
    ]:
        with pytest.raises(InputError, match=message):
            segments_of(recording, 50, source)
