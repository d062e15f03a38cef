import dataclasses

import numpy as np
import pytest
from condition_rows import fusion as conditions

from fusion import OnlineFuser, fuse
from indoor_core import InputError, Track
from indoor_core.notes import collect_notes
from odometry_jax import Odometer

MODES = pytest.mark.parametrize("online", [False, True])


def altered(*alterations, drift=0.15, error_m=0.1, rate_hz=5):
    case = conditions.simulated_walks(error_m, rate_hz, drift, False, 1, seed=7)[0]
    for alter in alterations:
        case = alter(case, np.random.default_rng(0))
    return case


def errors(track, case):
    return np.hypot(*(track.xy_m - case.truth.at(track.time_s).xy_m).T)


def scaled(track, factor):
    return dataclasses.replace(track, xy_m=track.xy_m * factor)


def step_by_step(fixes, odometry):
    fuser = OnlineFuser()
    for time_s, xy_m, moved_m in zip(
        fixes.time_s, fixes.xy_m, odometry.at(fixes.time_s).xy_m, strict=True
    ):
        fuser.add_odometry(time_s, moved_m)
        fuser.add_fix(time_s, xy_m)
        fuser.estimate()
    return fuser


def test_the_quick_conditions_keep_their_promises(tmp_path):
    rows = list(conditions.rows(True, tmp_path))
    assert len(rows) == 10
    assert [(row.condition, row.mode, row.failures()) for row in rows if row.failures()] == []


@pytest.mark.parametrize(
    ("alter", "kind", "spell_s", "worst_m"),
    [
        (conditions.zeros, "frozen", (40, 55), 1),
        (conditions.zeros_at_first, "frozen", (0, 5), 1.5),
        (conditions.frozen, "frozen", (40, 55), 1),
        (conditions.biased, "biased", (40, 48), 0.4),
        (conditions.trolley, "odometry", (40, 70), 0.4),
        (conditions.wheelchair, "odometry", (0, 120), 0.4),
    ],
)
def test_a_fault_is_set_aside_and_reported_with_its_times(alter, kind, spell_s, worst_m):
    case = altered(alter)
    with collect_notes() as notes:
        result = fuse(dataclasses.replace(case.fixes, name="walk"), case.odometry)
    (fault,) = result.set_aside
    assert fault.kind == kind and fault.start_s == pytest.approx(spell_s[0], abs=0.5)
    # On a straight, precise fixes cannot show that the odometry is back.
    assert fault.end_s == pytest.approx(spell_s[1], abs=10 if kind == "odometry" else 0.5)
    assert len(notes) == 1 and notes[0].startswith("walk: Set aside")
    assert f"from {fault.start_s:.1f} to {fault.end_s:.1f} s" in notes[0]
    assert errors(result.track, case).max() < worst_m


@MODES
def test_frequent_wild_fixes_from_the_start_do_not_pass_for_a_bias(online):
    case = altered(conditions.wild)
    case.fixes.xy_m[:2] += (12, 5)
    assert errors(fuse(case.fixes, case.odometry, online=online).track, case)[-1000:].max() < 1


@MODES
def test_zeros_among_utm_coordinates_count_as_if_deleted(online):
    case = altered()
    fixes = dataclasses.replace(case.fixes, xy_m=case.fixes.xy_m + np.array([566e3, 5932e3]))
    lost = (fixes.time_s >= 40) & (fixes.time_s < 55)
    want = fuse(fixes.take(~lost), case.odometry, online=online).track
    fixes.xy_m[lost] = 0
    got = fuse(fixes, case.odometry, online=online)
    assert got.rejected == lost.sum()
    assert np.abs(got.track.xy_m - want.xy_m).max() < 0.5 and got.track.sigma_m[100:].max() < 3


@MODES
@pytest.mark.parametrize("drift", [0.15, None])
def test_a_walker_who_stands_on_one_fix_stays_there(online, drift):
    case = altered(conditions.standing, drift=drift)
    assert errors(fuse(case.fixes, case.odometry, online=online).track, case).max() < 0.6


@MODES
def test_odometry_is_used_again_after_a_change_of_grip(online):
    case = altered(conditions.new_grip)
    fixes = case.fixes.take(case.fixes.time_s < 100)
    assert errors(fuse(fixes, case.odometry, online=online).track, case).max() < 4


def test_step_by_step_reports_what_it_set_aside():
    case = altered(conditions.zeros, rate_hz=1)
    frozen = [
        fault
        for fault in step_by_step(case.fixes, case.odometry).set_aside()
        if fault.kind == "frozen"
    ]
    assert frozen == [("frozen", 40, 54)]


@MODES
@pytest.mark.parametrize(
    ("factor", "remedy"),
    [
        (1000, r"x \(mm\)"),
        (100, r"x \(cm\)"),
        (3.28, r"x \(ft\)"),
        (1e-3, r"x \(km\)"),
        (1e-5, "latitude"),
    ],
)
def test_fixes_in_another_unit_are_refused(online, factor, remedy):
    case = altered(error_m=1, rate_hz=1)
    with pytest.raises(InputError, match=f"unit of the fixes .*{remedy}"):
        fuse(scaled(case.fixes, factor), case.odometry, online=online)


@pytest.mark.parametrize("leaps", [False, True])
def test_fingerprints_that_stick_or_leap_are_not_taken_for_another_unit(leaps):
    time_s = np.arange(12.0)
    walked_m = np.outer(time_s, (1.2, 0))
    fixes_m = np.outer(np.round(time_s / 4), (20, 0)) if leaps else 0.15 * walked_m
    fixes = Track(time_s, np.random.default_rng(0).normal(fixes_m, 0.1))
    assert len(fuse(fixes, Track(time_s, walked_m)).track) == 12


def test_a_wild_one_among_slow_fixes_is_not_taken_for_a_sprint():
    worst_m = []
    for case in conditions.simulated_walks(1, 0.2, 0.3, True, 12, seed=7):
        case.fixes.xy_m[15] += (15, 10)
        track = fuse(case.fixes, case.odometry, online=True).track
        worst_m.append(errors(track, case)[track.time_s > 70].max())
    assert np.mean(np.array(worst_m) < 8) > 0.8


def test_real_wifi_fixes_are_covered_with_or_without_a_sigma(real_data):
    rows = conditions.wifi_rows(real_data / "ilc_beacons", Odometer.load().track)
    assert [row.condition for row in rows if row.coverage < 0.9] == []


def test_the_wrong_unit_is_blamed_on_the_odometry_or_found_step_by_step():
    case = altered(rate_hz=1)
    with pytest.raises(InputError, match="unit of the odometry is mm"):
        fuse(case.fixes, scaled(case.odometry, 1000))
    with pytest.raises(InputError, match="unit of the fixes is mm"):
        step_by_step(scaled(case.fixes, 1000), case.odometry)


@MODES
@pytest.mark.parametrize(("error_m", "drift"), [(0.03, 0.3), (0.3, 1.5), (3, 0.3)])
def test_odometry_does_no_harm(online, error_m, drift):
    totals_m = np.zeros(3)
    for case in conditions.simulated_walks(error_m, 1, drift, False, 12, seed=7):
        tracks = [fuse(case.fixes, o, online=online).track for o in (case.odometry, None)]
        totals_m += [errors(t.at(case.fixes.time_s), case).mean() for t in (*tracks, case.fixes)]
    both_m, alone_m, raw_m = totals_m
    assert both_m < 1.05 * alone_m and max(both_m, alone_m) < 1.05 * raw_m
