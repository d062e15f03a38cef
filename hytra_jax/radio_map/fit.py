"""Fitting a radio map: path loss from where each radio seems to hang, then what that leaves over.

The path loss is shared between floors and reaches into corridors that nobody surveyed. A Gaussian
process adds the local detail. Both learn from the radios that a scan did not hear, too.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from hytra_jax.data.scans import Scans
from hytra_jax.radio_map.grouping import by_radio, group_radios
from hytra_jax.radio_map.model import RadioMap, log_heard, reading_dbm
from indoor_core.addresses import radio_key
from indoor_core.errors import InputError
from indoor_core.padding import bucket, pad_to

_FINEST_SPOT_M, _MOST_SPOTS = 2.0, 3072
_STOREY_M = 4.0
_NOISE_DB = 5.0
_STEPS, _BATCH = 400, 192
_REFINEMENTS = 8
_CELLS_AT_ONCE = 2048


class Shadowing(NamedTuple):
    """The Gaussian process: a rough part on one floor, and a smooth part that floors share."""

    rough_db: float = 6.0
    rough_m: float = 8.0
    smooth_db: float = 6.0
    smooth_m: float = 18.0
    smooth_storeys: float = 2.0


class _PooledSurvey(NamedTuple):
    """The survey pooled in small squares. Padding has a `weight` and a `heard` of 0."""

    xyz_m: Float[Array, "spot 3"]
    weight: Float[Array, " spot"]
    heard: Float[Array, "spot radio"]
    rss_dbm: Float[Array, "spot radio"]


class _PathLoss(NamedTuple):
    """In units in which one step size suits all; 0 is the prior's mean."""

    place: Float[Array, "3 radio"]
    power: Float[Array, " radio"]
    exponent: Float[Array, " radio"]
    floor_loss: Float[Array, " radio"]
    shared: Float[Array, " 4"]

    def signal_dbm(self, xyz_m: Float[Array, "point 3"]) -> Float[Array, "point radio"]:
        """The log-distance model with a loss for each floor (Seidel and Rappaport 1992).

        signal = power - 10 exponent log10(d) - clutter d - floor loss n / (1 + saturation n), at
        the distance d in metres and n storeys from the radio.
        """
        x_m, y_m, z_m = (
            xyz_m[:, axis, None] - unit_m * self.place[axis]
            for axis, unit_m in enumerate((10, 10, _STOREY_M))
        )
        squared_m2 = x_m**2 + y_m**2 + z_m**2 + 9
        storeys = jnp.sqrt((z_m / _STOREY_M) ** 2 + 0.01)
        exponent, clutter, floor, saturation = self.shared
        spreading_db = (2 + exponent + self.exponent / 2) * 5 / np.log(10) * jnp.log(squared_m2)
        clutter_db = 0.15 * jnp.exp(clutter) * jnp.sqrt(squared_m2)
        floor_db = 15 * jnp.exp(floor + self.floor_loss / 2)
        floors_db = floor_db * storeys / (1 + jnp.exp(saturation - 1) * storeys)
        return -40 + 10 * self.power - spreading_db - clutter_db - floors_db


def _misfit(signal_dbm: Float[Array, "spot radio"], spots: _PooledSurvey) -> Float[Array, ""]:
    """The negative log-likelihood: Student's t for loudness, and a count of each radio."""
    loudness = 2.5 * jnp.log1p(((spots.rss_dbm - reading_dbm(signal_dbm)) / _NOISE_DB) ** 2 / 4)
    log_p = log_heard(signal_dbm)
    # Poisson counts whose common rate varies from spot to spot, with a gamma prior of shape 20.
    expected = spots.weight * jnp.exp(log_p).sum(axis=1)
    total = (spots.heard.sum(axis=1) + 20) * jnp.log(expected + 20)
    return (spots.heard * (loudness - log_p)).sum() + total.sum()


@jax.jit
def _fit_path_loss(spots: _PooledSurvey, batches: Int[Array, "step batch"]) -> _PathLoss:
    pull = spots.heard * 10 ** ((spots.rss_dbm + 60) / 10)
    place = (spots.xyz_m / np.array([10, 10, _STOREY_M])).T @ (pull / pull.sum(axis=0))
    zero = jnp.zeros(pull.shape[1])
    start = _PathLoss(place, zero, zero, zero, jnp.zeros(4))
    optimizer = optax.adam(optax.cosine_decay_schedule(0.08, len(batches)))

    def loss(model: _PathLoss, batch: _PooledSurvey) -> Array:
        prior = model.exponent**2 + model.floor_loss**2 + (model.power - model.power.mean()) ** 2
        share = len(batch.weight) / (spots.weight > 0).sum()
        return _misfit(model.signal_dbm(batch.xyz_m), batch) / share + 1.5 * prior.sum()

    def step(state: tuple, rows: Array) -> tuple[tuple, None]:
        model, moments = state
        gradient = jax.grad(loss)(model, _PooledSurvey(*(values[rows] for values in spots)))
        update, moments = optimizer.update(gradient, moments)
        return (optax.apply_updates(model, update), moments), None

    return jax.lax.scan(step, (start, optimizer.init(start)), batches)[0][0]


def _covariance(
    first_m: Float[Array, "first 3"], second_m: Float[Array, "second 3"], shadowing: Shadowing
) -> tuple[Float[Array, "first second"], Float[Array, "first second"]]:
    """The kernel in square dB; and the correlation of its rough part alone.

    The rough part is exponential in the distance (Gudmundson 1991), within one floor. The smooth
    part is a Matern kernel of order 3/2, which fades exponentially from floor to floor.
    """
    x_m, y_m, z_m = (first_m[:, axis, None] - second_m[:, axis] for axis in range(3))
    apart_m = jnp.sqrt(x_m**2 + y_m**2)
    rough = jnp.exp(-apart_m / shadowing.rough_m) * (jnp.abs(z_m) < 0.5)
    apart = np.sqrt(3) * apart_m / shadowing.smooth_m
    smooth = (1 + apart) * jnp.exp(-apart - jnp.abs(z_m) / _STOREY_M / shadowing.smooth_storeys)
    return shadowing.rough_db**2 * rough + shadowing.smooth_db**2 * smooth, rough


@jax.jit
def _fit_shadowing(
    spots: _PooledSurvey, model: _PathLoss, shadowing: Shadowing
) -> Float[Array, "spot radio"]:
    """The Gaussian process's weights w at the mode of its posterior; the shadowing is f = K w.

    Each refinement is w = (K + N)^-1 (f - N grad misfit), for a spot's noise variance N. That is
    Newton's step with 1 / N in place of the curvature, so that all radios share one solve.
    """
    noise_db2 = _NOISE_DB**2 / (spots.weight + 1e-6)
    covariance = _covariance(spots.xyz_m, spots.xyz_m, shadowing)[0] + jnp.diag(noise_db2)
    inverse = jax.scipy.linalg.cho_solve(
        jax.scipy.linalg.cho_factor(covariance), jnp.eye(len(noise_db2))
    )
    path_dbm = model.signal_dbm(spots.xyz_m)

    def refine(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        shadow_db = state[0]
        target_db = shadow_db - noise_db2[:, None] * jax.grad(_misfit)(path_dbm + shadow_db, spots)
        weights = inverse @ target_db
        return target_db - noise_db2[:, None] * weights, weights

    return jax.lax.fori_loop(0, _REFINEMENTS, refine, (0 * path_dbm, 0 * path_dbm))[1]


@jax.jit
def _predict(
    xyz_m: Array,
    spots_m: Array,
    real: Array,
    model: _PathLoss,
    weights: Array,
    shadowing: Shadowing,
) -> tuple[Array, Array, Array]:
    covariance, rough = _covariance(xyz_m, spots_m, shadowing)
    signal_dbm = (model.signal_dbm(xyz_m) + covariance @ weights).clip(-127, 0)
    log_total = jnp.log(jnp.exp(log_heard(signal_dbm)).sum(axis=1))
    return signal_dbm.round().astype(jnp.int8).T, log_total, 1 - (rough * real).max(axis=1)


def _pool(
    scans: Scans, xyz_m: Float[np.ndarray, "scan 3"], radio_of: dict[str, int]
) -> _PooledSurvey:
    side_m = _FINEST_SPOT_M
    while True:
        squares = np.c_[xyz_m[:, :2] // side_m, xyz_m[:, 2]]
        _, spot, size = np.unique(squares, axis=0, return_inverse=True, return_counts=True)
        if len(size) <= _MOST_SPOTS:
            break
        side_m *= 1.1
    scan, radio, rss_dbm = by_radio(scans, radio_of)
    shape = (len(size), max(radio_of.values()) + 1)
    pair = np.ravel_multi_index((spot[scan], radio), shape)
    count, sum_dbm = (np.bincount(pair, w, np.prod(shape)).reshape(shape) for w in (None, rss_dbm))
    centre_m = np.column_stack([np.bincount(spot, values) / size for values in xyz_m.T])
    # Scans of one spot share their errors, so n of them weigh only root n.
    mean_dbm = np.where(count > 0, sum_dbm / count.clip(1), -100)
    columns = centre_m, np.sqrt(size), count / np.sqrt(size)[:, None], mean_dbm
    rows = min(bucket(len(size), 256), -(-len(size) // 256) * 256)
    return _PooledSurvey(
        *(jax.device_put(pad_to(values.astype(np.float32), rows)) for values in columns)
    )


@jax.default_matmul_precision("float32")  # A GPU's default is too coarse for the inverse.
def fit_radio_map(
    scans: Scans,
    xyz_m: Float[np.ndarray, "scan 3"],
    cells_xyz_m: Float[np.ndarray, "cell 3"],
    shadowing: Shadowing | None = None,
    seed: int = 0,
) -> RadioMap:
    """Maps the surveyed radios.

    Args:
        scans: Fresh scans.
        xyz_m: Where each was heard, near the origin; z is the height of its floor.
        cells_xyz_m: Where likelihoods will be wanted.
        shadowing: How the signal strays from its path loss.
        seed: Draws the batches.
    """
    shadowing, heard = shadowing or Shadowing(), np.flatnonzero(scans.counts)
    scans, xyz_m = scans.take(heard), xyz_m[heard]
    radios = zip(scans.access_points, group_radios(scans).tolist(), strict=True)
    radio_of = {radio_key(name): radio for name, radio in radios if radio >= 0}
    if not radio_of:
        raise InputError("No access point was heard three times. Survey for longer.")
    spots = _pool(scans, xyz_m, radio_of)
    real = spots.weight > 0
    batches = np.random.default_rng(seed).integers(int(real.sum()), size=(_STEPS, _BATCH))
    model = _fit_path_loss(spots, batches)
    fitted = (spots.xyz_m, real, model, _fit_shadowing(spots, model, shadowing), shadowing)
    count = len(cells_xyz_m)
    blocks = pad_to(cells_xyz_m, count + -count % _CELLS_AT_ONCE).reshape(-1, _CELLS_AT_ONCE, 3)
    parts = zip(*(_predict(block, *fitted) for block in blocks.astype(np.float32)), strict=True)
    signal_dbm, log_total, doubt = (np.concatenate(part, axis=-1)[..., :count] for part in parts)
    return RadioMap(radio_of, np.ascontiguousarray(signal_dbm), log_total, doubt)
