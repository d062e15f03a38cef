import gzip
import json

import numpy as np
import pandas as pd
import pytest
from workbooks import rows_of, xlsx

from hytra_jax import Scans, read_survey
from hytra_jax.data.typed_surveys import warn_of_misspelt_rooms
from indoor_core import InputError, read_recording
from indoor_core.notes import collect_notes

A, B, C = "aa:00:00:00:00:01", "aa:00:00:00:00:02", "aa:00:00:00:00:03"
SCANS = [{A: -50, B: -71.5}, {B: -60, C: -80}, {A: -90}]


def as_dicts(scans):
    found = [{} for _ in range(len(scans))]
    for scan, index, dbm in zip(scans.scan, scans.access_point, scans.rss_dbm, strict=True):
        found[scan][scans.access_points[index]] = dbm
    return found


@pytest.fixture
def read(tmp_path):
    def read(text, name="survey.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_survey(tmp_path / name)

    return read


@pytest.mark.parametrize("silent", ["", "100", "-100", "-105", "-110", "-200", "0", "NaN"])
def test_every_way_of_writing_not_heard_reads_alike(read, silent):
    rows = "room,{A},{B},{C}\nhall,-50,-71.5,{s}\nlab,{s},-60,-80\nlab,-90,{s},{s}\n"
    assert as_dicts(read(rows.format(A=A, B=B, C=C, s=silent)).scans) == SCANS


def test_a_typed_survey_has_times_of_day(read):
    rows = f"time,room,{A},{B},{C}\n9:05,hall,-50,-71.5,\n9:07,lab,,-60,-80\n13:10,lab,-90,,\n"
    survey = read(rows)
    assert as_dicts(survey.scans) == SCANS
    assert survey.labels["time"].tolist() == [32700, 32820, 47400]
    with pytest.raises(InputError, match="hours:minutes or minutes:seconds"):
        read(rows.replace("9:05", "0:05"))


def test_a_spreadsheet_export_reads_like_a_clean_table(read):
    survey = read(
        f"Office survey\n\nFloorID;ECoord;NCoord;Notes;SampleTimes;Z;{C.upper()};{B};"
        f"{A.replace(':', '-')}\n"
        "F1;1,5;-2;door open;1;-3;;-71,5;-50\n;;;;;;;;\n"
        "f1;2,5;3;;2;-3;-80;-60;\nB1;9;4;;3;-6;;;-90\n"
    )
    assert as_dicts(survey.scans) == SCANS
    assert list(survey.keys("floor")) == ["f1", "f1", "b1"]
    np.testing.assert_array_equal(survey.xy_m, [[1.5, -2], [2.5, 3], [9, 4]])


@pytest.mark.parametrize(
    ("column", "keys"),
    [
        ("Scan", ["7", "7", "8", "8", "9"]),
        ("Scan", ["1", "1", "1", "1", "2"]),  # Counted afresh in each room.
        ("timestamp", [1700000000000 + ms for ms in (0, 3, 4000, 4002, 8000)]),
        ("time", ["0", "0", "0.4", "0.4", "2"]),
        ("Timestamp", [f"2024-03-01 10:00:0{s}" for s in (0, 0, 4, 4, 8)]),
    ],
)
def test_long_tables_are_grouped_into_scans(read, column, keys):
    rooms = ["hall", "hall", "lab", "lab", "lab"]
    rows = pd.DataFrame([(name.upper(), dbm) for scan in SCANS for name, dbm in scan.items()])
    table = pd.DataFrame({column: keys, "SSID": "a, b", "BSSID": rows[0], "RSSI (dBm)": rows[1]})
    survey = read(table.assign(Location=rooms).to_csv(index=False))
    assert as_dicts(survey.scans) == SCANS
    assert list(survey.labels["room"]) == ["hall", "lab", "lab"]


def test_quick_scans_in_one_room_stay_apart(read):
    survey = read(f"time,bssid,level\n0,{A},-50\n0,{B},-51\n0.5,{A},-52\n0.5,{B},-53\n")
    assert as_dicts(survey.scans) == [{A: -50, B: -51}, {A: -52, B: -53}]
    assert "floor" not in survey.labels


def test_find3_and_find_logs(read):
    lines = [
        {"t": 1700000000000, "d": "pixel", "l": "hall", "s": {"wifi": SCANS[0], "bluetooth": {}}},
        {"t": 1700000004000, "d": "pixel", "s": {"wifi": SCANS[1]}},
        {"location": "lab", "wifi-fingerprint": [{"mac": A, "rssi": -90}]},
    ]
    for text in ("\n\n".join(map(json.dumps, lines)), json.dumps(lines, indent=2)):
        survey = read(text, "log.json")
        assert as_dicts(survey.scans) == SCANS
        assert list(survey.keys("room")) == ["hall", None, "lab"]
        assert survey.labels["time"][1] == 1700000004
    with pytest.raises(InputError, match="line 2: not a FIND3"):
        read(json.dumps(lines[0]) + '\n{"s": 3}', "log.json")


def test_degrees_are_projected_but_metres_under_the_same_names_are_not(read):
    degrees = read(f"longitude,latitude,{A}\n9,53.5,-50\n9,53.501,-60\n")
    assert degrees.crs == "EPSG:32632"
    assert np.linalg.norm(np.diff(degrees.xy_m, axis=0)) == pytest.approx(111.3, abs=0.2)
    metres = read(f"LONGITUDE,LATITUDE,{A}\n9,53,-50\n19,58,-60\n")
    assert (metres.crs, metres.xy_m[1].tolist()) == (None, [19, 58])


def test_a_percentage_is_dropped_and_reported(caplog):
    assert as_dicts(Scans.from_dicts([{"A": -60, "C": 70}])) == [{"A": -60}]
    assert "left out 1 positive" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"room,{A},{B}\nhall,70,100\nlab,40,55\n", "only positive values.*dBm"),
        ("scan,bssid,rssi\n1,a,70\n1,b,40\n", "must be in dBm"),
        (f"room,{A},{B}\nhall,-50,-60\nlab,-5o,-61\n", f"line 3, column '{A}'"),
        (f"x,y,{A}\n1,2,-50\n3,,-60\n", "line 3: one coordinate"),
        (f"x,{A}\n1,-50\n", "only one coordinate"),
        (f"x,y,{A}\n9.0001,53.5,-50\n9.0002,53.5,-60\n", "not metres"),
        ("-50,-60,1\n-51,-61,2\n", "needs a header"),
        ("time,bssid,strength\n1,a,-50\n", "needs a column called 'rssi'"),
    ],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("bad", [{"a": -50}, [["a", -50]], [{"a": "loud"}], [{"a": [1, 2]}], None])
def test_scans_in_another_shape_are_refused(bad):
    with pytest.raises(InputError, match="list of scans"):
        Scans.from_dicts(bad)


@pytest.mark.parametrize("seed", range(5))
def test_bulk_operations_agree_with_dictionaries(seed):
    rng = np.random.default_rng(seed)
    dicts = [
        {f"ap{n}": int(rng.integers(-70, -60)) for n in rng.permutation(9)[: rng.integers(9)]}
        for _ in range(12)
    ]
    scans = Scans.concatenate([Scans.from_dicts(dicts[:5]), Scans.from_dicts(dicts[5:])])
    rows = rng.integers(12, size=20)
    assert as_dicts(scans.take(rows)) == [dicts[row] for row in rows]
    kept = {"ap7": 0, "ap2": 1, "new": 2}
    assert as_dicts(scans.known_to(kept)) == [{k: d[k] for k in d.keys() & kept} for d in dicts]
    for scan, index, dbm in zip(dicts, *scans.tokens(4), strict=True):
        loudest = sorted(scan, key=lambda name: (-scan[name], name))[:4]
        assert [scans.access_points[n] for n in index[dbm > -110]] == loudest


def test_sequences_stay_on_one_phone_and_stop_at_a_pause(read):
    survey = read(f"device,time,{A}\np,2,-52\nq,1,-61\np,1,-51\np,99,-53\nq,3,-62\n")
    assert list(survey.previous_scans()) == [2, -1, -1, -1, 1]


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("room", ["hall"] * 4),
        ("room,time", ["hall,2024-03-01 10:00"] * 4),  # A spreadsheet has dropped the seconds.
        ("room,take,scan", ["hall,1,1", "hall,1,1", "hall,2,1", "hall,2,1"]),
        ("room,time,scan", ["hall,0,1", "hall,0,1", "hall,90,1", "hall,90,1"]),
        ("room,scan", ["hall,1", ",1", "hall,2", ",2"]),
        ("room,time", ["hall,0", ",", "hall,4", ","]),
    ],
)
def test_repeated_scans_in_one_room_are_neither_merged_nor_cut(read, columns, cells):
    readings = [f"{A},-50", f"{B},-60", f"{B},-61", f"{A},-51"]
    rows = [f"{cell},{reading}" for cell, reading in zip(cells, readings, strict=True)]
    survey = read("\n".join([f"{columns},bssid,rssi", *rows]))
    assert as_dicts(survey.scans) == [{A: -50, B: -60}, {A: -51, B: -61}]
    assert list(survey.labels["room"]) == ["hall", "hall"]


def test_rows_that_were_saved_twice_stay_one_scan(read):
    survey = read(f"scan,bssid,rssi\n1,{A},-50\n1,{A},-50\n1,{B},-60\n1,{B},-60\n")
    assert as_dicts(survey.scans) == [{A: -50, B: -60}]


def test_other_negative_columns_are_no_access_points(read):
    survey = read(
        "x_coord,y_coord,mag_z,storey_below,east,ap1\n"
        "-30,-40,-41,-1,-50,-50\n-31,-45,-42,-2,12,-60\n-38,-42,-40,-1,7,-70\n-3,-4,-40,0,9,\n"
    )
    assert survey.scans.access_points == ("ap1",)
    assert survey.xy_m[0].tolist() == [-30, -40]


def test_any_faint_value_that_fills_the_gaps_is_not_heard(read):
    rows = f"room,{A},{B},{C}\nhall,-50,-71.5,-99\nlab,-99,-60,-80\nlab,-90,-99,-99\n"
    assert as_dicts(read(rows).scans) == SCANS


def test_spellings_of_addresses_and_labels(read):
    rows = "floor,AA0000000001,aa00.0000.0002,aa_00_00_00_00_03\n"
    survey = read(rows + "02,-50,-71.5,\nNA,,-60,-80\n-1.0,-90,,")
    assert as_dicts(survey.scans) == SCANS
    assert list(survey.keys("floor")) == ["2", None, "-1"]


def test_degrees_stay_degrees_with_a_missing_fix_or_a_second_site(read):
    spots = ["9,53.5", "9,53.5001", "9,53.5002", "0,0", "10,52", "10,52.0001"]
    survey = read(f"x,y,lon,lat,{A}\n" + "".join(f",,{spot},-50\n" for spot in spots))
    assert survey.xy_m[1, 1] - survey.xy_m[0, 1] == pytest.approx(11.1, abs=0.1)
    assert np.isnan(survey.xy_m[3]).all()


def test_a_find3_log_is_known_by_its_content(read):
    log = "\n".join(json.dumps({"l": "hall", "s": {"wifi": scan}}) for scan in SCANS)
    assert as_dicts(read(log, "log.txt").scans) == SCANS


def test_a_long_table_without_addresses_is_not_read_as_wide(read):
    with pytest.raises(InputError, match="needs a column called 'bssid'"):
        read("room,ssid,rssi\nhall,guest,-50\nhall,staff,-60\n")


@pytest.mark.parametrize("form", ["wide", "long", "dicts"])
def test_minus_100_is_a_reading_among_faint_ones_and_else_a_filler(read, form):
    given = [{A: -50, B: -97, C: -100}, {A: -97, B: -100, C: -100}, {A: -50, B: -60, C: -100}]
    wide = pd.DataFrame(given).rename_axis("scan")
    long = wide.stack().rename_axis(["scan", "bssid"]).rename("rssi")
    table = wide if form == "wide" else long
    scans = Scans.from_dicts(given) if form == "dicts" else read(table.to_csv()).scans
    assert as_dicts(scans) == [given[0], {A: -97}, {A: -50, B: -60}]


@pytest.mark.parametrize(
    ("header", "keys"),
    [
        ("time", [0, 0.3, 4, 4.3, 8]),
        ("time", [0, 0.06, 0.5, 0.56, 1]),
        ("time", [0, "", 4, "", 8]),
        ("time,scan", ["0,1", "0,1", "4,2", "4,2", "500,2"]),
    ],
)
def test_a_survey_and_a_recording_find_the_same_scans(read, tmp_path, header, keys):
    rows = [f"{name},{dbm}" for scan in SCANS for name, dbm in scan.items()]
    text = "".join(f"{key},{row}\n" for key, row in zip(keys, rows, strict=True))
    assert as_dicts(read(f"{header},bssid,rssi\n{text}").scans) == SCANS
    assert [scan.rss_dbm for scan in read_recording(tmp_path / "survey.csv").scans] == SCANS


def test_typed_units_and_marks_for_not_heard(read):
    wide = f"room,{A},{B},{C}\nhall,-50 dBm,- 71.5dB,x\nlab,?,-60,-80\nlab,-90,not heard,--\n"
    assert as_dicts(read(wide).scans) == SCANS
    assert as_dicts(read(f"bssid,rssi\n{A},-90 dBm\n{B},x\n").scans) == [{A: -90}]


def test_a_long_table_may_name_each_scans_room_on_its_first_row_alone(read):
    rows = f"hall,{A},-50\n,{B},-71.5\nhall,{C},-80\n,{B},-60\nlab,{A},-90\n"
    survey = read("room,bssid,rssi\n" + rows)
    assert as_dicts(survey.scans) == SCANS
    assert list(survey.keys("room")) == ["hall", "hall", "lab"]


@pytest.mark.parametrize(
    ("header", "rows", "want"),
    [
        ("floor,room", "1,a , ,b , 2,c ,", "1,a 1,a 1,b 1,b 2,c 2,c"),
        ("room,x,y", "a,1,2 ,, ,, ,3,4 ,,", "a,1,2 a,1,2 a,1,2 ,3,4 ,3,4"),
        ("room,x,y,time", "a,1,2,0 ,,,1 ,,,2 ,,,3", "a,1,2,0 a,,,1 a,,,2 a,,,3"),
        # Empty cells mean no label where labels are repeated, and between a walk's waypoints.
        ("floor,room", "1,a 1,a , 1,b 1,b , ,", None),
        ("room,user", "a,u ,u b,u ,u a,u ,u b,u ,u a,u ,u", None),
        ("floor,x,y", "1,0,0 ,, ,, 2,5,5 ,,", None),
        ("floor,room", "1,a 1,", None),
    ],
)
def test_a_place_that_is_written_once_holds_for_the_rows_below(read, header, rows, want):
    survey = read(f"{header},{A}\n" + "".join(f"{row},-50\n" for row in rows.split()))
    got = survey.labels[header.split(",")].to_csv(index=False, header=False, float_format="%g")
    assert got.split() == (want or rows).split()


def test_a_slip_in_a_rooms_name_is_pointed_out(read, caplog):
    rooms = ["Kitchen", "Kitchen", "Kitchn", "Office 11", "Office 11", "Office 12"]
    warn_of_misspelt_rooms(read(f"room,{A}\n" + "".join(f"{room},-50\n" for room in rooms)))
    assert caplog.messages == ["The room 'kitchn' has one scan. Is it a slip for 'kitchen'?"]


def test_names_are_kept_as_typed_and_matched_in_any_spelling(read):
    names = ["AccessPointX", "Local_Library", "Phone", "Refectory"]
    scans = read(f"room,{','.join(names)},2:A:0:0:0:1,magX\nhall,-50,-60,-70,-80,-85,-40\n").scans
    assert scans.access_points == ("02:0a:00:00:00:01", *names)
    known = scans.known_to({"refectory": 0, "020A.0000.0001": 1})
    assert (known.access_point.tolist(), known.rss_dbm.tolist()) == ([0, 1], [-80, -85])
    assert Scans.from_dicts([{"Lab": -50}, {"LAB": -60}]).access_points == ("Lab",)


def test_na_is_a_room_unless_the_table_writes_it_for_no_value(read):
    assert list(read(f"room,{A},{B}\nNA,-50,\nNB,-60,-70\n").labels["room"]) == ["NA", "NB"]
    assert list(read(f"room,{A},{B}\nNA,-50,NA\nNB,-60,-70\n").labels["room"]) == [None, "NB"]


def test_a_wigle_log_is_a_survey_of_its_wifi_rows(read):
    rows = [
        f"{name},net,2025-05-06 09:00:{4 * number:02},{dbm},{48.1 + number * 1e-4},11.5,WIFI\n"
        for number, scan in enumerate(SCANS)
        for name, dbm in scan.items()
    ]
    survey = read(
        "WigleWifi-1.6,appRelease=2.8,model=m\n"
        "MAC,SSID,FirstSeen,RSSI,CurrentLatitude,CurrentLongitude,Type\n"
        + "".join(rows)
        + "bb:00:00:00:00:09,,2025-05-06 09:00:08,-70,48.1002,11.5,BLE\n"
    )
    assert as_dicts(survey.scans) == SCANS
    np.testing.assert_allclose(np.diff(survey.labels["time"]), 4)
    np.testing.assert_allclose(np.hypot(*np.diff(survey.xy_m, axis=0).T), 11.12, atol=0.01)


def test_a_folder_takes_sheets_and_packed_files_and_names_what_it_passes_over(tmp_path):
    table = pd.DataFrame(SCANS).assign(room="hall", remark="wet")
    for name in ("a.xlsx", "b.xlsx"):
        (tmp_path / name).write_bytes(xlsx({"Survey": rows_of(table.to_csv(index=False))}))
    table.to_csv(tmp_path / "b.csv", index=False)
    table.to_csv(tmp_path / "c.csv.gz", index=False)
    log = "\n".join(json.dumps({"l": "hall", "s": {"wifi": scan}}) for scan in SCANS)
    (tmp_path / "d.jsonl.gz").write_bytes(gzip.compress(log.encode()))
    (tmp_path / "photo.jpg").touch()
    with collect_notes() as notes:
        assert as_dicts(read_survey(tmp_path).scans) == SCANS * 4
    assert notes[0].endswith("b.xlsx, photo.jpg.") and "'remark'" in notes[1]


def test_access_points_may_be_called_like_a_time_or_like_the_column_of_radios(tmp_path):
    (tmp_path / "s.csv").write_text("room,AP,T,Zeit\nHall,-50,-61,-72\nLab,-70,-51,\n")
    survey = read_survey(tmp_path / "s.csv")
    assert survey.scans.access_points == ("AP", "T", "Zeit") and not survey.has("time")


def test_a_sound_survey_is_not_read_again_for_line_numbers(tmp_path, monkeypatch):
    (path := tmp_path / "survey.csv").write_text("room,phone,ap1\nHall,Pixel,-50\nLab,Pixel,-60\n")
    monkeypatch.setattr("indoor_core.io.tables.table.data_rows", lambda *_: pytest.fail("reread"))
    assert read_survey(path).labels["room"].tolist() == ["Hall", "Lab"]
