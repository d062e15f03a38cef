"""5G position fixes, simulated as in section 4.1 of L5IN+ (Shoushtari et al. 2022)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float64, Int, Real

from indoor_core.errors import InputError
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.track import Track, interpolate

MAX_FIXES = 50_000_000
MAX_SPELLS = MAX_CLASSES = 10_000
Range = float | tuple[float, float]
Seed = int | np.random.Generator


@dataclass(frozen=True)
class Network:
    """A 5G network's accuracy and load. A pair of numbers is a range to draw from evenly.

    Attributes:
        error_m: The standard deviation per axis; from a range, each fix draws its own.
        rate_hz: Fixes measured each second.
        users: People who ask for their position.
        capacity_hz: Requests that the network answers each second.
        spells: The number of spells of semantic error, such as lost line of sight, in a walk.
        spell_length_s: How long each spell lasts.
        spell_error_m: The standard deviation during each spell.
        hide_spells: State the usual sigma during spells, as a network unaware of them would.
        quality_classes: How many grades the network sorts its errors into.
    """

    error_m: Range = 1.0
    rate_hz: float = 1.0
    users: int = 1
    capacity_hz: float = 500.0
    spells: int | tuple[int, int] = 0
    spell_length_s: Range = (2.0, 10.0)
    spell_error_m: Range = (5.0, 15.0)
    hide_spells: bool = False
    quality_classes: int = 5

    def __post_init__(self) -> None:
        for name in ("rate_hz", "users", "capacity_hz", "quality_classes"):
            if not 0 < getattr(self, name) < np.inf:
                raise InputError(f"{name} is {getattr(self, name)}. It must be above 0.")
        for name in ("error_m", "spells", "spell_length_s", "spell_error_m"):
            low, high = _bounds(getattr(self, name))
            if not 0 <= low <= high < np.inf:
                raise InputError(
                    f"{name} is {getattr(self, name)}. Give a number of 0 or more, or a range "
                    "with its lower end first."
                )
        if _bounds(self.spells)[1] > MAX_SPELLS:
            raise InputError(f"spells is {self.spells}. The limit is {MAX_SPELLS:,}.")
        if self.quality_classes > MAX_CLASSES:
            raise InputError(f"quality_classes is over the limit of {MAX_CLASSES:,}.")


class Measurements(NamedTuple):
    """Fixes for a batch of walks that share one clock.

    Attributes:
        time_s: When each fix was measured and sent.
        received_s: When it reached the user.
        xy_m: The noisy position.
        sigma_m: The standard deviation that the network states.
        error_m: The actual distance from the truth.
        quality: The actual error's class, from 1 (best), in equal bands up to the usual 95% radius.
        in_spell: Whether the fix fell in a spell of semantic error.
    """

    time_s: Float64[np.ndarray, " fix"]
    received_s: Float64[np.ndarray, " fix"]
    xy_m: Float64[np.ndarray, "*batch fix 2"]
    sigma_m: Float64[np.ndarray, "*batch fix"]
    error_m: Float64[np.ndarray, "*batch fix"]
    quality: Int[np.ndarray, "*batch fix"]
    in_spell: Bool[np.ndarray, "*batch fix"]


def _bounds(value: Range) -> tuple[float, float]:
    low, high = np.broadcast_to(value, 2).tolist()
    return low, high


def _spell_sigma_m(
    elapsed_s: Float64[np.ndarray, " fix"],
    batch: tuple[int, ...],
    network: Network,
    rng: np.random.Generator,
) -> Float64[np.ndarray, "*batch fix"]:
    """NaN outside spells. Where spells overlap, the worse one holds."""
    fewest, most = map(int, _bounds(network.spells))
    count = rng.integers(fewest, most, (*batch, 1), endpoint=True)
    sigma_m = np.full((*batch, len(elapsed_s)), np.nan)
    for spell in range(most):
        length_s = rng.uniform(*_bounds(network.spell_length_s), count.shape)
        start_s = rng.uniform(0, np.maximum(elapsed_s[-1] - length_s, 0))
        size_m = rng.uniform(*_bounds(network.spell_error_m), count.shape)
        inside = (spell < count) & (elapsed_s >= start_s) & (elapsed_s < start_s + length_s)
        np.fmax(sigma_m, size_m, out=sigma_m, where=inside)
    return sigma_m


def simulate_measurements(
    time_s: Float64[np.ndarray, " time"],
    truth_m: Float64[np.ndarray, "*batch time 2"],
    network: Network,
    seed: Seed = 0,
) -> Measurements:
    """Measures a batch of true paths at the network's rate, from their first time on.

    Fix k is sent at k / rate with round Gaussian noise. One answer takes a = users / capacity
    seconds, and if that outlasts the interval a queue builds up, so the fix is received
    a + k max(a - 1 / rate, 0) later.
    """
    rng, batch = np.random.default_rng(seed), truth_m.shape[:-2]
    count = np.floor((time_s[-1] - time_s[0] + 1e-6) * network.rate_hz) + 1
    if count * np.prod(batch) > MAX_FIXES:
        raise InputError(
            f"That makes {count * np.prod(batch):,.0f} fixes, and the limit is {MAX_FIXES:,}. "
            "Lower the rate, and check that the truth's times are in seconds."
        )
    elapsed_s = np.arange(count) / network.rate_hz
    sent_s = time_s[0] + elapsed_s
    answer_s = network.users / network.capacity_hz
    received_s = sent_s + answer_s + np.arange(count) * max(answer_s - 1 / network.rate_hz, 0)

    usual_m = rng.uniform(*_bounds(network.error_m), (*batch, len(sent_s)))
    unit_noise = rng.standard_normal((*usual_m.shape, 2))
    spell_m = _spell_sigma_m(elapsed_s, batch, network, rng)
    in_spell = ~np.isnan(spell_m)
    sigma_m = np.where(in_spell, spell_m, usual_m)
    noise_m = sigma_m[..., None] * unit_noise
    error_m = np.hypot(noise_m[..., 0], noise_m[..., 1])
    band_m = radius_in_sigmas() * _bounds(network.error_m)[1] / network.quality_classes
    quality = 1 + np.searchsorted(band_m * np.arange(1, network.quality_classes), error_m)
    xy_m = interpolate(sent_s, time_s, truth_m) + noise_m
    stated_m = usual_m if network.hide_spells else sigma_m
    return Measurements(sent_s, received_s, xy_m, stated_m, error_m, quality, in_spell)


def antenna_bearings(
    xy_m: Real[np.ndarray, "*batch 2"], antennas_m: Real[np.ndarray, "antenna 2"]
) -> tuple[Float64[np.ndarray, "*batch antenna"], Float64[np.ndarray, "*batch antenna"]]:
    """Metres from each antenna, and degrees clockwise from north (+y) as the antenna sees it."""
    east_m, north_m = np.moveaxis(xy_m[..., None, :] - antennas_m, -1, 0)
    return np.hypot(east_m, north_m), np.degrees(np.arctan2(east_m, north_m)) % 360


def simulate_fixes(
    truth: Track,
    network: Network,
    seed: Seed = 0,
    antennas_m: Float64[np.ndarray, "antenna 2"] | None = None,
) -> Track:
    """Fixes along one track. `extra` holds `error`, `quality` and the antennas' columns."""
    fixes = simulate_measurements(truth.time_s, truth.xy_m, network, seed)
    extra = {"error": fixes.error_m, "quality": fixes.quality}
    if antennas_m is not None:
        distance_m, azimuth_deg = antenna_bearings(fixes.xy_m, antennas_m)
        for k in range(len(antennas_m)):
            extra |= {f"ant{k + 1}_dist": distance_m[:, k], f"ant{k + 1}_azim": azimuth_deg[:, k]}
    return Track(
        fixes.time_s,
        fixes.xy_m,
        sigma_m=fixes.sigma_m,
        floor=truth.at(fixes.time_s).floor,
        received_s=fixes.received_s,
        name=truth.name,
        crs=truth.crs,
        extra=extra,
    )
