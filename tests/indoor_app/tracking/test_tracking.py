import dataclasses
import io
import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from condition_rows.tracking_faults import on_a_faint_phone, on_a_trolley

import indoor_core
from indoor_app.demo import simulated_site
from indoor_app.tracking import Layout, Start, Tracker, read_plans
from indoor_app.tracking.chunks import SensorChunk
from indoor_app.tracking.holdout import split_walks
from indoor_app.tracking.sensors import StepMaker
from indoor_app.tracking.survey import between
from indoor_core import InputError, Recording, Scan, Track, evaluate_tracks
from indoor_core.notes import collect_notes
from indoor_core.simulators.five_g import Network, simulate_fixes

SITE, NORTH = simulated_site.DemoSite(), simulated_site.BUILDINGS[0]


@pytest.fixture(scope="module")
def workdir(venue):
    return venue


@pytest.fixture(scope="module")
def tracker(workdir):
    return Tracker.load(workdir)


@pytest.fixture(scope="module")
def walk():
    return SITE.walk(NORTH, [2, 3], 1, seed=11)


def scores(tracker, walk, online=False, **changes):
    (track,) = tracker.track([dataclasses.replace(walk, **changes)], online)
    return evaluate_tracks(track, walk.truth.take(slice(100 * online, None, 25)))


def assert_same(first, second):
    for field in ("time_s", "xy_m", "sigma_m", "floor"):
        np.testing.assert_array_equal(getattr(first, field), getattr(second, field))


def with_fixes(walk, **changes):
    network = Network(error_m=1.0, rate_hz=1.0)
    fixes = simulate_fixes(walk.truth, network, np.random.default_rng(0))
    return dataclasses.replace(walk, fixes=dataclasses.replace(fixes, floor=None), **changes)


def test_the_report_compares_methods_on_held_out_walks(workdir, tracker):
    metrics = json.loads((workdir / "metrics.json").read_text())
    methods = metrics["methods"]
    assert metrics["scored_on"] == "held-out" and len(methods) == 8
    assert metrics["mean"] == methods["WiFi + odometry + plan, smoother"]["mean"]
    assert metrics["mean"] < methods["classical"]["mean"] < methods["13-NN alone"]["mean"]
    assert "held out of the survey" in (workdir / "report.html").read_text()
    np.testing.assert_allclose(tracker.layout.height_m, [0, 3.5, 7], atol=0.5)


@pytest.mark.parametrize("online", [False, True])
def test_follows_stairs_from_an_unknown_start(tracker, walk, online):
    found = scores(tracker, walk, online)
    assert found["matched"] == found["total"]
    assert found["mean"] < 2 and found["floor_hit"] > 0.93 and found["coverage95"] > 0.9


def test_works_without_barometer_compass_or_imu(tracker, walk):
    no_compass = dataclasses.replace(walk.imu, attitude_wxyz=None, mag_ut=None)
    for changes, limit_m in [({"pressure": None}, 2), ({"imu": no_compass}, 2), ({"imu": None}, 5)]:
        found = scores(tracker, walk, **changes)
        assert found["mean"] < limit_m and found["floor_hit"] > 0.85, changes


def test_imu_with_fixes_needs_no_wifi(tracker, walk):
    found = scores(tracker, with_fixes(walk, scans=()))
    assert found["mean"] < 0.8 and found["coverage95"] > 0.85


def test_a_trolley_is_named_and_costs_no_more_than_the_imu(tracker, walk):
    with collect_notes() as notes:
        riding = scores(tracker, on_a_trolley(walk))
    assert riding["mean"] < 1.15 * scores(tracker, walk, imu=None)["mean"]
    assert riding["coverage95"] > 0.9
    assert len(notes) == 1 and notes[0].startswith("walk: the odometry was set aside from ")


def test_a_faint_phone_is_not_put_outside_a_building_without_a_plan(tracker, walk):
    unplanned = dataclasses.replace(tracker, layout=tracker.layout.without_plan())
    with collect_notes() as notes:
        found = scores(unplanned, on_a_faint_phone(walk), imu=None)
    assert found["mean"] < 3 and found["coverage95"] > 0.9 and not notes


@pytest.mark.parametrize("online", [False, True])
def test_the_region_covers_a_walk_in_the_street(tracker, online):
    corners_m = np.array([[0, 88.0, 0], [36, 88, 0]])
    street = SITE.walk_along(corners_m, np.random.default_rng(0), seed=0)
    with collect_notes() as notes:
        assert scores(tracker, street, online)["coverage95"] > 0.9
    assert any("outside the survey" in note for note in notes)


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize(("first", "value_m"), [(0, 0.0), (8, 0.0), (8, -1.0), (8, 9999.0)])
def test_a_value_that_means_no_fix_is_named_and_left_out(tracker, walk, first, value_m, online):
    short = between(with_fixes(walk, scans=()), 0, 30)
    xy_m, spell = short.fixes.xy_m.copy(), slice(first, first + 12)
    xy_m[spell] = value_m
    spoilt, deleted = (
        dataclasses.replace(short, fixes=fixes)
        for fixes in (
            dataclasses.replace(short.fixes, xy_m=xy_m),
            short.fixes.take(np.delete(np.arange(len(xy_m)), spell)),
        )
    )
    with collect_notes() as notes:
        found, wanted = tracker.track([spoilt, deleted], online)
    assert np.hypot(*(found.at(wanted.time_s).xy_m - wanted.xy_m).T).mean() < 0.3
    assert len(found) <= len(wanted) + 2  # Online, the very first (0, 0) stands until the second.
    assert any(f"to {first + 11}" in note and "means no fix" in note for note in notes)


def test_bridges_silences_at_the_start_and_in_the_imu(tracker, walk):
    imu = {k: np.delete(v, slice(2000, 2400), axis=0) for k, v in vars(walk.imu).items()}
    scans = tuple(scan for scan in walk.scans if scan.time_s > 25)
    found = scores(tracker, walk, scans=scans, imu=indoor_core.Imu(**imu))
    assert found["matched"] == found["total"] and found["mean"] < 3 and found["coverage95"] > 0.9


def test_stale_empty_and_strange_scans_change_nothing(tracker, walk):
    short = between(walk, 0, 20)
    stamped = [Scan(s.time_s, s.rss_dbm, dict.fromkeys(s.rss_dbm, s.time_s)) for s in short.scans]
    noisy = [
        extra
        for scan in stamped[:-1]
        for extra in (
            scan,
            dataclasses.replace(scan, time_s=scan.time_s + 0.5),
            Scan(scan.time_s + 1, {}),
            Scan(scan.time_s + 1.5, {"never:surveyed": -40}),
        )
    ]
    pair = [dataclasses.replace(short, scans=tuple(scans)) for scans in (stamped[:-1], noisy)]
    for online in (False, True):
        assert_same(*tracker.track(pair, online))


@pytest.mark.parametrize("piece_s", [0.13, 7.0])
def test_a_stream_gives_the_online_track(tracker, walk, piece_s):
    short, stream, rows = between(with_fixes(walk), 0, 15), tracker.stream(), []
    for start_s in np.arange(-1e-3, 15, piece_s):
        piece = between(short, start_s, start_s + piece_s - 1e-9)
        rows.append(stream.push(piece.imu, piece.scans, piece.pressure, piece.fixes))
    assert sum(map(len, rows)) >= 29 and stream.located
    rows.append(stream.finish())
    fields = ("time_s", "xy_m", "sigma_m", "floor")
    joined = Track(*(np.concatenate([getattr(part, name) for part in rows]) for name in fields))
    assert_same(joined, tracker.track([short], online=True)[0])
    with pytest.raises(InputError, match="finished"):
        stream.push()


def test_cutting_the_input_changes_no_older_online_row(tracker, walk):
    long, short = tracker.track([between(walk, 0, 20), between(walk, 0, 10)], online=True)
    assert_same(long.take(long.time_s <= 9.5), short.take(short.time_s <= 9.5))


def test_no_row_is_made_up_before_the_first_scan_or_without_any(
    tracker, walk, hytra, workdir, tmp_path
):
    short = between(walk, 0, 12)
    late = dataclasses.replace(short, scans=tuple(s for s in short.scans if s.time_s > 5))
    deaf = dataclasses.replace(short, scans=())
    online, nothing = tracker.track([late, deaf], online=True)
    assert 0 <= online.time_s[0] - late.scans[0].time_s < 0.5 and not nothing
    smoothed, nothing = tracker.track([late, deaf])
    assert smoothed.time_s[0] == 0 and not nothing
    indoor_core.write_recording(deaf, tmp_path / "deaf.csv")
    with pytest.raises(InputError, match="Nothing places"):
        hytra("track", tmp_path / "deaf.csv", f"--model={workdir}")


@pytest.mark.parametrize("online", [False, True])
def test_a_long_silence_has_no_rows_and_the_walk_begins_afresh(tracker, walk, online):
    first, last = walk.scans[:3], walk.scans[-3:]
    later = [dataclasses.replace(scan, time_s=scan.time_s + 5 * 3600) for scan in last]
    (track,) = tracker.track([Recording("two", scans=(*first, *later))], online)
    assert len(track) < 30 and [track.floor[0], track.floor[-1]] == ["2", "3"]
    after = track.take(track.time_s > 3600)
    assert after.floor[0] == "3" and abs(after.time_s[0] - later[0].time_s) <= 0.5


def test_of_two_scans_in_a_step_an_unknown_one_does_not_win(tracker, walk):
    known = Scan(0.1, walk.scans[0].rss_dbm)
    strange = Scan(0.2, {f"other{n}": -50.0 for n in range(200)})
    pair = [Recording("walk", scans=scans) for scans in [(known,), (known, strange)]]
    alone, both = tracker.track(pair)
    assert len(alone)
    assert_same(alone, both)


def test_a_scan_heard_just_before_the_imu_starts_has_the_compass(tracker, walk):
    maker = StepMaker(tracker.layout, tracker.wifi, tracker.odometer, hindsight=True)
    heard = walk.scans[0].rss_dbm
    scan = Scan(0.9, heard, dict.fromkeys(heard, -1.0))
    maker.put(SensorChunk(between(walk, 0.47, 3).imu, [scan]))
    first = next(maker.steps(finish=True)).step
    assert first.seen and first.compass


def test_a_stream_from_a_named_start_needs_no_scan_and_no_compass(tracker, walk):
    truth, imu = walk.truth, dataclasses.replace(between(walk, 0, 15).imu, attitude_wxyz=None)
    away_m = truth.xy_m - truth.xy_m[0]
    heading_deg = np.degrees(np.arctan2(*away_m[np.argmax(np.hypot(*away_m.T) > 2)]))
    start = Start(tuple(truth.xy_m[0]), "2", heading_deg=heading_deg)
    for venue in (tracker, Tracker.in_the_open(tracker.odometer, start)):
        rows = venue.stream(start).push(imu)
        assert rows.time_s[0] == 0 and set(rows.floor) == {"2"}
        assert np.hypot(*(rows.xy_m - truth.at(rows.time_s).xy_m).T).max() < 3
    with pytest.raises(InputError, match="floors: 1, 2, 3"):
        tracker.stream(start._replace(floor="9"))


def test_a_stream_survives_a_refused_piece(tracker, walk):
    stream, first = tracker.stream(), between(walk, 0, 5)
    stream.push(first.imu, first.scans)
    with pytest.raises(InputError, match="must increase"):
        stream.push(first.imu)
    with pytest.raises(InputError, match="one clock"):
        stream.push(scans=[Scan(1.7e9 + n, {"a": -50}) for n in range(3)])
    with pytest.raises(InputError, match="dBm"):
        stream.push(scans=[Scan(6, {"a": 70})])
    assert stream.push(between(walk, 5.01, 8).imu).time_s[-1] == 7.5


def test_the_command_never_reads_waypoints(hytra, workdir, walk, tmp_path):
    indoor_core.write_recording(between(walk, 0, 12), tmp_path / "mine.csv")
    first = hytra("track", tmp_path, f"--model={workdir}", f"--plot={tmp_path / 'plan.png'}")
    (tmp_path / "mine.waypoints.csv").write_text("unreadable")
    assert hytra("track", tmp_path / "mine.csv", f"--model={workdir}") == first
    frame = pd.read_csv(io.StringIO(first))
    assert list(frame) == ["time", "x", "y", "sigma", "floor", "trajectory"]
    assert set(frame["trajectory"]) == {"mine"} and set(frame["floor"]) == {2}
    assert (tmp_path / "plan.png").stat().st_size > 10_000
    assert "var_x" in hytra("odometry", tmp_path / "mine.csv", f"--model={workdir}")
    assert ",ok," in hytra("locate", tmp_path / "mine.wifi.csv", f"--model={workdir}")


def test_a_recording_without_sensors_is_refused(tracker):
    with pytest.raises(InputError, match="empty has no IMU"):
        tracker.track([Recording("empty")])


def test_a_single_walk_can_spare_a_part():
    walk = SITE.walk(NORTH, [1], 6, seed=3)
    split = split_walks([walk], Layout.of({}, [walk.waypoints]), 0.2, seed=0)
    assert 0 < split.held_out.sum() < len(split.walks) / 2


@pytest.mark.parametrize("seed", range(4))
def test_the_fit_sees_neither_a_held_out_route_nor_one_of_the_phones(seed):
    rng, scans, walks = np.random.default_rng(seed), (Scan(1.0, {"a": -50}),), []
    for route, phone in itertools.product(range(10), "ABC"):
        ends_m = np.array([[0, 10.0 * route], [20, 10.0 * route]]) + rng.normal(0, 0.3, (2, 2))
        marks = Track(np.array([0.0, 15.0]), rng.permutation(ends_m))
        walks.append(Recording(str(route), scans=scans, waypoints=marks, device=phone))
    split = split_walks(walks, Layout.of({}, [walk.waypoints for walk in walks]), 0.15, seed)
    fitted, held_out = split.take(split.fitted), split.take(split.held_out)
    assert len(held_out) == 6 and len(fitted) == 16
    assert not {walk.name for walk in fitted} & {walk.name for walk in held_out}
    assert len({walk.device for walk in fitted}) == 2


def test_plans_must_share_the_waypoints_names_and_frame(workdir, walk, tmp_path):
    shutil.copy(workdir.parent / "survey" / "floor_2.geojson", tmp_path / "F2.geojson")
    with pytest.raises(InputError, match="Name each plan"):
        read_plans(tmp_path, [walk])
    (tmp_path / "F2.geojson").rename(tmp_path / "2.geojson")
    elsewhere = dataclasses.replace(walk.waypoints, xy_m=walk.waypoints.xy_m + 500)
    with pytest.raises(InputError, match="one frame"):
        Layout.of(read_plans(tmp_path, [walk]), [elsewhere])


@pytest.mark.parametrize(
    ("stem", "sigma_m"), [("Freq1_s_err1m", 1.0), ("Freq5_s_err3", 3.0), ("Freq10_s_err5", 5.0)]
)
def test_zero2four_climbs_from_the_ground_to_the_fourth_floor(real_data, tracker, stem, sigma_m):
    folder = real_data / "l5in_ipin21"
    walk = indoor_core.read_recording(folder / "SensorLog/Zero2fourExperiment")
    fixes = indoor_core.read_track(folder / f"SimulationResult/Zero2fourExperiment/{stem}.csv")
    fixes = dataclasses.replace(fixes, sigma_m=np.full(len(fixes), sigma_m))
    building = Tracker(Layout.of(read_plans(folder)), tracker.odometer)
    for seed in range(3):
        (track,) = building.track([dataclasses.replace(walk, fixes=fixes)], seed=seed)
        floors = track.at(walk.waypoints.time_s).floor.tolist()
        assert floors == ["EG"] * 3 + ["1OG"] * 3 + ["4OG"] * 4
        assert evaluate_tracks(track, walk.truth)["mean"] < sigma_m


def test_a_travelling_hotspot_among_unknown_radios_places_nobody(tracker, walk):
    unknown_radios = {f"other{n}": -50.0 - n for n in range(30)}
    heard = [unknown_radios | {SITE.access_points[0]: -45}, unknown_radios | walk.scans[0].rss_dbm]
    travelled, at_home = tracker.track([Recording("w", scans=(Scan(0.0, h),)) for h in heard])
    assert at_home and not travelled
