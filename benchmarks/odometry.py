"""The accuracy tables of docs/odometry.md. Finished runs in the workdir are not repeated.

Run: HYTRA_DATA=DIR python benchmarks/odometry.py [mall] [tracked] [shipped] [5g_walk]
"""

import argparse
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from runs import markdown, train

import fusion
from indoor_app.experiments.odometry import compare_all
from indoor_core import Recording, Track, evaluate_tracks, read_recording
from indoor_core.files import find_public_data
from odometry_jax import Odometer, Stride, count_steps
from odometry_jax.config import default_data_config
from odometry_jax.datasets import Entry, WalkSplits, load_data
from odometry_jax.labels.displacements import thinned
from odometry_jax.labels.headings import steered_by_truth
from odometry_jax.training.metrics import summarise

CONFIG = "configs/odometry.py"
_FIXES_LEAD_S = 1.85  # Fitted against the truth of this same walk.


def _load(*sets: str) -> WalkSplits:
    options = default_data_config()
    options.sets = sets
    return load_data(options)


def _row(name: str, scores: dict[str, Any], *keys: str) -> dict[str, str]:
    return {"": name} | {key: f"{scores[key]:.2f}" for key in keys if key in scores}


def _score(method: Callable[[Recording], Track], entries: Sequence[Entry], fit: bool) -> dict:
    return summarise([comparison for _, comparison in compare_all(method, entries, fit)])


def mall(workdir: Path) -> list[dict]:
    """Training on the mall's waypoints."""
    metrics = train(CONFIG, workdir / "mall")
    keys = "leg", "dead_reckoned", "coverage95", "training_cpu_s"
    return [
        _row(name, s, *keys) for name, s in (metrics["methods"] | {"equivariant": metrics}).items()
    ]


def tracked(workdir: Path) -> list[dict]:
    """The networks on OxIOD and RIDI, and the default on simulated 5G labels.

    `rte_unturned` covers the test walks that have a tracker's attitude, with no angle fitted.
    """
    known = [e for e in _load("oxiod", "ridi").test if e.recording.truth_attitude_wxyz is not None]
    known = [entry._replace(recording=steered_by_truth(entry.recording)) for entry in known]

    def row(name: str, scores: dict, method: Callable[[Recording], Track] | None) -> dict:
        unturned = {} if method is None else {"rte_unturned": _score(method, known, False)["rte"]}
        keys = "rte", "ate", "rte_unturned", "coverage95", "training_cpu_s"
        return _row(name, scores | unturned, *keys)

    rows = []
    for variant in ("tracked", "5g", "paper", "ronin"):
        metrics = train(f"{CONFIG}:{variant}", workdir / variant)
        rows.append(row(variant, metrics, Odometer.load(workdir / variant).track))
    stride, methods = Stride(**metrics["stride"]), metrics["methods"]
    rows.append(row("step counting", methods["step counting"], lambda r: count_steps(r, stride)))
    return [*rows, row("no motion", methods["no motion"], None)]


def shipped(_: Path) -> list[dict]:
    """The shipped weights on the mall's test walks, and on all of OxIOD and RIDI."""
    odometer, held_flat, others = Odometer.load(), _load("ilc_site2").test, _load("oxiod", "ridi")
    cases = [
        ("mall", odometer, held_flat, False),
        ("mall, turned", odometer, held_flat, True),
        ("mall, Madgwick", odometer.with_attitude("madgwick"), held_flat, True),
    ]
    for placement in sorted({entry.placement for entry in others.train}):
        entries = [e for e in (*others.train, *others.test) if e.placement == placement]
        cases.append((placement, odometer, entries, True))
    rows = []
    for name, model, entries, fit in cases:
        scores = _score(model.track, entries, fit)
        keys = "recordings", "leg", "rte", "coverage95"
        rows.append(_row(name, scores, *keys))
    return rows


def real_5g_walk(_: Path) -> list[dict]:
    """Shipped odometry fused with real 5G fixes thinned to 1 Hz."""
    folder = find_public_data("l5in_5g")
    assert folder is not None, "l5in_5g is not in $HYTRA_DATA"
    walk = read_recording(next(folder.rglob("synced_*.csv")))
    assert walk.fixes is not None and walk.truth is not None
    odometry, sparse = Odometer.load().track(walk), thinned(walk.fixes, 1.0)
    tracks = {
        "raw fixes": walk.fixes,
        "fixes, clock corrected": dataclasses.replace(
            walk.fixes, time_s=walk.fixes.time_s + _FIXES_LEAD_S
        ),
        "fuse, fixes alone": fusion.fuse(sparse).track,
        "odometry then fuse": fusion.fuse(sparse, odometry).track,
        "odometry then fuse --online": fusion.fuse(sparse, odometry, online=True).track,
    }
    return [_row(name, evaluate_tracks(t, walk.truth), "mean", "ate") for name, t in tracks.items()]


def main() -> None:
    """Prints the tables that are asked for, by default all."""
    tables = {"mall": mall, "tracked": tracked, "shipped": shipped, "5g_walk": real_5g_walk}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--workdir", type=Path, default=Path("runs/odometry"))
    args = parser.parse_args()
    for name in args.tables:
        print(f"\n{name}\n{markdown(tables[name](args.workdir))}", flush=True)


if __name__ == "__main__":
    main()
