import numpy as np

from hytra_jax import Scans, fresh_scans
from hytra_jax.data.deduplicate import FreshReadings
from hytra_jax.radio_map.grouping import by_radio, group_radios
from indoor_core import Recording, Scan


def fresh(*scans):
    return fresh_scans(Recording("walk", scans=scans))


def test_a_reading_counts_once_and_at_its_last_seen_time():
    seen_s = {"a": 8.0, "b": 9.0, "c": 9.5}
    rss_dbm = dict.fromkeys(seen_s, -60)
    jittered = {name: time_s + 0.002 for name, time_s in seen_s.items()}
    survey = fresh(
        Scan(10, rss_dbm, seen_s),
        Scan(11, rss_dbm, jittered),
        Scan(12, rss_dbm, seen_s | {"b": 11.5}),
    )
    assert survey.scans.counts.tolist() == [3, 0, 1]
    assert survey.labels["time"].tolist() == [9, 11, 11.5]


def test_an_old_list_is_empty_but_a_slow_scan_is_not():
    survey = fresh(Scan(1000, {"a": -60}, {"a": 100}), Scan(1030, {"a": -60}, {"a": 1022}))
    assert survey.scans.counts.tolist() == [0, 1]


def test_without_last_seen_times_only_an_unchanged_list_is_stale():
    lists = [{"a": -60, "b": -70}] * 3 + [{"a": -60, "b": -71}]
    assert fresh(*map(Scan, range(4), lists)).scans.counts.tolist() == [2, 0, 0, 2]
    assert len(fresh()) == 0


def test_bssids_of_one_radio_merge_and_rare_ones_are_dropped():
    rng = np.random.default_rng(0)
    same_radio, neighbour = ("00:11:22:33:44:50", "06:11:22:33:44:51"), "00:11:22:33:44:60"
    rows = [
        {same_radio[0]: one, same_radio[1]: one - 1, neighbour: other}
        for one, other in rng.integers(-80, -50, (20, 2))
    ]
    scans = Scans.from_dicts([*rows, {"passer-by": -50}])
    radio_of = dict(zip(scans.access_points, group_radios(scans), strict=True))
    assert radio_of[same_radio[0]] == radio_of[same_radio[1]] != radio_of[neighbour]
    assert radio_of["passer-by"] == -1
    _, radio, rss_dbm = by_radio(scans.take(np.array([0])), radio_of)
    assert rss_dbm[radio == radio_of[same_radio[0]]] == rows[0][same_radio[0]] - 0.5


def test_a_stale_reading_is_known_however_its_address_is_spelt():
    readings = FreshReadings()
    heard = {"02-0A-11-22-33-01": -50.0, "02-0A-11-22-33-02": -60.0}
    first = readings(Scan(100.0, heard, {"2:a:11:22:33:1": 99.0, "2:a:11:22:33:2": 20.0}))
    assert first.rss_dbm == {"02:0a:11:22:33:01": -50.0}
    assert not readings(Scan(102.0, {"020a11223301": -50.0}, {"020a11223301": 99.0})).rss_dbm
