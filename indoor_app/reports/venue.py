"""The report of a venue: errors beside the classical pipeline's, and tracks on the plans."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from indoor_app.reports.page import Section, learning_curves, panels, plot_style, write_page
from indoor_app.reports.plan_figures import tracks_figure
from indoor_app.tracking.layout import Layout
from indoor_core.track import Track
from indoor_core.training.checkpoints import History

_COLUMNS = {"score": "score (m)", "mean": "mean (m)", "median": "median (m)", "p95": "95% (m)"}
_SHARES = {
    "floor_hit": "floor right (%)",
    "coverage95": "in 95% region (%)",
    "share_scored": "waypoints scored (%)",
}
_SCORED_ON = {
    "test": "The scores are on the test walks, which played no part in training.",
    "held-out": "There were no test walks, so the scores are on routes held out of the survey, by a"
    " model fitted without them, and without one phone if there were several. They also set the"
    " size of the 95% regions. The saved model is fitted on all walks, so it should do no worse.",
}


def explain_methods(methods: Iterable[str]) -> str:
    """Which of the methods is the product, and what the others are."""
    *_, product = methods
    return (
        f'"{product}" is what hytra track does, and the filter above it is --online. The rows'
        " before leave out the plan or the odometry. The baselines are 13-NN, the mean of the 13"
        " most similar surveyed scans; and classical, which joins those fixes with counted steps by"
        " least squares. Both may change floor."
    )


def _table(methods: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(methods).T.reindex(columns=[*_COLUMNS, *_SHARES]).astype(float)
    frame[list(_SHARES)] *= 100
    frame = frame.dropna(axis="columns", how="all").rename(columns=_COLUMNS | _SHARES)
    return frame.reset_index(names="method")


def _curves(methods: Mapping[str, Mapping[str, Any]]) -> Figure:
    figure, (ax,) = panels(1, height_in=3.6)
    for name, scores in methods.items():
        if "filter" not in name:
            ax.plot(scores["cdf"]["error"], scores["cdf"]["share"], label=name)
    widest_m = max(scores["p90"] for name, scores in methods.items() if "filter" not in name)
    ax.set(xlim=(0, 1.2 * widest_m), ylim=(0, 1), xlabel="error (m)", ylabel="share of waypoints")
    ax.legend(loc="lower right")
    return figure


@plot_style()
def write_report(
    path: Path,
    metrics: Mapping[str, Any],
    layout: Layout,
    tracks: Sequence[Track],
    truths: Sequence[Track],
    histories: dict[str, History],
) -> None:
    """Writes report.html. Without tracks it shows the plans alone."""
    summary = (
        f"Trained on {metrics['walks']} walks, {metrics['walked_s'] / 60:.0f} minutes in all, in"
        f" {metrics['training_s']:.0f} s."
    )
    accuracy: list[Any] = [summary, "No walk with WiFi or fixes was left to score."]
    if methods := metrics["methods"]:
        accuracy = [
            f"{summary} {_SCORED_ON[metrics['scored_on']]}",
            f"Errors are at {metrics['matched']} waypoints of {metrics['trajectories']} walks, with"
            " no start position. The score adds 15 m for each floor of error. The filter uses only"
            " the past, so it is scored only from each walk's first scan on.",
            explain_methods(methods),
            _table(methods),
            _curves(methods),
        ]
    plans = "White is open floor. Check that it covers the corridors and that the waypoints fit."
    calibration = pd.DataFrame(metrics["calibration"].items(), columns=["setting", "value"])
    sections = [
        Section("Accuracy", accuracy),
        Section("On the plan", [plans, tracks_figure(layout, tracks, truths)]),
        Section("Calibration", [calibration]),
    ]
    if histories:
        sections.append(Section("Training the locator", [learning_curves(histories)]))
    write_page(path, "Tracking in a venue", sections)
