from indoor_app.operations.evaluate import evaluate


def test_scans_without_a_fix_are_not_scored_and_the_notes_say_so(tmp_path):
    rows = [f"{t},ok,{t},2" if t in (0, 99) else f"{t},unknown,," for t in range(100)]
    (tmp_path / "fixes.csv").write_text("\n".join(["time,status,x,y", *rows]))
    (tmp_path / "truth.csv").write_text("time,x,y\n" + "".join(f"{t},{t},0\n" for t in range(100)))
    scores, notes = evaluate(tmp_path / "fixes.csv", tmp_path / "truth.csv")
    assert [scores[key] for key in ("matched", "total", "share_scored")] == [2, 100, 0.02]
    assert "98 of 100 rows without a position" in notes[0]
    assert notes[1].startswith("Only 2.0% of the truth was scored")


def test_degrees_against_local_metres_are_named(tmp_path):
    (tmp_path / "a.csv").write_text("time,lon,lat\n0,11.57,48.14\n1,11.57001,48.14\n")
    (tmp_path / "b.csv").write_text("time,x,y\n0,0,0\n1,1,0\n")
    assert "Give both the same" in evaluate(tmp_path / "a.csv", tmp_path / "b.csv").notes[0]
