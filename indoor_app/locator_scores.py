"""Scoring a stored locator on a labelled survey."""

from typing import Any

from hytra_jax import Locator, read_survey
from hytra_jax.scores import compare, summarise
from indoor_core.errors import InputError
from indoor_core.files import PathLike


def score_survey(survey_path: PathLike, model_dir: PathLike) -> dict[str, Any]:
    """The scores of `hytra_jax.scores.summarise`."""
    survey = read_survey(survey_path)
    table = compare(Locator.load(model_dir), survey)
    if not any(column.startswith("true_") for column in table):
        raise InputError(
            f"{survey_path} has none of the labels that the model gives, so it cannot be scored."
            " Use `locate` for unlabelled scans."
        )
    return summarise(table)
