"""How well a locator's fixes agree with a survey's labels."""

from typing import Any

import numpy as np
import pandas as pd

from hytra_jax.data.survey import LEVELS, Survey
from hytra_jax.locator import Locator
from indoor_core.metrics.tracks import error_statistics


def compare(locator: Locator, survey: Survey) -> pd.DataFrame:
    """The fixes, with `true_*` labels, `*_right` for each level, and `error`, where known.

    A level is right only if the levels above it are, and an `unknown` scan is wrong at each.
    """
    survey = survey.in_crs(locator.site.crs)
    table = locator.locate(survey)
    answers, right = Survey(survey.scans, table), np.ones(len(survey), bool)
    for level in filter(survey.has, locator.site.levels):
        truth = survey.keys(level)
        labelled = pd.notna(truth)
        right &= (answers.keys(level) == truth) | ~labelled
        table[f"true_{level}"] = survey.labels[level]
        table[f"{level}_right"] = np.where(labelled, right, np.nan)
    if "x" in table and survey.has("x"):
        table["true_x"], table["true_y"] = survey.xy_m.T
        table["error"] = np.linalg.norm(answers.xy_m - survey.xy_m, axis=1).round(3)
    return table


def summarise(table: pd.DataFrame) -> dict[str, Any]:
    """Shares from 0 to 1, and 2-D errors over the `placed` scans, right floor or not."""
    scores: dict[str, Any] = {"scans": len(table), "located": int((table["status"] == "ok").sum())}
    for level in LEVELS:
        if f"{level}_right" in table:
            scores[f"{level}_accuracy"] = float(table[f"{level}_right"].mean())
    if "error" in table:
        scores["share_scored"] = float(table["error"][table["true_x"].notna()].notna().mean())
    if "error" in table and len(placed := table.dropna(subset="error")):
        scores["placed"] = len(placed)
        statistics = error_statistics(placed["error"].to_numpy())
        scores |= {f"{name}_error": statistics[name] for name in ("mean", "median", "p75", "p95")}
        if "radius" in placed:
            scores["coverage95"] = float((placed["error"] <= placed["radius"]).mean())
    return scores
