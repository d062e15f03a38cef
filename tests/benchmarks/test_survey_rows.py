from condition_rows import surveys


def test_the_quick_rows_keep_their_promises(tmp_path):
    mistyped, outside = surveys.rows(True, tmp_path)
    assert mistyped.failures() == [] and outside.failures() == []
    assert "unknown" not in mistyped.condition and mistyped.radius_m.max() < 100
