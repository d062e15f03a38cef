import pytest

from indoor_app.operations.notes import abridged, returns_notes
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


def test_hundreds_of_files_give_a_few_notes_and_no_kind_is_lost():
    notes = [f"walks/day {n}.txt: left out {n} rows of beacons." for n in range(2, 302)]
    notes.insert(200, rare := "walks/day 9.txt: the last line is cut off.")
    assert abridged(notes) == [*notes[:3], "And 297 more like that.", rare]
    assert abridged(notes[:4]) == notes[:4]
