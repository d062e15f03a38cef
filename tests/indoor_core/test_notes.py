import threading

from indoor_core.notes import collect_notes, note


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
