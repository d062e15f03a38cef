import os
import threading

import numpy as np
import pandas as pd
import pytest

from indoor_core import InputError, read_table, write_table
from indoor_core.io.tables import columns, source
from indoor_core.notes import collect_notes

CLEAN = [[0.5, 1234.5, -2.0], [1.5, 3.0, 0.125]]
SAME = {
    "clean": "time,x,y\n0.5,1234.5,-2\n1.5,3,0.125\n",
    "excel": "\ufeffsep=;\r\nTime;X;Y\r\n0,5;1.234,5;-2\r\n;;\r\n1,5;3;0,125\r\n",
    "semicolon and point": "time;x;y\n0.5;1234.5;-2\n1.5;3;0.125",
    "tabs and decimal commas": "time\tx\ty\n0,5\t1234,5\t-2\n1,5\t3\t0,125\n",
    "pipes": "time | x | y\n0.5 | 1234.5 | -2\n1.5 | 3 | 0.125\n",
    "spaces": "  time   x  y \n 0.5 1234.5   -2\n\n1.5 3 0.125  ",
    "spaces and decimal commas": "time x y\n0,5 1234,5 -2\n1,5 3 0,125\n",
    "titles": "My walk\nPhone,Pixel\n\n# note\ntime,x,y\n0.5,1234.5,-2\n# turn\n1.5,3,0.125\n",
    "padded title": "Walk 3,,\nYear,2024,\n,,\ntime,x,y\n0.5,1234.5,-2\n1.5,3,0.125\n",
    "header as a comment": "# by NumPy\n# time x y\n5e-1 1.2345e3 -2\n1.5 3 0.125\n",
    "index and spare column": ",time,x,y,\n0,0.5,1234.5,-2,\n1,1.5,3,0.125,\n",
    "rows end in a separator": "time,x,y\n0.5,1234.5,-2,\n1.5,3,0.125,\n",
    "typography": 'time,x,y\r+0.5,"1,234.5",\u22122\r1.5, 3\u00a0,0.125\r',
    "units in the header": "Time (ms),x_m,Y [m]\n500,1234.5,-2\n1500,3,0.125\n",
    "row of units": "time,x,y\nms,m,-\n500,1234.5,-2\n1500,3,0.125\n",
    "units in the cells": "time,x,y\n500 ms,1234.5 m,-200cm\n1.5 s,3,125\u00a0mm\n",
    "column given twice": "y,time,x,y\n-2,0.5,1234.5,-2\n0.125,1.5,3,0.125\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_spellings_of_one_table_agree(text):
    table = read_table(text.encode())
    x, y = (table.lengths_m(table.require(axis)) for axis in "xy")
    np.testing.assert_array_equal(np.c_[table.times_s(table.require("time")), x, y], CLEAN)


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
def test_table_without_header_keeps_its_first_row(separator):
    table = read_table("\n".join(separator.join(map(str, row)) for row in CLEAN).encode())
    assert table.columns == [0, 1, 2]
    np.testing.assert_array_equal(table.frame, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Title\n\nx,y\n1,2\n\n3\n5,6\n", "line 6: 1 cells"),
        (b"Title\n\nx,y\n1,2\n\n3,4,5\n5,6\n", "line 6: 3 cells"),
        (b"x,y,sigma\n1,153.1,0.5\n2,15\n3,153.9,0.5\n", "line 3: 2 cells"),
        (b"t x y\n0 1 2\n1 3\n2 5 6\n", "line 3: 2 cells"),
        (b"x,y\n50 cm,1\n0,1\n30,1\n", "line 4.*'30' has no unit"),
        (b"x,y\n2 s,1\n", "'2 s' is not a number"),
        (b"x,y\n1,5,2,5\n3,5,4,5\n", "line 2: 4 cells"),
        (b'x,y\n1,"two\nlines"\n,\n# note\nabc,2\n', "line 6, column 'x': 'abc' is not a number"),
        (b"x,y\n1,2\ninf,2\n", "line 3.*infinite"),
        (b"x\ty\n1,234\t2\n", "'1,234' may have a decimal mark or a thousands mark"),
        (b"x;y\n1.234;2,5\n", "'1.234' may have"),
        (b"x,x\n1,2\n", "two columns called 'x'"),
        (b"x (m),x (ft)\n1,2\n", "both"),
        (b"a,b\n1,2\n", "needs a column called 'x'. Its columns are a, b"),
        (b'x,ssid\n1,"open\n2,b\n3,"again\n4,c\n', "never closed"),
        ("x,y\n1,2\n".encode("utf-16"), "not UTF-8"),
        (b"x,y\n" + b"1,2\n" * 9000 + b"1,\xe9\n", "not UTF-8"),
        (b"\n\n", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(content, message):
    with pytest.raises(InputError, match=f"walk.csv.*{message}"):
        table = read_table(content, name="walk.csv")
        table.lengths_m(table.require("x"))


@pytest.mark.parametrize(
    "stamp",
    [
        "1710410405",
        "1710410405000",
        "1.710410405e18",
        "2024-03-14 10:00:05",
        "2024-03-14T11:00:05.000+01:00",
        "2024/03/14 10:00:05",
        "20240314100005",
        "14/03/2024 10:00:05",
        "3/14/2024 10:00:05 AM",
        "14.03.24 10:00:05,0",
        "14 March 2024 10:00:05",
    ],
)
def test_spellings_of_one_time_agree(stamp):
    times = read_table(f"time;x\n{stamp};1.5\n;2\n".encode()).times_s("time")
    np.testing.assert_array_equal(times, [1710410405, np.nan])


@pytest.mark.parametrize(
    ("title", "cells", "seconds"),
    [
        ("time", ["9:05:00", "", "25:00:01,25"], [32700, np.nan, 90001.25]),
        ("time", ["12:05 am", "9:05 AM", "12:00:30 PM", "1:00 p.m."], [300, 32700, 43230, 46800]),
        ("Time (hh:mm)", ["0:10", "9:05"], [600, 32700]),
        ("Time [mm:ss]", ["9:05"], [545]),
        ("time", ["0:03", "9:05"], [3, 545]),
        ("time", ["9:05.5"], [545.5]),
        ("time", ["9:05:01:250"], [32701.25]),
        ("time", ["9:05", "59:58", "9:05"], [545, 3598, 545]),
        ("time", ["10:00:59", "10:1:0"], [36059, 36060]),
    ],
)
def test_clocks_and_stopwatches(title, cells, seconds):
    table = read_table((f"{title};x\n" + "".join(f"{cell};1\n" for cell in cells)).encode())
    np.testing.assert_array_equal(table.times_s(table.require("time")), seconds)


def test_cells_may_name_the_unit_that_a_bare_number_has():
    table = read_table(b"error,rate\n2 m,5 Hz\n0.5,1\n")
    assert table.numbers("rate", "hz").tolist() == [5, 1]
    with pytest.raises(InputError, match="'2 m' is not a number"):
        table.numbers("error", "hz")


def test_one_clear_date_settles_the_order_of_the_rest():
    days = read_table(b"time,x\n01/02/1970,0\n13/02/1970,0\n").times_s("time") / 86400
    assert days.tolist() == [31, 43]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("01/02/2024 10:00,1", "'01/02/2024 10:00' may have the day or the month first"),
        ("45365.416724537,1\n45365.417418981,1", "day numbers"),
        ("9:05,1\n9:06,1", "'9:05' may be hours:minutes or minutes:seconds"),
        ("00:00.5,1\n59:59.5,1\n00:00.5,1", "line 4.*Write the hours too"),
        ("0:14:59,1\n0:14:59,1\n0:15,1", "line 4.*'0:15' lacks a part"),
        ("9:05 AM,1\n25:05 AM,1", "line 3.*is not a time"),
        ("9:05:00,1\n9:65:00,1", "line 3.*is not a time"),
        ("1:05 PM,1\n1:10,1", "line 3.*no AM or PM"),
        ("2 m,1", "'2 m' is not a number"),
        ("2024-03-14,1\nLunch,1", "line 3.*'Lunch' is not a time"),
    ],
)
def test_doubtful_times_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        read_table(f"time,x\n{rows}\n".encode()).times_s("time")


def test_labels_stay_as_typed():
    table = read_table(b"Room,x\n007,1\nNA,2\n,3\n1.10,4\n")
    assert table.labels("Room").tolist() == ["007", "NA", None, "1.10"]
    assert read_table(b"Room,x\n007,1\nHall,2\n").frame["Room"][0] == "007"


def test_ground_floor_is_no_row_of_units():
    assert read_table(b"floor,ap\nG,\n1,-50\n").labels("floor").tolist() == ["G", "1"]


def test_written_text_is_no_formula_and_reads_back(tmp_path):
    labels = ["=1+1", "-1", "@cmd", "-2+3", "'=quoted", 'a,"b"', "é\nx", "+5", None]
    write_table(pd.DataFrame({"=name": labels, "n": range(len(labels))}), tmp_path / "t.csv")
    saved = pd.read_csv(tmp_path / "t.csv", dtype=str)
    assert saved["'=name"][:4].tolist() == ["'=1+1", "-1", "'@cmd", "'-2+3"]
    assert read_table(tmp_path / "t.csv").labels("=name").tolist() == labels


def test_written_numbers_lose_no_digit(tmp_path):
    values = np.random.default_rng(0).random((200, 3)) + np.array([1.7e9, 5.9e6, -0.5])
    values[3, 1] = np.nan
    write_table(pd.DataFrame(values, columns=["time", "y", "z"]), tmp_path / "t.csv")
    np.testing.assert_array_equal(read_table(tmp_path / "t.csv").frame, values)


def test_standard_output_is_plain_csv(capfd):
    write_table(pd.DataFrame({"floor": ["-1", "B1"], "x": [1.5, np.nan]}), None)
    assert capfd.readouterr().out == "floor,x\n-1,1.5\nB1,\n"


def test_wide_tables_read_the_same_when_packed():
    values = np.random.default_rng(0).integers(-99, -30, (150, 1000)).astype(float)
    values[values < -50], values[:, 0] = np.nan, np.arange(150)
    table = read_table(pd.DataFrame(values).add_prefix("ap").to_csv().encode())
    np.testing.assert_array_equal(table.numbers(table.columns), values)


def test_pipe_is_read_once_and_still_names_lines(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=("x,y\n1,2\n3,?\n",), daemon=True).start()
    with pytest.raises(InputError, match="line 3"):
        read_table(pipe).numbers("y")


@pytest.mark.parametrize(("module", "limit"), [(source, "MAX_BYTES"), (columns, "MAX_COLUMNS")])
def test_limits(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match="over the limit"):
        read_table(b"a,b,c\n1,2,3\n")


def test_some_rows_keep_their_lines():
    table = read_table(b"x,kind\n1,a\n\n2,b\n?,a\nTotal,\n", name="t.csv")
    part = table.where(table.labels("kind") == "a")
    assert (len(part), part.place(1)) == (2, "t.csv, line 5")


def test_what_is_left_out_is_named():
    with collect_notes() as notes:
        table = read_table(b",x,,speed\n0,1,see me,3\n1,2,,3\nSum,3,,6\n", name="t.csv")
        table.note_unused(["x"])
    assert notes == [
        "t.csv: left out the last row, 'Sum'.",
        "t.csv: left out column 3, which has no name.",
        "t.csv: columns that are not used: 'speed'.",
    ]


@pytest.mark.parametrize("separator", [",", "  "])
def test_a_long_table_that_is_cut_off_loses_only_its_last_line(separator):
    text = "time,x,y\r\n" + "".join(f"{t},1.5,2.5\r\n" for t in range(200)) + "200,1."
    data = text.replace(",", separator).encode()
    with collect_notes() as notes:
        np.testing.assert_array_equal(read_table(data).numbers("time"), np.arange(200))
    assert len(notes) == 1 and "cut off" in notes[0]
    with pytest.raises(InputError, match="line 202: 2 cells"):
        read_table(data + b"\n")
