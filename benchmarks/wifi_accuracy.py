"""The accuracy of the WiFi locator on public surveys, beside k-NN.

    python benchmarks/wifi_accuracy.py uji sao surveys rooms a_prev

Finished runs are kept under --runs, so it can be run again. docs/data.md says where the data goes.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from condition_rows.surveys import best_neighbours, load, public_surveys
from runs import markdown, train

from hytra_jax.training.metrics import compare, summarise

_CONFIG = "configs/hytra_hf.py"
_UNITS = {"building_accuracy": 100, "floor_accuracy": 100, "mean_error": 1, "coverage95": 100}
Rows = list[dict[str, Any]]


def _spread(title: str, runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The mean and standard deviation over seeds."""
    row: dict[str, Any] = {"model": title}
    for name, unit in _UNITS.items():
        if name in runs[0]:
            values = unit * np.array([run[name] for run in runs])
            row[name] = f"{values.mean():.2f}" + (
                f" ± {values.std(ddof=1):.2f}" if runs[1:] else ""
            )
    if "parameters" in runs[0]:
        row |= {"parameters": runs[0]["parameters"], "MB": f"{runs[0]['size_mb']:.2f}"}
    return row


def _seeds(runs: Path, name: str, variant: str, *flags: str) -> Rows:
    config = f"{_CONFIG}:{variant}"
    return [train(config, runs / f"{name}_{n}", f"--config.seed={n}", *flags) for n in range(5)]


def _best_neighbours(**source: str) -> tuple[int, dict[str, Any]]:
    """The k with the least error on the test set itself, which favours the baseline."""
    data = load(source)
    locator, _ = best_neighbours(data.train, data.test)
    return locator.config.neighbours, summarise(compare(locator, data.test))


def uji(runs: Path) -> Rows:
    """The default on UJIIndoorLoc's test file."""
    k, neighbours = _best_neighbours()
    seeds = _seeds(runs, "uji", "")
    alone = _spread("its network alone", [run["network_alone"] for run in seeds])
    return [_spread("default", seeds), alone, _spread(f"{k}-NN", [neighbours])]


def sao(runs: Path) -> Rows:
    """The small sparse model."""
    return [_spread("`:sao`", _seeds(runs, "sao", "sao"))]


def a_prev(runs: Path) -> Rows:
    """The paper's central claim, on its 64-wide HyTra-HF with heard tokens."""
    heard = "--config.model.tokens=heard", "--config.epochs=16"
    flags = {on: f"--config.model.pass_attention={on}" for on in (True, False)}
    return [
        _spread(
            f"A_prev {'on' if on else 'off'}",
            _seeds(runs, f"a_prev_{on}", "paper_64", *heard, flag),
        )
        for on, flag in flags.items()
    ]


def surveys(runs: Path) -> Rows:
    """The default's floor accuracy on the other surveys. conditions.py has their errors."""
    rows = []
    for name, source in public_surveys().items():
        flags = (f"--config.data.{key}={value}" for key, value in source.items())
        ours, (k, knn) = train(_CONFIG, runs / name.split()[0], *flags), _best_neighbours(**source)
        row = {"survey": name, "k": k}
        for title, scores in (("floor %", ours), ("k-NN floor %", knn)):
            row[title] = f"{100 * scores.get('floor_accuracy', 1):.1f}"
        rows.append(row)
    return rows


def rooms(runs: Path) -> Rows:
    """UCI's four rooms, tested on the last 30% of each; and UJIIndoorLoc's, on held-out phones."""
    uci = train(_CONFIG, runs / "uci", "--config.data.name=uci_rooms")
    campus = train(_CONFIG, runs / "uji_0", "--config.seed=0")
    pairs = {
        "UCI": (uci, uci["knn"]),
        "UJIIndoorLoc": (campus["holdout"], campus["holdout"]["knn"]),
    }
    return [
        {
            "survey": name,
            "room %": f"{ours['room_accuracy']:.1%}",
            "k-NN": f"{knn['room_accuracy']:.1%}",
        }
        for name, (ours, knn) in pairs.items()
    ]


def main() -> None:
    """Trains what is missing and prints a table for each part."""
    parts = {part.__name__: part for part in (uji, sao, a_prev, surveys, rooms)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--runs", type=Path, default=Path("runs/wifi_accuracy"))
    args = parser.parse_args()
    for name in args.parts:
        print(name, markdown(parts[name](args.runs)), sep="\n\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
