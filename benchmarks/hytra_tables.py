"""Rebuilds Tables 6, 8 and 9 of the HyTra paper on UJIIndoorLoc, as published | ours.

    python benchmarks/hytra_tables.py          # The rows that two CPU cores can train.
    python benchmarks/hytra_tables.py --gpu    # Every row, dense.

Finished rows are kept under --runs and an interrupted one resumes, so it can be run again.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from runs import at_once, markdown, model_mb, train

_SMALL_PIECES = "--config.optimizer.micro_batch=2"  # One attention map then stays in the cache.
_HEARD = "--config.model.tokens=heard"


class PaperRow(NamedTuple):
    """A model with its published figures, and its epochs on a CPU, dense or with heard tokens."""

    variant: str
    title: str
    floor: float
    parameters: str = ""
    size_mb: float | None = None
    building: float | None = None
    train_validation: tuple[float, float] | None = None
    epochs: int | None = None
    heard_epochs: int | None = None
    gpu_epochs: int = 50


ROWS = (
    PaperRow("hytra_1_1", "HyTra (1,1)", 95.14, "1.19 M", 6.1, 99.82, (99.12, 99.65),
        heard_epochs=3),
    PaperRow("hytra_1_2", "HyTra (1,2)", 88.12, "", None, 99.91, (99.08, 99.10)),
    PaperRow("hytra_2_2", "HyTra (2,2)", 93.44, "", None, 99.82, (98.45, 98.95), epochs=10),
    PaperRow("hytra_2_3", "HyTra (2,3)", 94.33, "", None, 99.91, (99.09, 99.20), epochs=20),
    PaperRow("forest", "Random forest", 90.73, "1000 trees", 255.7, 99.91, epochs=1),
    PaperRow("transformer", "Plain transformer", 93.16, "284 K", 1.1, heard_epochs=4),
    PaperRow("resnet34", "ResNet-34", 92.17, "6.35 M", 24.9, gpu_epochs=15),
    PaperRow("paper", "HyTra-HF", 96.67, "2.42 M", 9.2, 99.73, heard_epochs=2),
    PaperRow("paper_64", "HyTra-HF (64-dim, 1L)", 95.41, "261 K", 1.1, 99.73, epochs=8),
    PaperRow("paper_sao_4l", "SAO (64-dim, 4L, 8-d)", 95.05, "198 K", 2.3, 99.91, heard_epochs=8,
        gpu_epochs=15),
    PaperRow("paper_sao_1l", "SAO (64-dim, 1L, 32-d)", 95.95, "198 K", 1.1, 99.55, epochs=8),
)  # fmt: skip
# Table 8 quotes these from other papers.
OTHERS = {"DNN": 91.10, "Scalable DNN": 91.26, "Hierarchical RNN": 95.23, "m-CEL": 95.30}
OTHERS |= {"CNNLoc": 96.03}


def _training_floor(workdir: Path) -> float:
    """Floor accuracy on the training part, which Table 6 adds."""
    from hytra_jax import Locator, default_config
    from hytra_jax.datasets import load_data
    from hytra_jax.training.metrics import compare

    rows = np.flatnonzero(pd.read_csv(workdir / "split.csv")["split"] == "train")
    part = load_data(default_config().data).train.take(rows)
    return compare(Locator.load(workdir), part)["floor_right"].mean()


def take_steps(variants: list[str]) -> None:
    """Shows that the full dense models train, on batches of four."""
    from configs.hytra_hf import get_config
    from hytra_jax.data.site import Site
    from hytra_jax.datasets import load_data
    from hytra_jax.training.fit import Fitter

    survey = load_data(get_config().data).train
    for variant in variants:
        config = get_config(variant)
        config.batch_size = 4
        locator, history = Fitter(Site.of(survey, config.model), config).network(survey, 3, variant)
        losses = ", ".join(f"{row['loss']:.2f}" for row in history)
        with tempfile.TemporaryDirectory() as folder:
            locator.save(folder)
            size_mb, count = model_mb(Path(folder)), locator.estimator.count_parameters()
        print(f"{variant}: {count:,} parameters, {size_mb:.1f} MB, losses {losses}")


def _measure(row: PaperRow, runs: Path, gpu: bool) -> dict[str, Any]:
    epochs = row.gpu_epochs if gpu else row.epochs or row.heard_epochs
    if epochs is None:
        return {"title": row.title, "epochs": "not trained"}
    flags, title, workdir = [f"--config.epochs={epochs}"], row.title, runs / row.variant
    if gpu:
        workdir = runs / f"{row.variant}_gpu"
    elif row.heard_epochs is not None:
        flags.append(_HEARD)
        title, workdir = f"{row.title}, heard tokens", runs / f"{row.variant}_heard"
    elif row.variant in ("paper_64", "paper_sao_1l"):
        flags.append(_SMALL_PIECES)
    ours = train(f"configs/hytra_hf.py:{row.variant}", workdir, *flags)
    if row.variant != "forest":
        ours["epochs"] = epochs
    return ours | {"title": title, "workdir": workdir}


def _pair(published: Any, ours: float | None, form: str = "{:.2f}", scale: float = 1) -> str:
    left = published if isinstance(published, str) else published and form.format(published)
    return f"{left or '-'} \\| {'-' if ours is None else form.format(ours * scale)}"


def main() -> None:
    """Trains what is missing and prints the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/hytra_tables"))
    parser.add_argument("--gpu", action="store_true", help="train the dense rows in full")
    parser.add_argument("--only", nargs="+", metavar="VARIANT", help="leave the other rows out")
    parser.add_argument("--steps", action="store_true", help="take three steps with each dense row")
    parser.add_argument("--jobs", type=int, default=1, help="rows to train at once")
    args = parser.parse_args()
    if args.steps:
        cheap = ("forest", "hytra_2_2", "hytra_2_3")
        take_steps(args.only or [row.variant for row in ROWS if row.variant not in cheap])
        return
    six, nine = [], []
    rows = [row for row in ROWS if row.variant in (args.only or [row.variant])]
    measured = at_once(args.jobs, lambda row: _measure(row, args.runs, args.gpu), rows)
    for row, ours in zip(rows, measured, strict=True):
        floor = _pair(row.floor, ours.get("floor_accuracy"), scale=100)
        validation = ours.get("holdout", {}).get("floor_accuracy")
        if row.train_validation:
            training = _training_floor(ours["workdir"]) if "workdir" in ours else None
            pairs = zip(
                ("train", "validation"), row.train_validation, (training, validation), strict=True
            )
            parts = {part: _pair(theirs, value, scale=100) for part, theirs, value in pairs}
            six.append({"model": ours["title"], **parts, "test": floor})
        nine.append(
            {
                "model": ours["title"],
                "building %": _pair(row.building, ours.get("building_accuracy"), scale=100),
                "floor %": floor,
                "validation floor %": "" if validation is None else f"{100 * validation:.2f}",
                "parameters": _pair(row.parameters, ours.get("parameters"), "{:.0f} K", 1e-3),
                "MB": _pair(row.size_mb, ours.get("size_mb"), "{:.1f}"),
                "epochs": ours.get("epochs", ""),
                "seconds": round(ours["wall_s"]) if "wall_s" in ours else "",
            }
        )
    nine += [{"model": name, "floor %": _pair(floor, None)} for name, floor in OTHERS.items()]
    if six:
        print("Table 6, floor %", markdown(six), sep="\n\n", end="\n\n")
    print("Tables 8 and 9", markdown(nine), sep="\n\n")


if __name__ == "__main__":
    main()
