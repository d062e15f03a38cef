"""The report of an odometry run: errors, tracks by placement, calibration and learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from indoor_app.reports.page import (
    COLOURS,
    Section,
    learning_curves,
    panels,
    plot_style,
    write_page,
)
from indoor_core.metrics.tracks import error_cdf
from indoor_core.training.checkpoints import History
from odometry_jax.datasets import Entry
from odometry_jax.labels.displacements import MOVE_S, is_sparse, pooled
from odometry_jax.training.metrics import Comparison

# Each method's comparisons, on the same recordings: the network, then its baselines.
Results = Mapping[str, Sequence[tuple[Entry, Comparison]]]

_COLUMNS = {
    "leg": "error a leg (m)",
    "dead_reckoned": "dead-reckoned (m)",
    "ate": "ATE (m)",
    "rte": f"RTE over {MOVE_S:.0f} s (m)",
    "coverage95": "in the 95% region",
    "share_scored": "share of labels scored",
    "recordings": "walks",
}
_SHOWN_S = 60.0


def _table(methods: Mapping[str, Mapping[str, Any]], **leading: str) -> pd.DataFrame:
    rows = [
        leading | {"method": name} | {title: scores.get(key) for key, title in _COLUMNS.items()}
        for name, scores in methods.items()
    ]
    return pd.DataFrame(rows).dropna(axis=1, how="all")


@plot_style()
def plot_tracks(results: Results, placement: str) -> Figure:
    """The walks with the network's best, median and worst moves."""
    ours = next(iter(results.values()))
    rows = [i for i, (entry, _) in enumerate(ours) if entry.placement == placement]
    rows.sort(key=lambda i: ours[i][1].moves.error_m.mean())
    picked = {rows[len(rows) // 2]: "median", rows[0]: "best", rows[-1]: "worst"}
    figure, axes = panels(3)
    shown = sorted(picked, key=rows.index)
    for ax, row in zip(axes, shown, strict=False):
        entry, (_, labels, _) = ours[row]
        end_s = labels.time_s[-1] if is_sparse(labels) else labels.time_s[0] + _SHOWN_S
        origin_m = labels.xy_m[0]
        style = "o--" if is_sparse(labels) else "-"
        known_m = labels.xy_m[labels.time_s <= end_s] - origin_m
        ax.plot(*known_m.T, style, color="black", lw=1, ms=3, label="labels", zorder=3)
        for colour, (name, pairs) in zip(COLOURS[:2], results.items(), strict=False):
            track = pairs[row][1].track
            during = (track.time_s >= labels.time_s[0]) & (track.time_s <= end_s)
            ax.plot(*(track.xy_m[during] - origin_m).T, color=colour, lw=1.2, label=name)
        rank = f", {picked[row]}" if len(rows) > 1 else ""
        ax.set(
            title=f"{placement}{rank}\n{entry.recording.name[-36:]}", xlabel="x (m)", ylabel="y (m)"
        )
        ax.set_aspect("equal", adjustable="datalim")
    for ax in axes[len(shown) :]:
        ax.set_axis_off()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _plot_calibration(results: Results) -> Figure:
    figure, (errors, regions) = panels(2)
    for name, pairs in results.items():
        errors.plot(*error_cdf(pooled([c.moves for _, c in pairs]).error_m), label=name)
    errors.set(xlabel="error of a move (m)", ylabel="share of moves", xlim=0)
    errors.legend()
    ours = next(iter(results.values()))
    for placement in sorted({entry.placement for entry, _ in ours}):
        moves = pooled([c.moves for entry, c in ours if entry.placement == placement])
        regions.plot(*error_cdf(1 - np.exp(-moves.squared_distances() / 2)), label=placement)
    regions.plot([0, 1], [0, 1], ":", color="black", lw=1)
    regions.set(xlabel="probability that the network states", ylabel="share of moves inside")
    regions.legend()
    return figure


@plot_style()
def write_report(
    path: Path, metrics: Mapping[str, Any], results: Results, history: History
) -> None:
    """Writes the page from what the experiment measured."""
    heading = (
        "The phone's world is not the labels', so each track is turned by its one best angle."
        if metrics["heading_fitted"]
        else "Nothing else is fitted to the walks that are scored."
    )
    summary = (
        f"A network of {metrics['parameters']:,} parameters, scored on {metrics['recordings']} "
        f"{metrics['scored_on']} walks. Every track starts at its first label. {heading}"
    )
    if metrics["scored_on"] != "test":
        summary += " There is no test set, and these walks also set the size of the covariance."
    placements = metrics["placements"]
    by_placement = pd.concat(
        _table(methods, placement=name) for name, methods in placements.items()
    )
    sections = [
        Section("Errors", [summary, _table(metrics["methods"])]),
        Section(
            "Tracks by placement",
            [
                *([by_placement] if len(placements) > 1 else []),
                f"Of a walk with dense labels, the first {_SHOWN_S:.0f} s are drawn.",
                *(plot_tracks(results, name) for name in placements),
            ],
        ),
        Section(
            "Calibration",
            [
                f"A move is a leg between waypoints, or {MOVE_S:.0f} s of dense labels. On the "
                "right, a curve above the diagonal is cautious and one below it overconfident.",
                _plot_calibration(results),
            ],
        ),
        Section("Training", [learning_curves({next(iter(results)): history})]),
    ]
    write_page(path, f"Inertial odometry on {metrics['data']}", sections)
