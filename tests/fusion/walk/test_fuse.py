import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from fusion import Noise, OnlineFuser, fuse, fuse_all
from indoor_core import InputError, Track, evaluate_tracks, read_recording
from indoor_core.notes import collect_notes
from indoor_core.simulators.five_g import Network, simulate_fixes
from indoor_core.simulators.paths import rotate, simulate_odometry, simulate_paths

UNIX_S, UTM_M = 1_700_000_000.0, np.array([566_000.0, 5_932_000.0])
NO_INERTIA = 100.0  # As a speed change, it leaves the motion to the odometry alone.
KNOWN = Noise(fix_factor=1, correlated_share=0, drift_m_per_sqrt_s=0.3, turn_per_sqrt_s=0.002)


def walk(seed=0, duration_s=150, drift=0.3, **network):
    rng, time_s = np.random.default_rng(seed), UNIX_S + np.arange(duration_s * 5) / 5
    truth_m = simulate_paths(time_s, 1, rng)
    odometry_m = rotate(simulate_odometry(time_s, truth_m, rng, drift)[0], rng.uniform(0, 6.28))
    truth = Track(time_s, truth_m[0] + UTM_M, name=str(seed))
    return truth, simulate_fixes(truth, Network(**network), rng), Track(time_s, odometry_m)


def errors(track, truth):
    return np.hypot(*(track.xy_m - truth.at(track.time_s).xy_m).T)


def test_the_smoother_halves_the_error_and_its_regions_hold():
    truths, fixes, odometry = zip(*map(walk, range(16)), strict=True)
    results = fuse_all(list(zip(fixes, odometry, strict=True)))
    scores = evaluate_tracks([result.track for result in results], truths)
    assert scores["ate"] < np.sqrt(np.mean([f.extra["error"] ** 2 for f in fixes])) / 2
    assert 0.90 <= scores["coverage95"] <= 0.99
    assert not any(result.clock_offset_s for result in results)
    np.testing.assert_array_equal(results[5].track.xy_m, fuse(fixes[5], odometry[5]).track.xy_m)


def test_the_smoother_agrees_with_a_dense_gaussian_process():
    time_s = np.arange(0, 12.1, 0.5)
    odometry = Track(time_s, 4 * np.column_stack([np.cos(time_s / 3), np.sin(time_s / 3)]))
    fix_s = np.array([0.0, 2.5, 3.5, 8.0, 11.0])
    fixes = Track(fix_s, rotate(odometry.at(fix_s).xy_m, 1.0) + 0.01 * fix_s[:, None])
    noise = Noise(0.05, None, 0, 1, drift_m_per_sqrt_s=0.1, turn_per_sqrt_s=0.05)
    noise = dataclasses.replace(noise, speed_change_mps_per_sqrt_s=NO_INERTIA)
    got = fuse(fixes, odometry, noise=noise, clock_offset_s=0).track
    place = odometry.xy_m @ (1, 1j)
    # The gain takes a step before each leg, which turns and scales all that follows.
    levers = (place[:, None] - place[:-1]) * (time_s[:-1] < time_s[:, None])
    turns = 0.05**2 * np.r_[0.25, np.full(23, 0.5)]
    cov = 1e5 + np.outer(place - place[0], (place - place[0]).conj())
    cov += 0.1**2 * np.minimum.outer(time_s, time_s) + turns * levers @ levers.conj().T
    seen = np.isin(time_s, fix_s)
    gain = np.linalg.solve(cov[np.ix_(seen, seen)] + 0.05**2 * np.eye(5), cov[seen]).conj().T
    np.testing.assert_allclose(got.xy_m @ (1, 1j), gain @ (fixes.xy_m @ (1, 1j)), atol=1e-4)
    np.testing.assert_allclose(got.sigma_m**2, np.diag(cov - gain @ cov[seen]).real, rtol=1e-3)


def test_unstated_noise_levels_are_fitted():
    _, fixes, odometry = walk(duration_s=900, drift=0.6, error_m=3.0)
    noise = fuse(dataclasses.replace(fixes, sigma_m=None), odometry, clock_offset_s=0).noise
    assert noise.fix_sigma_m == pytest.approx(3, rel=0.15)
    assert noise.drift_m_per_sqrt_s == pytest.approx(0.6, rel=0.35)


@pytest.mark.parametrize("online", [False, True])
def test_the_heading_offset_needs_no_start_pose(online):
    time_s = np.arange(26.0)
    fixes = Track(time_s[:21], np.outer(time_s[:21], (1, 0)), np.full(21, 0.01))
    result = fuse(fixes, Track(time_s, np.outer(time_s, (0, 1))), online=online)
    assert result.heading_offset_deg == pytest.approx(-90, abs=0.5)
    np.testing.assert_allclose(result.track.xy_m[-1], (25, 0), atol=0.5)


def test_headings_blend_across_the_wrap():
    time_s = np.arange(201.0)
    turns = np.radians(np.where(time_s[1:] <= 100, 350, 20))
    xy_m = np.cumsum([(0, 0), *zip(np.cos(turns), np.sin(turns), strict=True)], axis=0)
    result = fuse(Track(time_s, xy_m, np.full(201, 0.05)), Track(time_s, np.outer(time_s, (1, 0))))
    assert result.heading_offset_deg == pytest.approx(5, abs=0.5)


def test_outliers_and_spells_are_resisted():
    truth, fixes, odometry = walk(duration_s=200)
    rng = np.random.default_rng(0)
    fixes.xy_m[::17] += rng.normal(0, 40, (12, 2))
    fixes.xy_m[60:72] += (25, 10)
    fixes.xy_m[120:140] += rng.normal(0, 15, (20, 2))
    assert errors(fuse(fixes, odometry).track, truth).max() < 4
    assert errors(fuse(fixes, odometry, online=True).track, truth)[50:].mean() < 1.5


@pytest.mark.parametrize(("jump_m", "turn_rad"), [(40, 0), (0, 2)])
def test_it_recovers_after_being_lost(jump_m, turn_rad):
    truth, fixes, odometry = walk()
    pivot = odometry.xy_m[350].copy()
    odometry.xy_m[350:] = pivot + jump_m + rotate(odometry.xy_m[350:] - pivot, turn_rad)
    assert errors(fuse(fixes, odometry, online=True).track, truth)[500:].max() < 3
    assert np.quantile(errors(fuse(fixes, odometry).track, truth), 0.97) < 2


@pytest.mark.parametrize("offset_s", [1.85, -7.0, 35.0])
def test_a_clock_offset_is_found(offset_s):
    truth, fixes, odometry = walk(drift=0.1, error_m=0.5)
    result = fuse(dataclasses.replace(fixes, time_s=fixes.time_s - offset_s), odometry)
    assert result.clock_offset_s == pytest.approx(offset_s, abs=0.25)
    assert errors(result.track, truth).mean() < 0.4
    with collect_notes() as notes:
        online = fuse(
            dataclasses.replace(fixes, time_s=fixes.time_s - offset_s), odometry, online=True
        )
    assert online.clock_offset_s == pytest.approx(offset_s, abs=0.5)
    assert f"--clock_offset={online.clock_offset_s:g}" in notes[0]
    assert errors(online.track, truth)[-250:-175].mean() < 1.5


@pytest.mark.parametrize("offset_s", [-2, 2])
def test_the_clock_is_found_causally_and_step_by_step(offset_s):
    _, fixes, odometry = walk(duration_s=80, drift=0.1, error_m=0.2)
    fixes = Track(fixes.time_s - offset_s, fixes.xy_m).take(slice(2, None))
    want, fuser = fuse(fixes, odometry, online=True), OnlineFuser()
    assert want.clock_offset_s == pytest.approx(offset_s, abs=0.25)
    fix_at, got = dict(zip(fixes.time_s, fixes.xy_m, strict=True)), []
    for time_s, xy_m in zip(odometry.time_s, odometry.xy_m, strict=True):
        fuser.add_odometry(time_s, xy_m)
        if time_s in fix_at:
            fuser.add_fix(time_s, fix_at[time_s])
        got.append(fuser.estimate())
    _, xy_m, sigma_m = zip(*got[-300:], strict=True)
    np.testing.assert_allclose(xy_m, want.track.xy_m[-300:], rtol=0, atol=1e-6)
    np.testing.assert_allclose(sigma_m, want.track.sigma_m[-300:], rtol=0, atol=1e-6)


def test_sigma_stays_honest_when_fast_fixes_share_their_error():
    rng, inside = np.random.default_rng(0), []
    for seed in range(4):
        truth, fixes, odometry = walk(seed, 80, 0.15, error_m=0.02, rate_hz=20)
        slow = lfilter([1], np.poly([0.97, 0.8]), rng.normal(size=fixes.xy_m.shape), axis=0)
        track = fuse(Track(fixes.time_s, fixes.xy_m + 0.6 * slow / slow.std()), odometry).track
        inside.append(errors(track, truth) < 2.448 * track.sigma_m)
        assert np.median(track.sigma_m) < 1
    assert np.mean(inside) > 0.9


def test_fixes_alone_are_smoothed():
    truth, fixes, _ = walk()
    track = fuse(fixes).track
    np.testing.assert_array_equal(track.time_s, fixes.time_s)
    assert errors(track, truth).mean() < 0.7 * fixes.extra["error"].mean()


def late_walk(stated=True):
    truth, fixes, odometry = walk(duration_s=40, error_m=1 if stated else 4)
    if not stated:
        fixes.sigma_m[:30] = np.nan
    delay_s = np.r_[0, np.random.default_rng(0).uniform(0, 4, len(fixes) - 1)]
    return truth, dataclasses.replace(fixes, received_s=fixes.time_s + delay_s), odometry


def test_a_late_fix_counts_at_its_own_time():
    _, fixes, odometry = late_walk()
    late = fuse(fixes.take(slice(30)), odometry, online=True, noise=KNOWN).track
    prompt = dataclasses.replace(fixes.take(slice(30)), received_s=None)
    prompt = fuse(prompt, odometry, online=True, noise=KNOWN).track
    np.testing.assert_allclose(late.xy_m[-20:], prompt.xy_m[-20:], rtol=0, atol=1e-8)
    assert np.abs(late.xy_m - prompt.xy_m).max() > 0.1


@pytest.mark.parametrize("stated", [True, False])
def test_cutting_the_input_changes_no_older_output(stated):
    _, fixes, odometry = late_walk(stated)
    whole = fuse(fixes, odometry, online=True).track
    cut = fixes.take(fixes.received_s <= odometry.time_s[99]), odometry.take(slice(100))
    part = fuse(*cut, online=True).track
    np.testing.assert_array_equal(part.xy_m, whole.xy_m[:100])
    np.testing.assert_array_equal(part.sigma_m, whole.sigma_m[:100])


@pytest.mark.parametrize("stated", [True, False])
def test_step_by_step_gives_the_numbers_of_online(stated):
    _, fixes, odometry = late_walk(stated)
    want, fuser = fuse(fixes, odometry, online=True).track, OnlineFuser()
    assert fuser.estimate() is None
    waiting = list(np.argsort(fixes.received_s))
    for row, time_s in enumerate(odometry.time_s):
        while waiting and fixes.received_s[waiting[0]] <= time_s:
            k = waiting.pop(0)
            fuser.add_fix(fixes.time_s[k], fixes.xy_m[k], np.nan_to_num(fixes.sigma_m[k]) or None)
        fuser.add_odometry(time_s, odometry.xy_m[row])
        got = fuser.estimate()
        np.testing.assert_allclose(got.xy_m, want.xy_m[row], rtol=0, atol=1e-8)
        assert got.sigma_m == pytest.approx(want.sigma_m[row], abs=1e-9)


@pytest.mark.parametrize("online", [False, True])
def test_a_fix_delivered_ten_times_counts_once(online):
    _, fixes, odometry = walk(duration_s=20)
    repeated = fixes.take(np.repeat(np.arange(20), 10))
    once, often = (fuse(f, odometry, online=online).track for f in (fixes, repeated))
    np.testing.assert_array_equal(once.sigma_m, often.sigma_m)


@pytest.mark.parametrize("online", [False, True])
def test_odd_sizes(online):
    truth, fixes, odometry = walk(duration_s=60)
    one = fuse(fixes.take(slice(1)), online=online).track
    np.testing.assert_allclose(one.xy_m, fixes.xy_m[:1], rtol=0, atol=1e-6)
    assert 1 <= one.sigma_m[0] < 1.3
    unturned = fuse(fixes.take(slice(1)), odometry, online=online).track
    assert (errors(unturned, truth) < 2.448 * unturned.sigma_m).mean() > 0.9
    assert len(fuse(fixes, odometry.take([50]), online=online).track) == 1

    still = Track(odometry.time_s, 0 * odometry.xy_m)
    scattered = simulate_fixes(still, Network())
    assert errors(fuse(scattered, still, online=online).track, still).mean() < 0.8

    def paused(track):
        later_s = 4 * 3600 * (track.time_s >= UNIX_S + 30)
        return dataclasses.replace(track, time_s=track.time_s + later_s, received_s=None)

    for moves in (paused(odometry), None):
        track = fuse(paused(fixes), moves, online=online).track
        assert errors(track, paused(truth)).max() < 4 and track.sigma_m.max() < 3
    with pytest.raises(InputError, match="--clock_offset"):
        fuse(dataclasses.replace(fixes, time_s=fixes.time_s + 3600), odometry, online=online)


def test_step_covariances_say_where_the_odometry_is_weak():
    _, fixes, odometry = walk(duration_s=60)
    variance_m2 = np.where(np.arange(300) < 150, 1e-4, 0.2)
    odometry = dataclasses.replace(odometry, step_cov_m2=variance_m2[:, None, None] * np.eye(2))
    noise = dataclasses.replace(KNOWN, drift_m_per_sqrt_s=None, step_factor=1)
    noise = dataclasses.replace(noise, speed_change_mps_per_sqrt_s=NO_INERTIA)
    sigma_m = fuse(fixes, odometry, noise=noise, clock_offset_s=0).track.sigma_m
    assert sigma_m[50:100].max() < sigma_m[200:250].min() / 2


def test_real_5g_fixes_with_a_wrong_clock(real_data):
    path = real_data / "l5in_5g/2106_take01/synced_data_nps_rate_10.csv"
    recording = read_recording(path)
    truth, time_s = recording.truth, recording.truth.time_s[::10]
    rng = np.random.default_rng(0)
    odometry_m = simulate_odometry(time_s, truth.xy_m[None, ::10], rng, 0.1, 0.01, 0.1)[0]
    raw = pd.read_csv(path)
    fixes = Track(raw.time.to_numpy() / 1000, raw[["x_5g", "y_5g"]].to_numpy())
    result = fuse(fixes, Track(time_s, rotate(odometry_m, 1.0)))
    scores = evaluate_tracks(result.track, truth)
    assert result.clock_offset_s == pytest.approx(1.85, abs=0.5)
    assert scores["mean"] < evaluate_tracks(fixes, truth)["mean"] / 2
    assert scores["coverage95"] > 0.9 and scores["radius95"] < 2.5


def test_three_fixes_in_a_line_do_not_pass_for_precise_ones():
    track = fuse(Track(np.arange(3.0), np.outer(np.arange(3.0), (1, 0)))).track
    assert track.sigma_m.min() > 0.6


def online_scores(truth, fixes, odometry=None):
    return evaluate_tracks(fuse(fixes, odometry, online=True).track, truth)


def test_online_finds_the_error_of_fixes_that_state_none():
    truth, fixes, odometry = walk(error_m=6.0)
    fixes = dataclasses.replace(fixes, sigma_m=None)
    assert fuse(fixes, odometry, online=True).noise.fix_sigma_m == pytest.approx(6, rel=0.3)
    scores = online_scores(truth, fixes, odometry)
    assert scores["ate"] < 4.2 and scores["coverage95"] > 0.9


def test_online_sigma_allows_for_errors_that_fixes_share():
    truth, fixes, odometry = walk(duration_s=300, error_m=0.1)
    slow = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(300, 2)), axis=0)
    fixes = Track(fixes.time_s, fixes.xy_m + 3 * slow / slow.std(), np.full(300, 3.0))
    assert online_scores(truth, fixes, odometry)["coverage95"] > 0.9


def test_online_trusts_poor_odometry_less():
    truth, fixes, odometry = walk(2, drift=1.0, error_m=0.1)
    dead_reckoning_m = np.sqrt(2 * 0.4)  # At that drift, 0.4 s after an exact fix.
    assert online_scores(truth, fixes, odometry)["ate"] < dead_reckoning_m / 2


def test_online_fixes_alone_keep_up_with_a_vehicle():
    time_s = np.arange(120.0)
    truth = Track(time_s, 12 * np.column_stack([np.cos(time_s / 3), np.sin(time_s / 3)]))
    scores = online_scores(truth, simulate_fixes(truth, Network()))
    assert scores["ate"] < 1.6 and scores["coverage95"] > 0.9


def test_the_scatter_of_fast_fixes_does_not_pass_for_outliers():
    truth, fixes, odometry = walk(duration_s=60, rate_hz=10)
    fixes = dataclasses.replace(fixes, sigma_m=None)
    assert evaluate_tracks(fuse(fixes, odometry).track, truth)["ate"] < 0.4
    assert fuse(fixes, odometry, noise=Noise(correlated_share=0.9)).rejected < 10


def test_a_missing_or_lone_floor_does_not_reach_the_track():
    floors = np.array([None, "F1", "F1", "F3", "F1", None, "F2", "F2"], object)
    fixes = Track(np.arange(8.0), np.zeros((8, 2)), floor=floors)
    assert list(fuse(fixes).track.floor) == ["F1"] * 6 + ["F2"] * 2
    online = fuse(fixes, online=True).track.floor
    assert list(online) == [None, "F1", "F1", "F3", "F1", "F1", "F2", "F2"]


def test_a_fix_that_never_changes_keeps_its_stated_doubt():
    fixes = Track(2 * np.arange(200.0), np.full((200, 2), 4.0), np.full(200, 3.0))
    assert fuse(fixes).track.sigma_m.min() > 2


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize(("duration_s", "walks"), [(30, 24), (400, 3)])
def test_fingerprint_fixes_that_state_no_sigma_are_covered(online, duration_s, walks):
    def fingerprinted(seed):
        """Each 15 m square answers with a surveyed spot of its own, some metres off."""
        truth, fixes, odometry = walk(seed, duration_s, rate_hz=0.5, error_m=1.0)
        squares, index = np.unique(fixes.xy_m // 15, axis=0, return_inverse=True)
        rng = np.random.default_rng(seed)
        spots_m = 15 * squares + 7.5 + rng.normal(0, 4, squares.shape)
        xy_m = spots_m[index] + rng.normal(0, 1, fixes.xy_m.shape)
        return truth, (Track(fixes.time_s, xy_m, name=truth.name), odometry)

    truths, pairs = zip(*map(fingerprinted, range(walks)), strict=True)
    scores = evaluate_tracks([result.track for result in fuse_all(pairs, online=online)], truths)
    assert scores["coverage95"] > 0.88 and scores["radius95"] < 25


def test_even_fixes_that_state_no_sigma_earn_a_tight_one():
    _, fixes, odometry = walk(rate_hz=2)
    fixes = dataclasses.replace(fixes, sigma_m=None)
    assert np.median(fuse(fixes, odometry).track.sigma_m) < 0.6
    assert np.median(fuse(fixes, odometry, online=True).track.sigma_m) < 1.5


def precise_walk(seed, rate_hz, with_odometry=True):
    truth, fixes, odometry = walk(seed, 100, error_m=0.03, rate_hz=rate_hz)
    return truth, Track(fixes.time_s, fixes.xy_m), odometry if with_odometry else None


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize("with_odometry", [True, False])
@pytest.mark.parametrize(("rate_hz", "widest_m"), [(0.2, 5), (1, 0.8), (10, 0.1)])
def test_precise_fixes_that_state_no_sigma_are_not_spoilt(rate_hz, widest_m, with_odometry):
    walks = [precise_walk(seed, rate_hz, with_odometry) for seed in range(3)]
    results = fuse_all([w[1:] for w in walks], clock_offset_s=0)
    for (truth, fixes, _), (track, *_) in zip(walks, results, strict=True):
        inside = track.take(track.time_s <= fixes.time_s[-1])
        error_m = errors(inside, truth)
        assert rms(error_m) < 1.15 * rms(errors(fixes.at(inside.time_s), truth))
        assert np.mean(error_m < 2.448 * inside.sigma_m) > 0.9
        assert np.median(track.sigma_m) < widest_m
    alone = fuse(*walks[2][1:], clock_offset_s=0).track
    np.testing.assert_array_equal(results[2].track.xy_m, alone.xy_m)


def test_online_follows_precise_fixes_but_not_a_bad_one():
    truth, fixes, odometry = precise_walk(0, 1)
    fixes.xy_m[95] += 30
    track, fuser = fuse(fixes, odometry, online=True).track, OnlineFuser()
    assert errors(track.at(fixes.time_s[5:95]), truth).max() < 0.15
    assert errors(track, truth)[25:].max() < 3
    for row in range(151):
        fuser.add_odometry(odometry.time_s[row], odometry.xy_m[row])
        if row % 5 == 0:
            fuser.add_fix(fixes.time_s[row // 5], fixes.xy_m[row // 5])
        np.testing.assert_allclose(fuser.estimate().xy_m, track.xy_m[row], rtol=0, atol=1e-8)


@pytest.mark.parametrize("online", [False, True])
def test_smooth_but_biased_fixes_keep_their_doubt(online):
    truth, fixes, odometry = precise_walk(0, 1)
    biased = Track(fixes.time_s, fixes.xy_m + 0.7 * np.sin(np.arange(100)[:, None] / (20, 30)))
    track = fuse(biased, odometry, online=online).track
    assert np.mean(errors(track, truth) < 2.448 * track.sigma_m) > 0.9
