import numpy as np
import pytest

from indoor_core import InputError, read_waypoints
from indoor_core.notes import collect_notes
from indoor_core.waypoints import possible_waypoints


def read(tmp_path, text):
    (tmp_path / "w.csv").write_text(text)
    with collect_notes() as notes:
        return read_waypoints(tmp_path / "w.csv"), notes


@pytest.mark.parametrize(
    "times",
    [("0,5", "9,5", "21"), ("0", "9", "21"), ("9:05:00", "9:05:09", "9:05:21"), ("0", "", "21")],
)
def test_times_under_an_unknown_name_are_not_lost(tmp_path, times):
    rows = "{};0;0\n{};10;0\n{};10;12\n".format(*times)
    with pytest.raises(InputError, match="'Uhr' looks like one"):
        read(tmp_path, "Uhr;X;Y\n" + rows)
    assert np.ptp(read(tmp_path, "Zeit;X;Y\n" + rows)[0].time_s[[0, 2]]) > 20


def test_other_columns_are_named_and_taken_for_no_times(tmp_path):
    text = "Punkt,Raum,id,x,y,floor\n1,Flur,10,0,0,1\n2,Aula,20,10,0,2\n3,Flur,35,10,12,4\n"
    waypoints, (text,) = read(tmp_path, text)
    assert np.isnan(waypoints.time_s).all() and list(waypoints.floor) == ["1", "2", "4"]
    assert all(name in text for name in ("Punkt", "Raum", "id"))


def test_notes_give_the_lines_of_the_file(tmp_path):
    text = "# Monday\ntime,x,y\n0,0,0\n\n5,,\n10,135,0\n20,13.5,12\n30,0,12\n"
    waypoints, (unplaced,) = read(tmp_path, text)
    with collect_notes() as notes:
        assert possible_waypoints(waypoints, 0.0, 30.0).time_s.tolist() == [0, 20, 30]
    assert "w.csv, line 5: left out" in unplaced and "w.csv, line 6: left out" in notes[0]


def test_numbered_points_are_no_times_but_hours_and_minutes_are(tmp_path):
    assert len(read(tmp_path, "WP,distance,x,y\n10,0,0,0\n20,9,9,0\n30,21,9,12\n")[0]) == 3
    with pytest.raises(InputError, match="'Uhrzeit' looks like one"):
        read(tmp_path, "Uhrzeit;X;Y\n10:01;0;0\n10:02;9;0\n10:04;9;12\n")
