import threading

from indoor_core.notes import collect_notes, merge_notes, note


def test_each_note_reaches_its_own_collector_once_and_others_are_logged(caplog):
    with collect_notes() as outer:
        note("first")
        with collect_notes() as inner:
            note("inner")
        note("first")
        other = threading.Thread(target=note, args=["of another thread"])
        other.start()
        other.join()
    assert (outer, inner) == (["first"], ["inner"])
    assert caplog.messages == ["of another thread"]


def test_like_notes_about_many_files_become_one():
    with collect_notes() as notes, merge_notes():
        for number in range(400):
            note(f"{number}.txt: left out {number + 2} rows.")
        note("7.txt: it is cut off.")
        note("9.txt: it is cut off.")
    assert notes == [
        "0.txt: left out 2 rows. The like holds for 399 others.",
        "7.txt: it is cut off.",
        "9.txt: it is cut off.",
    ]
