"""Scores several tracks against one truth, as `hytra evaluate` does."""

from typing import Any

import numpy as np

from indoor_app.operations.notes import returns_notes
from indoor_app.web.workbench.outcome import FieldError, Outcome
from indoor_app.web.workbench.project import Project
from indoor_app.web.workbench.shapes import read_item_track
from indoor_app.web.workbench.state import Item, shows_on
from indoor_app.web.workbench.wording import counted
from indoor_app.web.workbench.worker import report
from indoor_core.errors import InputError
from indoor_core.files import write_json
from indoor_core.metrics.alignment import fit_alignment, match_times
from indoor_core.metrics.tracks import Plans, evaluate_tracks
from indoor_core.plans.floor_plan import FloorPlan
from indoor_core.track import Track

_MOST_POINTS = 2000


def compare(
    project: Project, truth: str, tracks: list[str], plans: list[str], align: str, window: float
) -> Outcome:
    """Writes `comparison.json`. A track that cannot be scored is named, and the others count."""
    state, rows, errors, notes = project.read(), [], [], []
    true, chosen = read_item_track(project, state[truth]), [state[plan] for plan in plans]
    if not state[truth].span_s:
        raise FieldError("truth", "These waypoints lack times. Generate a ground truth from them.")
    items = [state[each] for each in tracks]
    if strays := [item for item in items if item.is_of_another_walk(state[truth])]:
        notes.append(f"Left out, as of another walk: {'; '.join(item.label for item in strays)}.")
        if not (items := [item for item in items if item not in strays]):
            raise FieldError("tracks", notes[0])
    polygons = None
    try:
        polygons = _polygons(project, true, chosen) if plans else None
    except InputError as error:
        notes.append(f"No point-in-polygon score: {error}")
    for number, item in enumerate(items):
        report(f"Scoring {item.label}", number / len(items))
        how = align
        if align == "auto":
            how = "rigid" if item.kind == "odometry" else "none"
        command = ["evaluate", item.file, state[truth].file, f"--align={how}", f"--window={window}"]
        if isinstance(polygons, FloorPlan) and len(plans) == 1:  # The command takes one file.
            command.append(f"--plan={chosen[0].file}")
        try:
            row, said = _score(item, read_item_track(project, item), true, polygons, how, window)
        except InputError as error:
            errors.append(f"{item.label}: {error}")
            continue
        rows.append(row | {"command": command})
        notes += [f"{item.label}: {text}" for text in said]
    if not rows:
        raise FieldError("tracks", "\n".join(errors))
    inputs = [truth, *plans, *(row["id"] for row in rows)]
    result: dict[str, Any] = {"truth": state[truth].label, "inputs": inputs, "rows": rows}
    result["is_bent"] = state[truth].command[:1] == ["truth"]
    write_json(project.root / "comparison.json", result)
    message = f"Scored {counted(len(rows), 'track')}; see Results."
    return Outcome(message, "\n".join(errors), "tracks", "\n".join(notes))


def _polygons(project: Project, truth: Track, plans: list[Item]) -> Plans:
    """One plan for each floor of the truth, or just one if the same items lie on all of them."""
    if truth.floor is None and len({plan.floor for plan in plans} - {None}) > 1:
        raise InputError("the truth names no floors, so choose the plan of one floor.")
    shapes = {plan.id: FloorPlan.from_geojson(project.path(plan)).polygons for plan in plans}
    labels = np.full(len(truth), None) if truth.floor is None else truth.floor
    by_floor = {}
    for floor in set(labels):
        if here := [shapes[plan.id] for plan in plans if shows_on(plan.floor, floor)]:
            polygons = np.concatenate(here)
            by_floor[floor] = FloorPlan(polygons, ({},) * len(polygons))
    rooms = (plan.polygon_at(truth.xy_m[labels == floor]) for floor, plan in by_floor.items())
    if not any((room >= 0).any() for room in rooms):
        raise InputError("no point of the truth is inside a polygon on its floor.")
    if all(shows_on(plan.floor, floor) for plan in plans for floor in set(labels)):
        return next(iter(by_floor.values()))
    return {floor: plan for floor, plan in by_floor.items() if floor is not None}


@returns_notes
def _score(
    item: Item, track: Track, truth: Track, polygons: "Plans | None", align: str, window_s: float
) -> dict[str, Any]:
    """A row of the comparison: the scores, and the lines of the two charts."""
    scores = evaluate_tracks(track, truth, window_s=window_s, align=align, plan=polygons, cdf=True)
    ours, theirs = match_times(track, truth)
    ours = fit_alignment(ours.xy_m, theirs.xy_m, align).apply(ours)
    error_m = np.hypot(*(ours.xy_m - theirs.xy_m).T)
    # A long track keeps the worst row of each stretch, so that no peak is lost.
    stretches = np.array_split(np.arange(len(error_m)), min(len(error_m), _MOST_POINTS))
    kept = [rows[error_m[rows].argmax()] for rows in stretches]
    cdf = scores.pop("cdf")
    return {
        "id": item.id,
        "label": item.label + (f" (aligned: {align})" if align != "none" else ""),
        "colour": item.colour,
        "scores": scores,
        "cdf": [cdf["error"], (100 * np.array(cdf["share"])).round().tolist()],
        "time": np.round([theirs.time_s[kept] - truth.time_s[0], error_m[kept]], 3).tolist(),
    }
