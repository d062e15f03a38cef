import dataclasses
import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from indoor_core import Imu, InputError, Recording, Track, evaluate_tracks
from indoor_core.simulators.gait import simulate_walk
from odometry_jax import Odometer, Stride, count_steps, fit_stride
from odometry_jax.odometer import SHIPPED

BOTH_ATTITUDES = pytest.mark.parametrize("source", ["auto", "madgwick"])


def assert_same_rows(got, want, rows=slice(None)):
    np.testing.assert_array_equal(got.time_s[rows], want.time_s[rows])
    np.testing.assert_allclose(got.xy_m[rows], want.xy_m[rows], rtol=0, atol=1e-4)
    np.testing.assert_allclose(got.step_cov_m2[rows], want.step_cov_m2[rows], rtol=1e-3, atol=1e-6)


@pytest.fixture(scope="module")
def patchy(make_walk, edit):
    """90 s at uneven times, with a dropout, a crumb between two gaps, and a missing value."""
    walk = make_walk(90, rate_hz=100)
    rows = np.r_[:500, 515:7000, 7300:7320, 7400:9000]
    time_s = 1.7e9 + walk.imu.time_s[rows] + np.random.default_rng(0).uniform(0, 0.005, len(rows))
    patchy = edit(walk, rows, time_s=time_s)
    patchy.imu.acc_mps2[1000, 1] = np.nan
    return patchy


@pytest.mark.parametrize(("placement", "limit_m"), [("hand", 1.8), ("pocket", 2.5), ("bag", 3.5)])
def test_shipped_weights_follow_simulated_walks_facing_north(
    shipped, make_walk, placement, limit_m
):
    walks = [make_walk(40, seed, placement=placement) for seed in range(4)]
    scores = evaluate_tracks(
        [shipped.track(w) for w in walks], [w.truth for w in walks], window_s=10
    )
    assert scores["rte"] < limit_m


def test_shipped_weights_are_small_and_tied_to_no_map(shipped):
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*") if path.is_file()) < 2e6
    assert shipped.heading_offset_rad is None


def test_the_sample_rate_hardly_matters(shipped, make_walk, edit):
    walk = make_walk(30, rate_hz=400)
    ends_m = [shipped.track(edit(walk, slice(None, None, n))).xy_m[-1] for n in (1, 7, 16)]
    assert np.ptp(ends_m, axis=0).max() < 0.03 * 35


@BOTH_ATTITUDES
def test_a_stream_gives_the_rows_of_the_whole_track(shipped, patchy, edit, source):
    odometer, rng = shipped.with_attitude(source), np.random.default_rng(1)
    edges = np.r_[
        0, 0, 1, 2, np.sort(rng.integers(2, 2000, 60)), 6990, 7000, len(patchy.imu.time_s)
    ]
    stream = odometer.stream()
    parts = [stream.push(edit(patchy, slice(*span)).imu) for span in itertools.pairwise(edges)]
    parts.append(stream.finish())
    whole = odometer.track(patchy)
    fields = ("time_s", "xy_m", "step_cov_m2")
    joined = {field: np.concatenate([vars(part)[field] for part in parts]) for field in fields}
    assert_same_rows(dataclasses.replace(whole, **joined), whole)
    with pytest.raises(InputError, match="finished"):
        stream.push(patchy.imu)


@BOTH_ATTITUDES
def test_cutting_a_recording_short_changes_nothing_older_than_half_a_second(
    shipped, patchy, edit, source
):
    odometer = shipped.with_attitude(source)
    whole, time_s = odometer.track(patchy), patchy.imu.time_s
    for cut_s in time_s[0] + np.array([0.55, 0.72, 5.14, 33.33, 51.2, 71, 73.1, 74.7]):
        part = odometer.track(edit(patchy, time_s <= cut_s))
        assert_same_rows(part, whole, slice(np.searchsorted(whole.time_s, cut_s - 0.5, "right")))


def test_a_gap_has_no_motion_and_much_doubt(shipped, make_walk, edit):
    track = shipped.track(edit(make_walk(30), np.r_[:501, 1000:1500]))
    after = np.diff(track.time_s).argmax() + 1
    assert track.time_s[after - 1 : after + 1] == pytest.approx([10, 20])
    np.testing.assert_array_equal(track.xy_m[after], track.xy_m[after - 1])
    assert np.linalg.eigvalsh(track.step_cov_m2[after]).min() >= 50


@pytest.mark.parametrize("seed", range(3))
def test_a_phone_at_rest_does_not_drift(shipped, seed):
    rng, count = np.random.default_rng(seed), 12_000
    acc = Rotation.random(rng=seed).apply([0, 0, 9.9]) + rng.normal(0, 0.05, (count, 3))
    gyro = rng.normal([0.01, -0.005, 0.008], 0.01, (count, 3))
    track = shipped.track(Recording("table", Imu(np.arange(count) / 100, acc, gyro)))
    assert np.abs(track.xy_m).max() < 0.01 and track.step_cov_m2.sum(axis=0).max() < 0.01


def test_the_gyroscopes_bias_does_not_turn_a_phone_at_rest(shipped, edit):
    path = Track(np.array([0, 10, 190, 200.0]), np.array([[0, 0], [0, 13], [0, 13], [0, 26.0]]))
    walk = edit(simulate_walk(path), attitude_wxyz=None)
    rest = slice(600, 9400)
    walk.imu.acc_mps2[rest] = walk.imu.acc_mps2[rest.start]
    walk.imu.gyro_radps[rest] = 0.008 * walk.imu.acc_mps2[rest.start] / 9.81  # 80 degrees in all.
    before, _, after = np.diff(shipped.track(walk).at(path.time_s).xy_m @ (1, 1j))
    assert abs(np.angle(after / before, deg=True)) < 15


def test_the_covariance_grows_where_the_weights_were_not_measured(shipped, make_walk):
    hand, pocket = (
        np.trace(shipped.track(make_walk(placement=placement)).step_cov_m2.sum(axis=0))
        for placement in ("hand", "pocket")
    )
    assert pocket > 3 * hand


def test_a_phone_on_wheels_admits_that_its_speed_is_unknown(shipped):
    acc = np.random.default_rng(0).normal([0, 0, 9.8], 0.3, (500, 3))
    track = shipped.track(Recording("trolley", Imu(np.arange(500) / 50, acc, 0 * acc)))
    assert np.sqrt(track.step_cov_m2.sum(axis=0)[0, 0]) > 3


def test_a_saved_odometer_keeps_its_calibration(shipped, make_walk, tmp_path):
    dataclasses.replace(shipped, heading_offset_rad=np.pi / 2).save(tmp_path)
    walk = make_walk(10)
    got, plain = Odometer.load(tmp_path).track(walk), shipped.track(walk)
    np.testing.assert_allclose(got.xy_m, plain.xy_m[:, ::-1] * [-1, 1], atol=1e-9)
    np.testing.assert_allclose(got.step_cov_m2[:, 0, 0], plain.step_cov_m2[:, 1, 1], atol=1e-9)


def test_an_odometer_stored_before_a_setting_existed_still_opens(shipped, make_walk, tmp_path):
    older = {key: value for key, value in shipped.model.items() if key != "members"}
    dataclasses.replace(shipped, model=older).save(tmp_path)
    walk = make_walk(10)
    assert_same_rows(Odometer.load(tmp_path).track(walk), shipped.track(walk))


def test_step_counting_fits_its_length_and_heading(make_walk):
    walk = make_walk(120)
    made = count_steps(walk, Stride(0.55, 2.0))
    labelled = Recording("walk", walk.imu, waypoints=made.take(slice(None, None, 60)))
    assert fit_stride([labelled]) == pytest.approx((0.55, 2.0, 0.4))
    stride = fit_stride([walk])
    assert 0.45 < stride.length_m < 0.8 and abs(stride.heading_offset_rad) < 0.2
    assert evaluate_tracks(count_steps(walk, stride), walk.truth, window_s=10)["rte"] < 1.2
