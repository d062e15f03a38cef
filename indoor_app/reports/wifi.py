"""The report of a WiFi run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hytra_jax.config import has_heard_tokens
from hytra_jax.data.survey import LEVELS
from hytra_jax.inference.network_estimator import NetworkEstimator
from hytra_jax.training.metrics import summarise
from hytra_jax.training.train import TrainedLocator
from indoor_app.reports.page import Section, learning_curves, panels, plot_style, write_page
from indoor_core.floors import floor_order
from indoor_core.labels import label_key
from indoor_core.metrics.tracks import error_cdf

_MOST_FLOORS, _MOST_NAMED_CLASSES, _MOST_COUNTED_CLASSES, _MOST_CLASSES = 24, 60, 16, 1000
_MOST_POINTS = 3000
_COLUMNS = {
    **{f"{level}_accuracy": (f"{level} %", 100) for level in LEVELS},
    **{f"{name}_error": (f"{name} error", 1) for name in ("mean", "median", "p95")},
    "coverage95": ("within radius %", 100),
}


def score_table(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each method's table of fixes."""
    rows = []
    for method, scores in zip(tables, map(summarise, tables.values()), strict=True):
        shown = {title: scores[k] * unit for k, (title, unit) in _COLUMNS.items() if k in scores}
        rows.append({"method": method, **shown})
    return pd.DataFrame(rows)


def _names(table: pd.DataFrame, level: str) -> tuple[pd.Series, pd.Series]:
    """True and predicted classes down to `level`, in the model's spelling where it has one."""
    true, predicted = [], []
    for name in LEVELS[: LEVELS.index(level) + 1]:
        if f"true_{name}" in table:
            answers, truth = table[name].astype("str"), table[f"true_{name}"]
            spelling = {label_key(label): label for label in answers.dropna().unique()}
            spelling = {t: spelling.get(label_key(t), str(t)) for t in truth.dropna().unique()}
            truth = truth.map(spelling).astype("str")
            # As in the scores, a level above that has no label counts as right.
            true.append(truth if name == level else truth.fillna(answers).fillna("?"))
            predicted.append(answers)
    if not true:
        return (pd.Series("all", table.index),) * 2
    true_names, names = (
        p[0].str.cat(p[1:], sep=" / ") if p[1:] else p[0] for p in (true, predicted)
    )
    return true_names, names.fillna("unknown")


def _confusion(table: pd.DataFrame, level: str, ax: Any) -> None:
    true, predicted = _names(table, level)
    commonest = true.value_counts().index[:_MOST_CLASSES]
    true, predicted = true[true.isin(commonest)], predicted[true.isin(commonest)]
    names = floor_order([*commonest, *predicted.unique()])
    index = {name: number for number, name in enumerate(names)}
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (true.map(index).to_numpy(int), predicted.map(index).to_numpy(int)), 1)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="share of the true class", shrink=0.6)
    ax.set(title=level, xlabel="predicted", ylabel="true", xticks=[], yticks=[])
    if len(names) <= _MOST_NAMED_CLASSES:
        size, short = min(8, 330 / len(names)), [name[-24:] for name in names]
        ax.set_xticks(range(len(names)), short, rotation=90, fontsize=size)
        ax.set_yticks(range(len(names)), short, fontsize=size)
    if len(names) <= _MOST_COUNTED_CLASSES:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            ax.text(column, row, counts[row, column], ha="center", va="center", c=colour, size=8)


def _confusions(table: pd.DataFrame, levels: list[str]) -> list[Figure]:
    figures = []
    # Rooms are many, so they get a figure to themselves.
    above = [level for level in levels if level != "room"]
    for group in (above, levels[len(above) :]):
        if group:
            figure, axes = panels(len(group), height_in=4.6)
            if group == ["room"] and table["true_room"].nunique() > _MOST_COUNTED_CLASSES:
                figure.set_size_inches(8, 7.6)
            for ax, level in zip(axes, group, strict=True):
                _confusion(table, level, ax)
            figures.append(figure)
    return figures


def _cdf(tables: Mapping[str, pd.DataFrame]) -> Figure:
    figure, (ax,) = panels(1)
    errors = {method: table["error"].dropna().to_numpy() for method, table in tables.items()}
    for method, error in errors.items():
        ax.plot(*error_cdf(error, 401), label=method)
    widest = max(np.quantile(error, 0.98) for error in errors.values())
    ax.set(xlim=(0, widest or 1), ylim=(0, 1), xlabel="error (m)", ylabel="share of scans")
    ax.grid(alpha=0.3)
    ax.legend(loc="lower right")
    return figure


def _error_map(table: pd.DataFrame) -> Figure:
    table = table.dropna(subset="error")
    floor = _names(table, "floor")[0].fillna("unlabelled")
    names = floor_order(floor.value_counts().index[:_MOST_FLOORS])
    figure, axes = panels(len(names), columns=4 if len(names) > 6 else 3, height_in=2.5)
    top = float(table["error"].quantile(0.95)) or 1.0
    for ax, name in zip(axes, names, strict=True):
        rows = table[floor == name]
        ax.set_title(f"{name[-30:]}: mean {rows['error'].mean():.1f}")
        rows = rows.iloc[:: len(rows) // _MOST_POINTS + 1].sort_values("error")
        dots = ax.scatter(rows["true_x"], rows["true_y"], 10, rows["error"], vmin=0, vmax=top)
        ax.set_aspect("equal", "datalim")
        ax.set(xlabel="x (m)", ylabel="y (m)")
        ax.ticklabel_format(useOffset=False, style="plain")
        ax.locator_params(nbins=3)
        ax.tick_params(labelsize=7)
    figure.colorbar(dots, ax=axes, label="error (m)", extend="max", shrink=0.6, aspect=30)
    return figure


def _attention(trained: TrainedLocator) -> Figure | None:
    locator = trained.locator
    # A map of every access point against every other is too fine to read.
    if not isinstance(locator.estimator, NetworkEstimator) or not has_heard_tokens(locator.config):
        return None
    scans = locator.known(trained.held_out)
    scan = scans.take(np.argsort(scans.counts)[len(scans) // 2, None])
    if not (maps := locator.estimator.attention(scan)):
        return None
    names = [
        f"{scan.access_points[index][-17:]} ({dbm:.0f})"
        for index, dbm in zip(scan.access_point, scan.rss_dbm, strict=True)
    ][: locator.config.max_tokens]
    figure, axes = panels(len(maps), height_in=3.0)
    top = max(weights.max() for weights in maps.values())
    for ax, (level, weights) in zip(axes, maps.items(), strict=True):
        image = ax.imshow(weights[0, : len(names), : len(names)], cmap="Blues", vmin=0, vmax=top)
        ax.set(title=level, xticks=[], yticks=[], xlabel="attended to, in the same order")
    axes[0].set_yticks(range(len(names)), names, fontsize=7)
    figure.colorbar(image, ax=axes, label="weight", shrink=0.8)
    return figure


@plot_style()
def write(
    path: Path,
    metrics: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    trained: TrainedLocator,
) -> None:
    """Writes the page. `tables` has each method's compared fixes, the run's own first."""
    table, site = next(iter(tables.values())), trained.locator.site
    scored = (
        f"Scored on {metrics['scored_on']}: {metrics['scans']:,} scans, of which"
        f" {metrics['located']:,} were located. Errors are 2-D, in the survey's units. The 95%"
        f" radius was calibrated, and k chosen, on held-out {trained.holdout_kind}"
    )
    scored += "." if metrics["scored_on"] == "the test set" else ", which are these same scans."
    scored += " It is sized to hold 95% on other phones, and may hold more on the survey's own."
    sections = [Section("Accuracy", [scored, score_table(tables)])]
    if levels := [level for level in LEVELS if f"true_{level}" in table]:
        sections.append(Section("Confusion", _confusions(table, levels)))
    if "mean_error" in metrics:
        sections.append(Section("Error", [_cdf(tables)]))
        sections.append(Section("Error by floor, at the true position", [_error_map(table)]))
    if trained.histories:
        sections.append(Section("Learning curves", [learning_curves(trained.histories)]))
    if attention := _attention(trained):
        about = "The loudest access points of one scan, with dBm. Each level includes A_prev."
        sections.append(Section("Attention", [about, attention]))
    sizes = {
        "parameters": metrics.get("parameters"),
        "training scans": int((trained.split != "unused").sum()),
        "access points": len(site.access_points),
        "floors": len(site.floors),
        "rooms": len(site.rooms),
        "places": len(site.place_floor),
    }
    sections.append(Section("Size", [pd.DataFrame([sizes])]))
    write_page(path, f"WiFi locator on {metrics['data']}", sections)
