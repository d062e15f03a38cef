"""The end of a sweep: the ranking, its plots and the command for the best run."""

import shlex
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from indoor_app.reports.page import COLOURS, Section, panels, plot_style, write_page
from indoor_app.sweeps.definition import Range, Trial
from indoor_app.sweeps.folder import Folder
from indoor_core.errors import InputError
from indoor_core.files import staged
from indoor_core.io.tables import write_table


def _settings(folder: Folder, candidate: int) -> dict[str, Any]:
    settings = folder.candidates[candidate].items()
    return {name: str(tuple(v)) if isinstance(v, list) else v for name, v in settings}


def trial_table(folder: Folder) -> pd.DataFrame:
    """A row for each trial, whether or not it has ended."""
    rows = []
    for trial in folder.trials():
        result = folder.results.get(trial, {"error": "It has not ended."})
        outcome = {name: result.get(name) for name in ("parameters", "seconds", "error")}
        settings = _settings(folder, trial.candidate)
        rows.append({**trial._asdict(), **settings, "score": folder.score(trial), **outcome})
    return pd.DataFrame(rows).astype({"score": float, "parameters": "Int64", "seconds": float})


def ranking(folder: Folder, trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each candidate, best first. One that lacks a seed's score has no mean."""
    groups = trials.groupby("candidate")
    table = groups[list(folder.sweep.space)].first()
    table["mean"] = pd.Series(folder.means(), dtype=float)
    table["sd"] = groups["score"].std().where(table["mean"].notna())
    table["seeds"], table["parameters"] = groups["score"].count(), groups["parameters"].first()
    ranked = table.sort_values("mean", ascending=not folder.sweep.maximise, kind="stable")
    return ranked.reset_index()


def plot(folder: Folder, trials: pd.DataFrame, ranked: pd.DataFrame) -> Figure:
    """The score against each setting: every seed, and the mean with its standard deviation."""
    space = folder.sweep.space or {"candidate": [0]}
    ranked = ranked.dropna(subset="mean")
    trials = trials[trials["candidate"].isin(ranked["candidate"])]
    has_best = _share_holdouts(folder)
    figure, axes = panels(len(space), columns=2 if len(space) == 4 else 3)
    for ax, (name, values) in zip(axes, space.items(), strict=True):
        x = ranked[name].to_numpy()
        if isinstance(values, Range):
            ax.set_xscale("log" if values.log else "linear")
            at = (np.geomspace if values.log else np.linspace)(values.low, values.high, 5)
            ax.set_xticks(at, [f"{value:.3g}" for value in at])
            ax.minorticks_off()
        else:
            ticks = [str(tuple(v) if isinstance(v, list) else v) for v in values]
            x = np.array(
                [values.index(folder.candidates[i].get(name, 0)) for i in ranked.candidate]
            )
            ax.set_xticks(range(len(ticks)), ticks)
            if len(space) > 1:  # Candidates that share a value stand side by side.
                x = x + np.linspace(-0.2, 0.2, len(folder.candidates))[ranked["candidate"]]
        place = dict(zip(ranked["candidate"], x, strict=True))
        # A seed may have its own holdout, so its line shows the trend better than the spread does.
        style = ".-" if len(space) == 1 else "."
        for _, rows in trials.assign(x=trials["candidate"].map(place)).groupby("seed"):
            rows = rows.sort_values("x")
            (line,) = ax.plot(rows["x"], rows["score"], style, color="0.7", linewidth=0.7)
        means = ax.errorbar(x, ranked["mean"], ranked["sd"], fmt="o", color=COLOURS[0], lw=1)
        marks = {"one seed": line, "mean and standard deviation": means}
        if has_best:
            (marks["best"],) = ax.plot(x[0], ranked["mean"].iloc[0], "o", c=COLOURS[1], zorder=3)
        ax.set(xlabel=name, ylabel=f"held-out {folder.sweep.score}")
    figure.legend(list(marks.values()), list(marks), loc="outside upper center", ncols=3)
    return figure


def _refuse_changed_data(folder: Folder) -> None:
    """Candidates with the same data settings must have met the same data."""
    seen: dict[str, tuple[Trial, str]] = {}
    for trial, result in folder.results.items():
        if "data_sha256" in result:
            settings = folder.candidates[trial.candidate].items()
            key = str([pair for pair in settings if pair[0].startswith("data.")])
            first, digest = seen.setdefault(key, (trial, result["data_sha256"]))
            if digest != result["data_sha256"]:
                raise InputError(
                    f"The data changed between trials {first.name} and {trial.name}, so they "
                    "cannot be ranked. Start again in another --workdir."
                )


def _share_holdouts(folder: Folder) -> bool:
    """Whether each seed's trials were scored on as many examples, of one kind."""
    met = {
        (trial.seed, *map(result["holdout"].get, ("kind", "scans", "recordings")))
        for trial, result in folder.results.items()
        if "holdout" in result
    }
    return len(met) == len({seed for seed, *_ in met})


@plot_style()
def summarise(folder: Folder) -> str:
    """Writes trials.csv, summary.csv, sweep.png and report.html, and returns the text to print."""
    if not folder.results:
        raise InputError(f"No trial in {folder.path} has ended yet.")
    _refuse_changed_data(folder)
    sweep, trials = folder.sweep, trial_table(folder)
    write_table(trials, folder.path / "trials.csv")
    ranked, failed = ranking(folder, trials), trials.dropna(subset="error")
    if ranked["mean"].isna().all():
        first = min((t for t, result in folder.results.items() if "error" in result), default=None)
        if first is None:
            raise InputError(f"No candidate in {folder.path} has ended with every seed yet.")
        raise InputError(
            f"No candidate has a score for every seed. Trial {first.name}: "
            f"{folder.results[first]['error']} Once that is mended, --retry runs failed trials."
        )
    write_table(ranked, folder.path / "summary.csv")
    figure = plot(folder, trials, ranked)
    with staged(folder.path / "sweep.png") as partial:
        figure.savefig(partial, dpi=110, metadata={"Software": None})

    # The first seed, not the luckiest: a seed is no setting.
    best = Trial(ranked["candidate"].iloc[0], sweep.seeds[0])
    scored = [result for result in folder.results.values() if "holdout" in result]
    titles = ", ".join(sorted({result["data"] for result in scored}))
    kinds = " or ".join(sorted({result["holdout"]["kind"] for result in scored}))
    seeds = ", ".join(map(str, sweep.seeds))
    heading = f"{titles}: {sweep.score} on held-out {kinds}. Seeds: {seeds}."
    shown = ranked.astype(str).where(ranked.notna(), "")
    for column in ("mean", "sd"):
        shown[column] = ["" if np.isnan(value) else f"{value:.4f}" for value in ranked[column]]
    command = shlex.join(["hytra", *folder.flags(best)])
    ending = [f"The best run is {folder.workdir(best)}. To train it again:", command]
    if not _share_holdouts(folder):
        ending = ["The candidates were scored on different held-out data, so none is the best."]
    sections = [Section("Ranking", [heading, shown, figure]), Section("The best run", ending)]
    notes = []
    if len(failed):
        unscored = failed[["candidate", "seed", "error"]]
        sections.append(Section("Trials without a score", [unscored]))
        notes = [f"{len(failed)} of {len(trials)} trials have no score; the report says why."]
    if outdated := sum(map(folder.is_outdated, folder.results)):
        notes.append(
            f"{outdated} of {len(trials)} trials ran before a plugin was last edited. To score"
            " the new code throughout, choose another --workdir."
        )
        sections.insert(0, Section("Edited code", notes[-1:]))
    write_page(folder.path / "report.html", f"Sweep of {sweep.base}", sections)
    notes.append(f"The report is {folder.path / 'report.html'}.")
    return "\n".join([heading, "", shown.to_string(index=False), "", *notes, *ending])
