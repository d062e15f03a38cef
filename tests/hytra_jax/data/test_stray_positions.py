import numpy as np
import pandas as pd
import pytest

from hytra_jax import read_survey
from indoor_core.notes import collect_notes


def building(name, corner_m, count, seed=0, gate_m=None):
    """A simulated survey of 60 x 40 m, with eight access points of its own."""
    rng = np.random.default_rng(seed)
    xy_m, sources_m = (rng.random((size, 2)) * (60, 40) for size in (count, 8))
    xy_m = xy_m if gate_m is None else np.vstack([xy_m, gate_m])
    distance_m = np.linalg.norm(xy_m[:, None] - sources_m, axis=2) + 1
    rss_dbm = rng.normal(-30 - 28 * np.log10(distance_m), 4).round()
    table = pd.DataFrame(np.where(rss_dbm > -95, rss_dbm, np.nan)).add_prefix(name)
    return table.assign(x=xy_m[:, 0] + corner_m[0], y=xy_m[:, 1] + corner_m[1])


def left_out(table, tmp_path):
    table.to_csv(tmp_path / "survey.csv", index=False)
    with collect_notes() as notes:
        xy_m = read_survey(tmp_path / "survey.csv").xy_m
    return np.flatnonzero(np.isnan(xy_m[:, 0])).tolist(), " ".join(notes)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("count", [15, 300])
def test_slips_are_named_and_left_out(tmp_path, seed, count):
    table = building("ap", (0, 0), count, seed)
    table.loc[3, "x"], table.loc[7, "y"], table.loc[9, "x"] = 1e5, 2731, 412.5
    rows, notes = left_out(table, tmp_path)
    assert rows == [3, 7, 9] and "survey.csv, line 5, line 9, line 11:" in notes


@pytest.mark.parametrize("seed", range(5))
def test_far_buildings_a_lone_hut_and_a_gate_are_kept(tmp_path, seed):
    main = building("main", (0, 0), 200, seed, gate_m=(160, 20))
    table = pd.concat([main, building("far", (3000, 0), 12), building("hut", (0, 900), 1)])
    table["hotspot"] = -35  # The surveyor's own goes everywhere.
    assert left_out(table, tmp_path) == ([], "")


def test_one_slip_that_is_copied_down_is_no_wing(tmp_path):
    table = building("ap", (0, 0), 300)
    table.loc[:4, "x"] = 9999
    assert left_out(table, tmp_path)[0] == list(range(5))


def test_zeros_among_projected_metres_are_left_out(tmp_path):
    table = building("ap", (566_000, 5_932_000), 100)
    table.loc[:29, ["x", "y"]] = 0
    assert left_out(table, tmp_path)[0] == list(range(30))


def test_zero_swapped_and_mistyped_degrees_are_named(tmp_path):
    table = building("ap", (0, 0), 60)
    table["lon"], table["lat"] = 11.5 + table.pop("x") / 74e3, 48.1 + table.pop("y") / 111e3
    table.loc[0, ["lon", "lat"]] = 0
    table.loc[1:4, ["lon", "lat"]] = table.loc[1:4, ["lat", "lon"]].to_numpy()
    table.loc[5, "lat"], table.loc[6, "lat"] = 481.0, 48.2
    rows, notes = left_out(table, tmp_path)
    assert rows == list(range(7)) and all(f"line {row + 2}" in notes for row in rows)


def test_a_long_table_names_the_scans_first_line(tmp_path):
    table = building("ap", (0, 0), 30).rename_axis("scan").reset_index()
    table.loc[2, "x"] = 5000
    table = table.melt(["scan", "x", "y"], var_name="bssid", value_name="rssi")
    rows, notes = left_out(table.sort_values("scan"), tmp_path)
    assert rows == [2] and "line 18:" in notes


def test_real_surveys_lose_no_position(real_data):
    for path in [*real_data.glob("surveys/*_train.csv"), *real_data.glob("samples/sod/*.csv")]:
        assert np.isfinite(read_survey(path).xy_m).all()
