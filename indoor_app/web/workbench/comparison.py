"""Scores several tracks against one truth, as `hytra evaluate` does."""

import collections
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from indoor_app.web.workbench.project import FieldError, Item, Outcome, Project
from indoor_app.web.workbench.shapes import read_item_track
from indoor_app.web.workbench.wording import counted
from indoor_app.web.workbench.worker import report
from indoor_core.errors import InputError
from indoor_core.files import write_json
from indoor_core.floors import floors_between
from indoor_core.metrics.alignment import fit_alignment, match_times
from indoor_core.metrics.tracks import evaluate_tracks
from indoor_core.plans.floor_plan import FloorPlan
from indoor_core.track import Track

_MOST_POINTS = 2000


class _Floor(NamedTuple):
    rows: Bool[np.ndarray, " time"]  # Of the truth.
    plan: FloorPlan


def compare(
    project: Project, truth: str, tracks: list[str], plans: list[str], align: str, window: float
) -> Outcome:
    """Writes `comparison.json`. A track that cannot be scored is named, and the others count."""
    state, rows, errors = project.read(), [], []
    true, chosen = read_item_track(project, state[truth]), [state[plan] for plan in plans]
    if not state[truth].span_s:
        raise FieldError("truth", "These waypoints lack times. Generate a ground truth from them.")
    try:
        floors, notes = _floors(project, true, chosen), ""
    except InputError as error:
        floors, notes = [], f"No point-in-polygon score: {error}"
    # The command takes one plan for all floors.
    has_one_plan = len(plans) == len(floors) == 1 and floors[0].rows.all()
    items = [state[each] for each in tracks]
    if strays := [item for item in items if item.is_of_another_walk(state[truth])]:
        left_out = f"Left out, as of another walk: {'; '.join(item.label for item in strays)}."
        if not (items := [item for item in items if item not in strays]):
            raise FieldError("tracks", left_out)
        notes = f"{left_out} {notes}"
    for number, item in enumerate(items):
        report(f"Scoring {item.label}", number / len(items))
        how = align if align != "auto" else "rigid" if item.kind == "odometry" else "none"
        command = ["evaluate", item.file, state[truth].file, f"--align={how}", f"--window={window}"]
        command += [f"--plan={chosen[0].file}"] if has_one_plan else []
        try:
            row = _score(item, read_item_track(project, item), true, floors, how, window)
            rows.append(row | {"command": command})
        except InputError as error:
            errors.append(f"{item.label}: {error}")
    if rows:
        inputs = [truth, *plans, *(row["id"] for row in rows)]
        result: dict[str, Any] = {"truth": state[truth].label, "inputs": inputs, "rows": rows}
        result["is_bent"] = state[truth].command[:1] == ["truth"]
        write_json(project.root / "comparison.json", result)
    message = f"Scored {counted(len(rows), 'track')}; see Results."
    return Outcome(message if rows else "", "\n".join(errors), "tracks", notes)


def _floors(project: Project, truth: Track, plans: list[Item]) -> list[_Floor]:
    """Each floor of the truth with the polygons that lie on it."""
    if truth.floor is None and len({plan.floor for plan in plans} - {None}) > 1:
        raise InputError("the truth names no floors, so choose the plan of one floor.")
    labels = np.full(len(truth), None) if truth.floor is None else truth.floor
    rows_by_plans: dict[tuple[Path, ...], Any] = collections.defaultdict(bool)
    for floor in set(labels):
        here = [p for p in plans if not (floor and p.floor and floors_between(floor, p.floor))]
        rows_by_plans[tuple(map(project.path, here))] |= labels == floor
    floors = []
    for paths, rows in rows_by_plans.items():
        if paths:
            polygons = np.concatenate([FloorPlan.from_geojson(path).polygons for path in paths])
            floors.append(_Floor(rows, FloorPlan(polygons, ({},) * len(polygons))))
    if plans and not any(plan.polygon_at(truth.xy_m[rows]).max() >= 0 for rows, plan in floors):
        raise InputError("no point of the truth is inside a polygon on its floor.")
    return floors


def _right_polygon(ours: Track, theirs: Track, truth: Track, floors: list[_Floor]) -> float | None:
    """The share over all floors, each scored against its own plan."""
    hits, count = 0.0, 0
    for rows, plan in floors:
        here = theirs.take(np.isin(theirs.time_s, truth.time_s[rows]))
        if inside := int((plan.polygon_at(here.xy_m) >= 0).sum()):
            hits += inside * evaluate_tracks(ours, here, plan=plan)["point_in_polygon"]
            count += inside
    return hits / count if count else None


def _score(
    item: Item, track: Track, truth: Track, floors: list[_Floor], align: str, window_s: float
) -> dict[str, Any]:
    scores = evaluate_tracks(track, truth, window_s=window_s, align=align, cdf=True)
    ours, theirs = match_times(track, truth)
    ours = fit_alignment(ours.xy_m, theirs.xy_m, align).apply(ours)
    if (share := _right_polygon(ours, theirs, truth, floors)) is not None:
        scores["point_in_polygon"] = share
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
