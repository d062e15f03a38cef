"""The report of the 5G fusion experiment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from indoor_app.reports.page import Section, panels, write_page

Setting = dict[str, Any]
_FACTORS = {"error_m": "error (m)", "rate_hz": "rate (Hz)", "users": "users"}


def _label(setting: Setting) -> str:
    return f"{setting['error_m']:g} m, {setting['rate_hz']:g} Hz, users: {setting['users']}"


def _draw(ax: Any, title: str, curves: dict[str, list[float]]) -> None:
    for label, error_m in curves.items():
        ax.plot(error_m, np.linspace(0, 100, len(error_m)), label=label)
    right_m = max(error_m[90] for error_m in curves.values()) or 1
    ax.set(title=title, xlabel="error (m)", ylabel="share (%)", xlim=(0, right_m), ylim=(0, 100))


def _raw_figure(settings: Sequence[Setting]) -> Figure:
    """One factor varies in each panel; the others stay where the raw fixes are best."""
    best = min(settings, key=lambda setting: setting["methods"]["raw fixes"]["ate"])
    figure, axes = panels(len(_FACTORS))
    for ax, (factor, title) in zip(axes, _FACTORS.items(), strict=True):
        line = [s for s in settings if all(s[k] == best[k] for k in _FACTORS if k != factor)]
        _draw(ax, f"by {title}", {_label(s): s["methods"]["raw fixes"]["cdf"] for s in line})
        ax.legend(loc="lower right")
    return figure


def methods_figure(settings: Sequence[Setting]) -> Figure:
    """Each method's distribution of errors, a panel for each setting."""
    figure, axes = panels(len(settings), height_in=2.6)
    for ax, setting in zip(axes, settings, strict=True):
        _draw(ax, _label(setting), {name: s["cdf"] for name, s in setting["methods"].items()})
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def _row(setting: Setting) -> dict[str, Any]:
    methods = setting["methods"].items()
    return {
        **{title: setting[factor] for factor, title in _FACTORS.items()},
        **{name: scores["ate"] for name, scores in methods},
        **{f"{name}: in 95% region": s["coverage95"] for name, s in methods if "coverage95" in s},
    }


def write_report(path: Path, metrics: dict[str, Any]) -> None:
    """Writes the table and the distributions."""
    settings = metrics["settings"]
    about = (
        f"{metrics['trajectories']:,} simulated trajectories, scored at every odometry row. Raw "
        "fixes are the newest one received. Odometry alone and the paper's filter are given the "
        "true start and heading; the default filter and the smoother are not. The smoother also "
        "uses later fixes, so delay does not affect it."
    )
    sections = [
        Section("RMSE (m)", [about, pd.DataFrame(map(_row, settings))]),
        Section("Raw fixes (the paper's Figure 10)", [_raw_figure(settings)]),
        Section("Fusion (the paper's Figure 11)", [methods_figure(settings)]),
    ]
    write_page(path, "5G fixes and odometry, simulated", sections)
