"""The report of the 5G fusion experiment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from indoor_app.reports.page import Section, panels, plot_style, write_page
from indoor_core.files import staged
from indoor_core.io.tables.table import write_table

Setting = dict[str, Any]
_FACTORS = {"error_m": "error (m)", "rate_hz": "rate (Hz)", "users": "users"}
_SERVICES = {"raw fixes": "5G alone", "default filter": "fused", "smoother": "smoothed"}


def _draw(ax: Any, title: str, curves: dict[str, list[float]], up_to: int = 90) -> None:
    for label, error_m in curves.items():
        ax.plot(error_m, np.linspace(0, 100, len(error_m)), label=label)
    right_m = max(error_m[up_to] for error_m in curves.values()) or 1
    ax.set(title=title, xlabel="error (m)", ylabel="share (%)", xlim=(0, right_m), ylim=(0, 100))


def _raw_figure(settings: Sequence[Setting]) -> Figure:
    """One factor varies in each panel; the others stay where the raw fixes are best."""
    best = min(settings, key=lambda setting: setting["methods"]["raw fixes"]["ate"])
    figure, axes = panels(len(_FACTORS))
    for ax, (factor, title) in zip(axes, _FACTORS.items(), strict=True):
        line = [s for s in settings if all(s[k] == best[k] for k in _FACTORS if k != factor)]
        _draw(ax, f"by {title}", {s["name"]: s["methods"]["raw fixes"]["cdf"] for s in line})
        ax.legend(loc="lower right")
    return figure


def methods_figure(settings: Sequence[Setting]) -> Figure:
    """Each method's distribution of errors, a panel for each setting."""
    figure, axes = panels(len(settings), height_in=2.6)
    for ax, setting in zip(axes, settings, strict=True):
        _draw(ax, setting["name"], {name: s["cdf"] for name, s in setting["methods"].items()})
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def _row(setting: Setting) -> dict[str, Any]:
    methods = setting["methods"].items()
    return {
        **{title: setting[factor] for factor, title in _FACTORS.items()},
        **{name: scores["ate"] for name, scores in methods},
        **{f"{name}: in 95% region": s["coverage95"] for name, s in methods if "coverage95" in s},
    }


@plot_style()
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


@plot_style()
def write_comparison(workdir: Path, metrics: dict[str, Any], duration_s: float) -> str:
    """Writes summary.csv, setups.png and report.html for named set-ups, and returns the table."""
    settings = metrics["settings"]
    services = {key: name for key, name in _SERVICES.items() if key in settings[0]["methods"]}
    table = pd.DataFrame(
        {"set-up": setting["name"], "delay (s)": setting["longest_delay_s"]}
        | {
            f"{service} {title} (m)": setting["methods"][method][score]
            for method, service in services.items()
            for score, title in (("median", "50%"), ("p95", "95%"))
        }
        for setting in settings
    )
    figure, axes = panels(len(services))
    for ax, (method, service) in zip(axes, services.items(), strict=True):
        _draw(ax, service, {s["name"]: s["methods"][method]["cdf"] for s in settings}, up_to=97)
        ax.axhline(95, color="0.7", linewidth=0.7)
    figure.legend(axes[0].lines[:-1], list(table["set-up"]), loc="outside upper center", ncols=4)
    about = (
        f"The same {metrics['trajectories'] // len(settings):,} simulated walks of {duration_s:g} s"
        " in each set-up. The errors are those that 50% and 95% of all moments stay within. 5G"
        " alone is the newest fix received; fused is the live filter, with the phone's odometry."
        " The delay is that of a walk's last fix, and grows with time if the network is overloaded."
    )
    write_table(table.round(3), workdir / "summary.csv")
    with staged(workdir / "setups.png") as partial:
        figure.savefig(partial, dpi=110, metadata={"Software": None})
    sections = [Section("Errors", [about, table, figure])]
    write_page(workdir / "report.html", "5G set-ups, simulated", sections)
    return table.to_string(index=False, float_format="%.2f")
