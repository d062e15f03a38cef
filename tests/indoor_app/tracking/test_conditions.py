from condition_rows import tracking


def test_the_quick_rows_keep_their_promises(venue, tmp_path):
    (tmp_path / "simulated").symlink_to(venue)
    rows = list(tracking.rows(quick=True, workdir=tmp_path))
    assert len(rows) == 8
    assert {(row.condition, row.mode): row.failures() for row in rows if row.failures()} == {}
