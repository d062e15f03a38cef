"""Times the Kalman filters beside dynamax, simdkalman, torch-kf and filterpy.

Run: python benchmarks/kalman.py [peers] [shapes]   (needs the `benchmarks` extra)

Every filter gets the same float32 observations, a tenth of them missing, and returns each step's
mean and covariance. Compilation is excluded.
"""

import importlib.util
import multiprocessing
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from runs import markdown, peak_mb

import fusion

EYE = np.eye(4, dtype=np.float32)
MOVE, PROCESS, START = EYE + np.eye(4, k=2, dtype=np.float32), 0.01 * EYE, np.zeros(4, np.float32)
MODEL = fusion.LinearModel(START, EYE, MOVE, PROCESS, EYE, EYE)
Run = Callable[[], Any]


def observations(count: int, length: int) -> np.ndarray:
    """Each trajectory has its own gaps."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((count, length, 4), np.float32)
    values[rng.random((count, length)) < 0.1] = np.nan
    return values


def ours(values: np.ndarray, general: bool = False) -> Run:
    """`kalman_filter` if `general`, and else `l5in_filter`."""
    device = jnp.asarray(values)

    def run() -> Any:
        if general:
            result = fusion.kalman_filter(MODEL, device)
        else:
            result = fusion.l5in_filter(device, 0.1, 1.0, START, EYE)
        return jax.block_until_ready((result.mean, result.cov))

    return run


def dynamax(values: np.ndarray) -> Run:
    """It has no mask, so a gap is an observation with a huge variance."""
    from dynamax.linear_gaussian_ssm.inference import lgssm_filter, make_lgssm_params

    @jax.jit
    @jax.vmap
    def run(one: jax.Array) -> Any:
        noise = jnp.where(jnp.isnan(one[:, :1, None]), 1e12, 1) * EYE
        params = make_lgssm_params(START, EYE, MOVE, PROCESS, EYE, noise)
        result = lgssm_filter(jax.tree.map(jnp.asarray, params), jnp.nan_to_num(one))
        return result.filtered_means, result.filtered_covariances

    device = jnp.asarray(values)
    return lambda: jax.block_until_ready(run(device))


def simdkalman(values: np.ndarray) -> Run:
    """Filters only: no smoothing and no predicted observations."""
    from simdkalman import KalmanFilter

    peer = KalmanFilter(MOVE, PROCESS, EYE, EYE)

    def run() -> Any:
        options = {"filtered": True, "smoothed": False, "observations": False}
        states = peer.compute(values, 0, START, EYE, **options).filtered.states
        return states.mean, states.cov

    return run


def torch_kf(values: np.ndarray) -> Run:
    """It is handed the time-major layout that it prefers."""
    import torch
    from torch_device import wait
    from torch_kf import GaussianState, KalmanFilter

    peer = KalmanFilter(*map(torch.tensor, (MOVE, EYE, PROCESS, EYE)))
    measures, count = torch.tensor(values.transpose(1, 0, 2)[..., None].copy()), len(values)

    def run() -> Any:
        start = GaussianState(torch.zeros(count, 4, 1), torch.eye(4).repeat(count, 1, 1))
        states = peer.filter(start, measures, update_first=True, return_all=True)
        wait()
        return states.mean[..., 0].transpose(0, 1), states.covariance.transpose(0, 1)

    return run


def filterpy(values: np.ndarray) -> Run:
    """One trajectory at a time."""
    from filterpy.kalman import KalmanFilter

    def one(rows: np.ndarray) -> Any:
        peer = KalmanFilter(4, 4)
        peer.x, peer.F, peer.Q, peer.H = START.copy(), MOVE, PROCESS, EYE
        present = [None if np.isnan(row[0]) else row for row in rows]
        return peer.batch_filter(present, update_first=True)[:2]

    return lambda: [np.stack(part) for part in zip(*map(one, values), strict=True)]


def best_time_s(run: Run, budget_s: float = 1.5) -> float:
    """The best of as many runs as fit the budget."""
    times_s: list[float] = []
    while sum(times_s) < budget_s:
        start_s = time.perf_counter()
        run()
        times_s.append(time.perf_counter() - start_s)
    return min(times_s)


def peers() -> list[dict[str, str]]:
    """1,000 trajectories of 1,000 steps; filterpy, whose rate is constant, gets 50 of them."""
    values = observations(1000, 1000)
    others = {}
    for peer in (dynamax, simdkalman, torch_kf, filterpy):
        if importlib.util.find_spec(peer.__name__):
            others[peer.__name__] = peer(values[:50] if peer is filterpy else values)
        else:
            print(f"{peer.__name__} is not installed.", file=sys.stderr)
    runs = others | {
        "l5in_filter": ours(values),
        "kalman_filter": ours(values, general=True),
    }
    expected, steps = runs["l5in_filter"](), {}
    for name, run in runs.items():
        for got, want in zip(run(), expected, strict=False):
            got = got.cpu() if hasattr(got, "cpu") else got
            np.testing.assert_allclose(got, want[: len(got)], atol=1e-4, err_msg=name)
            steps[name] = got.shape[0] * got.shape[1]
    rates = {name: steps[name] / best_time_s(run) for name, run in runs.items()}
    fastest = max(rates[name] for name in others)
    return [
        {
            "filter": name,
            "million steps a second": f"{rate / 1e6:.3g}",
            "times the fastest peer": f"{rate / fastest:.3g}",
        }
        for name, rate in sorted(rates.items(), key=lambda pair: -pair[1])
    ]


def _shape(count: int, length: int, general: bool) -> str:
    values = observations(count, length)
    ours(values[:1, :2], general)()
    before = peak_mb()
    run = ours(values, general)
    run()
    grown_mb = peak_mb() - before
    return f"{best_time_s(run, 0.3):.2g} s, {grown_mb:.0f} MB"


def shapes() -> list[dict[str, str]]:
    """One long trajectory and many short ones, with each run's growth in peak memory on Linux."""
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return [
            {
                "trajectories x steps": f"{count:,} x {length:,}",
                "`l5in_filter`": pool.apply(_shape, (count, length, False)),
                "`kalman_filter`": pool.apply(_shape, (count, length, True)),
            }
            for count, length in ((1, 1_000_000), (1, 10_000_000), (100_000, 100))
        ]


if __name__ == "__main__":
    parts = {"peers": peers, "shapes": shapes}
    for part in sys.argv[1:] or parts:
        print(markdown(parts[part]()), end="\n\n", flush=True)
