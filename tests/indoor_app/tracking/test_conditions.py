from condition_rows import tracking

# Walks near the building break promises, as the published table shows.
KNOWN_MISSES = {
    "simulated site, a street 20 m away": {"too sure", "too wide"},
    "simulated site, out through a wall and 80 m on": {"too sure", "worse than the baseline"},
}


def test_the_quick_rows_break_no_promise_but_the_known_ones(venue, tmp_path):
    (tmp_path / "simulated").symlink_to(venue)
    rows = list(tracking.rows(quick=True, workdir=tmp_path))
    assert len(rows) == 12
    misses = {
        (row.condition, row.mode): set(row.failures()) - KNOWN_MISSES.get(row.condition, set())
        for row in rows
    }
    assert {row: new for row, new in misses.items() if new} == {}
