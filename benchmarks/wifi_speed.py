"""The WiFi locator's speed on UJIIndoorLoc, beside PyTorch and scikit-learn in the same run.

python benchmarks/wifi_speed.py --model=WORKDIR      # Needs the `benchmarks` extra.
python benchmarks/wifi_speed.py --large              # Memory on a large simulated survey.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from runs import markdown, train
from steps import step_s

from configs.hytra_hf import get_config
from hytra_jax import Locator, Scans
from hytra_jax.datasets import load_data
from indoor_core import write_table

_BATCH = 128


def _median_s(call: Callable[[], Any], repeats: int) -> float:
    call()
    times_s = []
    for _ in range(repeats):
        start_s = time.perf_counter()
        call()
        times_s.append(time.perf_counter() - start_s)
    return float(np.median(times_s))


def _torch_step_s(pieces: int, repeats: int) -> float:
    """The same dense HyTra-HF as `:paper`, with the same shortcuts, on one batch."""
    import torch
    from torch import nn
    from torch_device import wait

    torch.set_float32_matmul_precision("high")  # On a GPU, as JAX trains.
    width, wide, tokens = 256, 1024, 520

    class Level(nn.Module):
        def __init__(self, classes: int) -> None:
            super().__init__()
            self.project, self.drop = nn.Linear(width, 3 * width), nn.Dropout(0.7)
            self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)
            self.net = nn.Sequential(nn.Linear(width, wide), nn.ReLU(), nn.Linear(wide, width))
            self.embedding = nn.Parameter(torch.randn(tokens, width))
            self.pointwise, self.classes = nn.Linear(width, wide), nn.Linear(wide, classes)
            self.across = nn.Parameter(torch.randn(tokens) / tokens)

        def forward(self, x: Any, factors: list[Any]) -> tuple[Any, Any]:
            query, key, value = self.project(x).chunk(3, -1)
            factors.append((query / width**0.5 @ key.mT).softmax(-1))
            for factor in reversed(factors):
                value = factor @ value
            x = self.first(x + self.drop(value))
            x = self.second(x + self.drop(self.net(x)))
            return x, self.classes(self.across @ self.pointwise(x + self.embedding).relu())

    lift = nn.Sequential(nn.Linear(1, width), nn.ReLU(), nn.Linear(width, width), nn.Dropout(0.7))
    embedding, levels = nn.Embedding(tokens, width), [Level(3), Level(13)]
    optimizer = torch.optim.AdamW(nn.ModuleList([lift, embedding, *levels]).parameters(), 3e-4)
    scans, labels = torch.rand(_BATCH // pieces, tokens, 1), torch.zeros(_BATCH // pieces).long()

    def backward() -> None:
        x, factors, loss = lift(scans) + embedding.weight, [], 0
        for level in levels:
            x, logits = level(x, factors)
            loss = loss + nn.functional.cross_entropy(logits, labels)
        loss.backward()

    def step(pieces: int) -> None:
        optimizer.zero_grad()
        for _ in range(pieces):
            backward()
        optimizer.step()
        wait()

    step(1)  # Warms the allocator.
    start_s = time.perf_counter()
    for _ in range(repeats):
        step(pieces)
    return (time.perf_counter() - start_s) / repeats


def _dense(scans: Scans) -> np.ndarray:
    dense = np.zeros((len(scans), len(scans.access_points)), np.float32)
    dense[scans.scan, scans.access_point] = (1 + scans.rss_dbm / 105) ** np.e
    return dense


def side_by_side(model: Path) -> None:
    """Prints the time of an epoch, of one scan and of a batch."""
    from sklearn.neighbors import KNeighborsRegressor

    _, survey, test, _ = load_data(get_config().data)
    assert test is not None
    survey = survey.take(np.flatnonzero(survey.scans.counts))
    cpu = jax.default_backend() == "cpu"
    repeats, options = (1, {"micro_batch": 4}) if cpu else (50, {})
    peer_s = min(_torch_step_s(pieces, repeats) for pieces in (1, 32)[: 1 + cpu])
    times_s = {
        "PyTorch, the paper's dense model": peer_s,
        "`:paper`, the same model": step_s(survey, "paper", repeats, **options),
        "the default": step_s(survey, "", 150),
    }
    if not cpu:
        times_s["`:paper` in bfloat16"] = step_s(survey, "paper", repeats, dtype="bfloat16")
        times_s["`:paper` under pmap"] = step_s(survey, "paper", repeats, parallel="pmap")
    steps = len(survey) / _BATCH
    epochs = [
        {"training": name, "s an epoch": f"{s * steps:.2f}", "speed-up": f"{peer_s / s:.1f}x"}
        for name, s in times_s.items()
    ]
    locator, names = Locator.load(model), np.array(test.scans.access_points)
    pieces = (
        np.split(x, test.scans.starts[1:-1]) for x in (test.scans.access_point, test.scans.rss_dbm)
    )
    dicts = [
        dict(zip(names[n].tolist(), r.tolist(), strict=True)) for n, r in zip(*pieces, strict=True)
    ]
    knn = KNeighborsRegressor(13, weights="distance", metric="braycurtis", n_jobs=-1)
    knn.fit(_dense(survey.scans), survey.xy_m)
    queries = _dense(test.scans)
    calls = {
        "`Locator.locate`": (lambda: locator.locate(dicts[:1]), lambda: locator.locate(dicts), 20),
        "scikit-learn 13-NN": (lambda: knn.predict(queries[:1]), lambda: knn.predict(queries), 1),
    }
    locating = [
        {
            "locating": name,
            "ms for one scan": f"{1e3 * _median_s(one, 20 * repeats):.2f}",
            "scans a second": round(len(dicts) / _median_s(many, repeats)),
        }
        for name, (one, many, repeats) in calls.items()
    ]
    print(markdown(epochs), markdown(locating), sep="\n\n")


def large(scans: int = 1_000_000, access_points: int = 5000, heard: int = 20) -> None:
    """Trains briefly on a simulated long table; memory does not grow with more steps."""
    from scipy.spatial import KDTree

    rng = np.random.default_rng(0)
    sources_m, places_m = (
        np.c_[rng.uniform(0, 300, (n, 2)), 15 * rng.integers(5, size=n)]
        for n in (access_points, scans)
    )
    distance_m, source = KDTree(sources_m).query(places_m, heard)
    rss_dbm = -35 - 35 * np.log10(distance_m + 1) + rng.normal(0, 4, distance_m.shape)
    table = pd.DataFrame(places_m.round(2), columns=["x", "y", "floor"]).rename_axis("scan")
    table = table.loc[table.index.repeat(heard)].reset_index().astype({"floor": int})
    table["bssid"], table["rssi"] = (
        "ap" + pd.Series(source.ravel()).astype(str),
        rss_dbm.ravel().round(),
    )
    with tempfile.TemporaryDirectory() as folder:
        write_table(table, Path(folder, "survey.csv"))
        del table
        flags = f"--config.data.path={folder}/survey.csv", "--config.steps=100"
        cost = train("configs/hytra_hf.py", Path(folder, "run"), *flags)
    print(f"{scans:,} scans, {access_points:,} access points: {cost['peak_gb']:.2f} GB at peak")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--model", type=Path, help="the workdir of a default run on UJIIndoorLoc")
    choice.add_argument("--large", action="store_true")
    args = parser.parse_args()
    large() if args.large else side_by_side(args.model)
