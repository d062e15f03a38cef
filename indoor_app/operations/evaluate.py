"""Scoring a track against its truth, or a stored locator on a labelled survey."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import indoor_core
from indoor_app.operations.notes import returns_notes
from indoor_app.operations.truths import read_truths
from indoor_core.files import PathLike
from indoor_core.metrics.tracks import RTE_WINDOW_S, Plans
from indoor_core.notes import note

_NEARLY_ALL = 0.9
_OTHER_FRAME_M = 1e5


@returns_notes
def evaluate(
    estimate: PathLike,
    truth: PathLike,
    *,
    window_s: float = RTE_WINDOW_S,
    align: str = "none",
    plan: PathLike | Mapping[str, PathLike] | None = None,
    cdf: bool = False,
    per_trajectory: bool = False,
) -> dict[str, Any]:
    """Reads a track file and its truth, and scores them with `indoor_core.evaluate_tracks`.

    Args:
        estimate: A track file.
        truth: A track file, a recording or a folder of recordings.
        window_s: The span of the relative error.
        align: "none", "start", "rigid" or "similarity".
        plan: A GeoJSON plan for all floors, or one for each floor's label.
        cdf: Adds the error at each percentile.
        per_trajectory: Adds each trajectory's own scores.
    """
    estimates = indoor_core.read_tracks(estimate)
    truths = read_truths(Path(truth), {track.name for track in estimates})
    crs = truths[0].crs or estimates[0].crs
    scores = indoor_core.evaluate_tracks(
        estimates,
        truths,
        window_s=window_s,
        align=align,
        plan=_read_plans(plan, crs) if plan else None,
        cdf=cdf,
        per_trajectory=per_trajectory,
    )
    _note_share(scores["share_scored"], "The estimate has no position at the other times.")
    if bool(estimates[0].crs) != bool(truths[0].crs) and scores["median"] > _OTHER_FRAME_M:
        note("One file has longitude and latitude, and the other x and y. Give both the same.")
    return scores


def _note_share(share_scored: float, cause: str) -> None:
    if share_scored < _NEARLY_ALL:
        note(f"Only {share_scored:.1%} of the truth was scored. {cause}")


def _read_plans(plan: PathLike | Mapping[str, PathLike], crs: str | None) -> Plans:
    read = indoor_core.FloorPlan.from_geojson
    if isinstance(plan, Mapping):
        return {floor: read(path, crs) for floor, path in plan.items()}
    return read(plan, crs)


@returns_notes
def evaluate_locator(survey_path: PathLike, model_dir: PathLike) -> dict[str, Any]:
    """Locates a survey's scans, and gives the scores of `hytra_jax.training.metrics.summarise`."""
    # Tracks are scored without JAX, which is slow to load.
    from hytra_jax import Locator, read_survey
    from hytra_jax.training.metrics import compare, summarise

    survey, locator = read_survey(survey_path), Locator.load(model_dir)
    site = locator.site
    classes = {level: [key[-1] for key in site.label_keys(level)] for level in site.levels}
    if len(site.place_floor):
        classes["x"] = []
    survey.check_scorable(survey_path, classes, site.crs)
    scores = summarise(compare(locator, survey))
    if "share_scored" in scores:
        _note_share(scores["share_scored"], "The errors leave out the scans that got no position.")
    return scores
