"""The odometer as one graph, from a block of evenly spaced IMU samples to calibrated moves."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from indoor_app.export import graphs
from indoor_core.padding import pad_to
from indoor_core.recording import Imu
from indoor_core.simulators.gait import random_path, simulate_walk
from odometry_jax.imu.features import features_of
from odometry_jax.models.base import Motion
from odometry_jax.odometer import Odometer, live_block

_COLUMNS = [f"{sensor}_{axis}" for sensor in ("acc", "gyro") for axis in "xyz"]
_COLUMNS += [f"attitude_{part}" for part in "wxyz"]
_TOLERANCE_M = 1e-3


def _moves(odometer: Odometer, imu: Float[Array, "time 10"]) -> dict[str, Any]:
    network = odometer.network
    # A row of zeros is padding, and so is the rest of its step.
    present = (imu[:, 6:] ** 2).sum(axis=1).reshape(-1, network.stride).min(axis=1) > 0
    real = jnp.repeat(present, network.stride)[:, None]
    wxyz = jnp.where(real, imu[:, 6:], 1.0)
    features: Any = jnp.where(real, features_of(imu[:, :3], imu[:, 3:6], wxyz), 0.0)
    motion = Motion._make(part[0] for part in network(features[None]))
    (velocity_mps, spread_m2ps), _ = odometer.correct(motion, features, present.sum())
    cos, sin = (f(odometer.heading_offset_rad or 0.0) for f in (np.cos, np.sin))
    turn = jnp.array([[cos, -sin], [sin, cos]])
    move_m, cov_m2 = velocity_mps @ turn.T, turn @ spread_m2ps @ turn.T
    return {
        "move_m": jnp.where(present[:, None], move_m * network.step_s, 0.0),
        "cov_m2": jnp.where(present[:, None, None], cov_m2 * network.step_s, 0.0),
    }


def _check(odometer: Odometer, run: graphs.Runner) -> str:
    """Compares on a simulated walk that leaves some of the block as padding."""
    network = odometer.network
    rows = live_block(network)[1] * network.stride
    walk = simulate_walk(*random_path(10 + rows / network.rate_hz, seed=0), seed=0)
    imu: Any = walk.imu
    raw = np.c_[imu.acc_mps2, imu.gyro_radps, imu.attitude_wxyz]
    raw[1:, 6:] *= np.cumprod(np.sign((raw[1:, 6:] * raw[:-1, 6:]).sum(axis=1)))[:, None]
    time_s = np.arange(rows - 2 * network.stride) / network.rate_hz
    samples = np.column_stack([np.interp(time_s + 5, imu.time_s, column) for column in raw.T])
    stream = odometer.with_attitude("auto").stream()
    even = Imu(time_s, samples[:, :3], samples[:, 3:6], attitude_wxyz=samples[:, 6:])
    tracks: list[Any] = [stream.push(even), stream.finish()]
    want_m = np.diff(np.concatenate([track.xy_m for track in tracks]), axis=0)
    want_m2 = np.concatenate([track.step_cov_m2 for track in tracks])[1:]

    got = run(imu=pad_to((samples[1:] + samples[:-1]) / 2, rows).astype(np.float32))
    miss_m = np.abs(got["move_m"][: len(want_m)] - want_m).max()
    finding = f"{len(want_m)} moves of a simulated walk differ by at most {miss_m:.0e} m"
    if not miss_m < _TOLERANCE_M:
        raise graphs.mismatch("odometer", finding)
    if not np.allclose(got["cov_m2"][: len(want_m)], want_m2, rtol=0.01, atol=1e-5):
        raise graphs.mismatch("odometer", "its covariances differ")
    return finding


def export_odometer(odometer: Odometer) -> graphs.Exported:
    """A model from a block of samples to the move of each step, checked against the `Odometer`."""
    network = odometer.network
    context, steps = live_block(network)
    description = {
        "format_version": graphs.FORMAT_VERSION,
        "kind": "odometer",
        "columns": _COLUMNS,
        "rate_hz": network.rate_hz,
        "stride": network.stride,
        "block_steps": steps,
        "context_steps": context,
        "lookahead_steps": network.lookahead_steps,
    }
    shapes = {"imu": (steps * network.stride, len(_COLUMNS))}
    content = graphs.convert(functools.partial(_moves, odometer), shapes, description)
    return graphs.Exported(content, description, _check(odometer, graphs.runner(content)))
