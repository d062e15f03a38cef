"""Scoring a stored locator on a labelled survey."""

from typing import Any

from hytra_jax import Locator, read_survey
from hytra_jax.training.metrics import compare, summarise
from indoor_core.files import PathLike


def score_survey(survey_path: PathLike, model_dir: PathLike) -> dict[str, Any]:
    """The scores of `hytra_jax.training.metrics.summarise`."""
    survey, locator = read_survey(survey_path), Locator.load(model_dir)
    site = locator.site
    classes = {level: [key[-1] for key in site.label_keys(level)] for level in site.levels}
    if len(site.place_floor):
        classes["x"] = []
    survey.check_scorable(survey_path, classes, site.crs)
    return summarise(compare(locator, survey))
