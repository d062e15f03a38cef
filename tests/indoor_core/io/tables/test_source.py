"""Gzipped tables, spreadsheets, and files that are no tables."""

import gzip
import io
import zipfile

import numpy as np
import pytest
from workbooks import rows_of, xls, xlsx

from indoor_core import InputError, read_table
from indoor_core.io.tables import read_header, source
from indoor_core.notes import collect_notes

TEXT = "My walk\n\ntime,x,room\n0.5,1234.567,Hall 1\n\n1.5,-2,7\n"
FORMS = {
    "csv.gz": gzip.compress(TEXT.encode()),
    "xlsx": xlsx({"Empty": [], "Read me": [["Saved in May"]], "Walk": rows_of(TEXT)}),
    "xls": xls({"Walk": rows_of(TEXT)}),
    "xlsx.gz": gzip.compress(xlsx({"Walk": rows_of(TEXT)})),
}


@pytest.mark.parametrize("suffix", FORMS)
def test_every_form_gives_the_cells_and_places_of_the_text(tmp_path, suffix):
    (path := tmp_path / f"walk.{suffix}").write_bytes(FORMS[suffix])
    table = read_table(path)
    assert table.columns == read_header(path).columns == ["time", "x", "room"]
    assert table.numbers(["time", "x"]).tolist() == [[0.5, 1234.567], [1.5, -2]]
    assert table.labels("room").tolist() == ["Hall 1", "7"]
    assert table.place(1).endswith("line 6" if suffix == "csv.gz" else "row 6")


def test_a_line_break_in_a_cell_moves_no_row():
    content = xlsx({"A": [["Time\n(ms)", "x"], [500, 1], [900, "far"]], "Notes": [["a"]]})
    with collect_notes() as notes:
        table = read_table(content, name="w.xlsx")
    assert notes == ["w.xlsx, sheet 'A': the other sheets are not read: Notes."]
    assert table.times_s(table.require("time")).tolist() == [0.5, 0.9]
    with pytest.raises(InputError, match="sheet 'A', row 3, column 'x': 'far' is not a number"):
        table.numbers("x")


def test_a_spreadsheets_dates_and_times_are_seconds():
    days = 10.5 / 24
    rows = [["date", "clock", "span"], [(45365 + days, 1), (days, 2), (days, 3)]]
    table = read_table(xlsx({"A": rows}))
    seconds = [table.times_s(column)[0] for column in table.columns]
    np.testing.assert_allclose(seconds, [1710412200, 37800, 37800], atol=1e-3, rtol=0)


def zip_of_text():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("walk.csv", TEXT)
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\0", "picture or other binary"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0\1\1", "picture or other binary"),
        (zip_of_text(), "is a zip"),
        (FORMS["xlsx"][:-40], "damaged workbook"),
        (FORMS["xls"][:600], "damaged workbook"),
        (FORMS["csv.gz"][:-12], "cut off"),
        (xlsx({"A": []}), "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_what_the_file_is(content, message):
    with pytest.raises(InputError, match=f"walk.csv.*{message}"):
        read_table(content, name="walk.csv")


@pytest.mark.parametrize("pack", [gzip.compress, lambda text: xlsx({"A": [[text.decode()]]})])
def test_expansion_is_limited(monkeypatch, pack):
    monkeypatch.setattr(source, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(InputError, match="over the limit"):
        read_table(pack(b"1,2\n" * 10_000))
