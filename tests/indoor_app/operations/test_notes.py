import pytest

from indoor_app.operations.notes import returns_notes
from indoor_core import InputError
from indoor_core.notes import note


@returns_notes
def halve(number):
    note(f"{number} was given.")
    if number % 2:
        raise InputError("It is odd.")
    return number // 2


def test_notes_come_back_as_values_and_are_not_logged(caplog):
    assert halve(4) == (2, ["4 was given."])
    assert not caplog.messages


def test_notes_made_before_an_error_are_not_lost(caplog):
    with pytest.raises(InputError):
        halve(3)
    assert caplog.messages == ["3 was given."]


def test_hundreds_of_files_give_one_note_of_a_kind():
    @returns_notes
    def read_folder():
        for day in range(300):
            note(f"day {day}.txt: left out {day + 2} rows of beacons.")

    (only,) = read_folder().notes
    assert only.startswith("day 0.txt: left out 2 rows") and "299" in only
