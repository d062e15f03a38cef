from indoor_app.tracking.set_aside import Cause, SetAside


def test_a_single_event_does_not_leave_a_spell_open():
    set_aside = SetAside()
    set_aside.record(Cause.WRONG_FIXES, 1.0, True)
    set_aside.record_once(Cause.WRONG_FIXES, 2.0)
    assert set_aside.report(finish=True) == ["fixes were set aside as wild or biased from 1 to 2 s"]
