import pytest

from indoor_core import InputError
from indoor_core.simulators.five_g import Network
from indoor_core.simulators.five_g_setups import read_setups


def test_a_spreadsheet_of_setups():
    text = b"Options\n\nSet-up;Error (cm);Rate (Hz);Users;Notes\nA;50;0,5;600;dear\n2;300;1;;\n"
    assert read_setups(text, Network(spells=1)) == {
        "A": Network(0.5, 0.5, 600, spells=1),
        "2": Network(3.0, 1.0, 1, spells=1),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,error,rate,usres\nA,1,1,5", "has a column 'usres'"),
        ("name,error,rate\nA,1,1\nA,2,1", "line 3.*name of its own"),
        ("name,error,rate\nA,,1", "column 'error': the cell is empty"),
        ("name,error,rate\nA,1,0", "line 2: rate_hz is 0"),
        ("name,error,rate,users\nA,1,1,1.5", "whole number"),
        ("name,error,rate\n", "0 set-ups"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=message):
        read_setups(text.encode(), Network())


def test_units_may_be_repeated_in_a_row_or_in_the_cells():
    header = b"name,error (m),rate (Hz)\n"
    clean = read_setups(header + b"a,3,2\n", Network())
    for rows in (b",m,Hz\na,3,2\n", b"a,3 m,2Hz\n"):
        assert read_setups(header + rows, Network()) == clean
    assert read_setups(b"name,error,rate\na,300 cm,2 Hz\n", Network()) == clean
    with pytest.raises(InputError, match="'3 cm' is not a number"):
        read_setups(header + b"a,3 cm,2\n", Network())
