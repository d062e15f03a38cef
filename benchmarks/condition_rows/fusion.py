"""The rows of `fuse`: precisions and rates, sensors that go wrong, and real walks.

Every row is scored at the times of its fixes, which are the baseline.
"""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import fusion
from condition_rows.row import Row
from indoor_core import Recording, Track, read_recording
from indoor_core.files import find_public_data
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.notes import collect_notes
from indoor_core.simulators.paths import rotate, simulate_odometry, simulate_paths

_SEED, _WALKS, _DURATION_S, _ODOMETRY_HZ = 3000, 12, 120, 20
_SPELL_S = 40, 70
_REAL_FIXES_LEAD_S = 1.85  # Of L5IN's 5G fixes, by motion capture.


@dataclasses.dataclass(frozen=True)
class FusionCase:
    """The truth of one walk, and what `fuse` is given."""

    truth: Track
    fixes: Track
    odometry: Track | None


Alteration = Callable[[FusionCase, np.random.Generator], FusionCase]


def simulated_walks(
    error_m: float, rate_hz: float, drift: float | None, stated: bool, count: int, seed: int
) -> list[FusionCase]:
    """Walks whose odometry has an unknown heading, and drifts by `drift` m per root second."""
    rng = np.random.default_rng([seed, round(100 * error_m), round(10 * rate_hz)])
    time_s = np.arange(max(_DURATION_S, 30 / rate_hz) * _ODOMETRY_HZ) / _ODOMETRY_HZ
    truth_m = simulate_paths(time_s, count, rng) + rng.uniform(10, 50, (count, 1, 2))
    odometry_m = simulate_odometry(time_s, truth_m, rng, drift or 0, 0.01, 0.05)
    odometry_m = rotate(odometry_m, rng.uniform(0, 2 * np.pi, (count, 1)))
    truths = [Track(time_s, xy_m) for xy_m in truth_m]
    return [
        FusionCase(
            truth,
            _noisy_fixes(truth, error_m, rate_hz, stated, rng),
            None if drift is None else Track(time_s, xy_m),
        )
        for truth, xy_m in zip(truths, odometry_m, strict=True)
    ]


def _noisy_fixes(
    truth: Track, error_m: float, rate_hz: float, stated: bool, rng: np.random.Generator
) -> Track:
    time_s = truth.time_s[0] + np.arange(int(np.ptp(truth.time_s) * rate_hz) + 1) / rate_hz
    sigma_m = np.full(len(time_s), float(error_m)) if stated else None
    return Track(time_s, rng.normal(truth.at(time_s).xy_m, error_m), sigma_m)


def _with_fixes(case: FusionCase, spell_s: tuple[float, float], change: Callable) -> FusionCase:
    inside = (spell_s[0] <= case.fixes.time_s) & (case.fixes.time_s < spell_s[1])
    xy_m = case.fixes.xy_m.copy()
    xy_m[inside] = change(xy_m[inside])
    return dataclasses.replace(case, fixes=dataclasses.replace(case.fixes, xy_m=xy_m))


def _with_steps(track: Track, spell_s: tuple[float, float], change: Callable) -> Track:
    inside = (spell_s[0] <= track.time_s) & (track.time_s < spell_s[1])
    steps_m = np.diff(track.xy_m, axis=0, prepend=np.zeros((1, 2)))
    steps_m[inside] = change(steps_m[inside])
    return dataclasses.replace(track, xy_m=steps_m.cumsum(axis=0))


def zeros(case: FusionCase, _: np.random.Generator) -> FusionCase:
    """The source says (0, 0) for 15 s."""
    return _with_fixes(case, (40, 55), np.zeros_like)


def zeros_at_first(case: FusionCase, _: np.random.Generator) -> FusionCase:
    """It does so for the first 5 s."""
    return _with_fixes(case, (0, 5), np.zeros_like)


def frozen(case: FusionCase, _: np.random.Generator) -> FusionCase:
    """It repeats its last fix for 15 s."""
    return _with_fixes(case, (40, 55), lambda xy_m: xy_m[0])


def biased(case: FusionCase, rng: np.random.Generator) -> FusionCase:
    """It is 3 m off for 8 s."""
    bias_m = rotate(np.array([[3.0, 0.0]]), rng.uniform(0, 2 * np.pi))
    return _with_fixes(case, (40, 48), lambda xy_m: xy_m + bias_m)


def wild(case: FusionCase, rng: np.random.Generator) -> FusionCase:
    """One fix in ten is off by about 20 m."""

    def scatter(xy_m: np.ndarray) -> np.ndarray:
        return rng.normal(xy_m, np.where(rng.random((len(xy_m), 1)) < 0.1, 15, 0))

    return _with_fixes(case, (0, np.inf), scatter)


def wandering(case: FusionCase, rng: np.random.Generator) -> FusionCase:
    """The fixes share an error of 3 m that fades in 10 s."""
    decay = np.exp(-np.diff(case.fixes.time_s[:2])[0] / 10)
    noise_m = rng.normal(0, 3 * np.sqrt(1 - decay**2), (200 + len(case.fixes), 2))
    shared_m = lfilter([1], [1, -decay], noise_m, axis=0)[200:]
    return _with_fixes(case, (0, np.inf), lambda xy_m: xy_m + shared_m)


def noisier(case: FusionCase, rng: np.random.Generator) -> FusionCase:
    """Halfway, the fixes' error grows to 1 m."""
    return _with_fixes(case, (_DURATION_S / 2, np.inf), lambda xy_m: rng.normal(xy_m, 1))


def trolley(case: FusionCase, _: np.random.Generator) -> FusionCase:
    """The odometry all but stands still for 30 s."""
    odometry = _with_steps(case.odometry, _SPELL_S, lambda steps_m: steps_m / 50)
    return dataclasses.replace(case, odometry=odometry)


def wheelchair(case: FusionCase, _: np.random.Generator) -> FusionCase:
    """It does so throughout."""
    odometry = _with_steps(case.odometry, (0, np.inf), lambda steps_m: steps_m / 50)
    return dataclasses.replace(case, odometry=odometry)


def new_grip(case: FusionCase, _: np.random.Generator) -> FusionCase:
    """Halfway, the odometry turns by 100 degrees."""
    spell_s = _DURATION_S / 2, np.inf
    odometry = _with_steps(case.odometry, spell_s, lambda steps_m: rotate(steps_m, np.radians(100)))
    return dataclasses.replace(case, odometry=odometry)


def standing(case: FusionCase, _: np.random.Generator) -> FusionCase:
    """The walker stands for 30 s, and the source rightly repeats one fix."""
    truth = _with_steps(case.truth, _SPELL_S, np.zeros_like)
    shift_m = truth.at(case.fixes.time_s).xy_m - case.truth.at(case.fixes.time_s).xy_m
    case = _with_fixes(case, (0, np.inf), lambda xy_m: xy_m + shift_m)
    odometry = case.odometry and _with_steps(case.odometry, _SPELL_S, np.zeros_like)
    return FusionCase(truth, _with_fixes(case, _SPELL_S, lambda xy_m: xy_m[0]).fixes, odometry)


def late_clock(case: FusionCase, _: np.random.Generator) -> FusionCase:
    """The fixes' clock is 2 s behind the odometry's."""
    fixes = dataclasses.replace(case.fixes, time_s=case.fixes.time_s - 2)
    return dataclasses.replace(case, fixes=fixes.take(fixes.time_s >= 0))


_ALTERATIONS: dict[str, Alteration] = {
    "15 s of zeros": zeros,
    "zeros for the first 5 s": zeros_at_first,
    "frozen for 15 s": frozen,
    "standing for 30 s, on one fix": standing,
    "8 s biased by 3 m": biased,
    "a tenth of the fixes wild": wild,
    "a shared error of 3 m": wandering,
    "an error of 1 m from halfway": noisier,
}
_ODOMETRY_ALTERATIONS: dict[str, Alteration] = {
    "30 s on a trolley": trolley,
    "all in a wheelchair": wheelchair,
    "a grip turned by 100 degrees": new_grip,
    "clocks 2 s apart": late_clock,
}


def score(
    condition: str, cases: list[FusionCase], clock_offset_s: float | None = None
) -> Iterator[Row]:
    """The smoothed row and the online one."""
    fixes = [case.fixes for case in cases]
    truths = [case.truth.at(case.fixes.time_s) for case in cases]

    def errors_m(tracks: list[Track]) -> np.ndarray:
        misses_m = [ours.xy_m - truth.xy_m for ours, truth in zip(tracks, truths, strict=True)]
        return np.hypot(*np.concatenate(misses_m).T)

    pairs = [(case.fixes, case.odometry) for case in cases]
    for mode in ("smoothed", "online"):
        with collect_notes():
            results = fusion.fuse_all(pairs, online=mode == "online", clock_offset_s=clock_offset_s)
        tracks = [r.track.at(truth.time_s) for r, truth in zip(results, truths, strict=True)]
        radius_m = radius_in_sigmas() * np.concatenate([track.sigma_m for track in tracks])
        yield Row(condition, mode, errors_m(tracks), radius_m, "raw fixes", errors_m(fixes).mean())


def simulated_rows(
    error_m: float,
    rate_hz: float,
    drift: float | None = 0.3,
    stated: bool = False,
    fault: str = "",
    count: int = _WALKS,
    seed: int = _SEED,
) -> Iterator[Row]:
    """One simulated condition. A `drift` of None leaves the odometry out."""
    cases = simulated_walks(error_m, rate_hz, drift, stated, count, seed)
    parts = [f"{error_m:g} m{' stated' if stated else ''} at {rate_hz:g} Hz"]
    parts.append("no odometry" if drift is None else f"drift {drift:g}")
    if fault:
        alter, rng = (_ALTERATIONS | _ODOMETRY_ALTERATIONS)[fault], np.random.default_rng(seed)
        cases = [alter(case, rng) for case in cases]
        parts.append(fault)
    return score(f"fuse, simulated: {', '.join(parts)}", cases)


def wifi_rows(folder: Path, odometry_of: Callable[[Recording], Track]) -> Iterator[Row]:
    """13-NN fixes of the test walks. Their sigma is the one that holds 95% of them."""
    from indoor_app.tracking import read_walks
    from indoor_app.tracking.baseline import Classical
    from indoor_app.tracking.walks import marks_of

    nearest, cases = Classical.fit(read_walks(folder / "train"), compass=False), []
    for walk in read_walks(folder / "test"):
        truth, fixes = marks_of(walk), nearest.fixes(walk)
        if fixes is None:
            continue
        inside = (truth.time_s[0] <= fixes.time_s) & (fixes.time_s <= truth.time_s[-1])
        if inside.any():
            fixes = Track(fixes.time_s[inside], fixes.xy_m[inside])
            cases.append(FusionCase(truth, fixes, odometry_of(walk)))
    condition = f"fuse, {folder.name}: real WiFi fixes"
    yield from score(f"{condition}, real odometry", cases)
    alone = [dataclasses.replace(case, odometry=None) for case in cases]
    yield from score(f"{condition}, no odometry", alone)
    misses_m = np.concatenate([c.fixes.xy_m - c.truth.at(c.fixes.time_s).xy_m for c in cases])
    sigma_m = np.quantile(np.hypot(*misses_m.T), 0.95) / radius_in_sigmas()
    stated = []
    for case in cases:
        fixes = dataclasses.replace(case.fixes, sigma_m=np.full(len(case.fixes), sigma_m))
        stated.append(dataclasses.replace(case, fixes=fixes))
    yield from score(f"{condition} with a sigma, real odometry", stated)


def _real_rows() -> Iterator[Row]:
    """Unless a row says otherwise, the fixes are on the truth's clock, and `fuse` is told so."""
    from odometry_jax import Odometer

    odometer, rng = Odometer.load(), np.random.default_rng(_SEED)
    if folder := find_public_data("l5in_5g"):
        walk = read_recording(next(folder.rglob("synced_*.csv")))
        fixes = dataclasses.replace(walk.fixes, time_s=walk.fixes.time_s + _REAL_FIXES_LEAD_S)
        fixes = fixes.take(fixes.time_s <= walk.truth.time_s[-1])
        for name, odometry in (("real odometry", odometer.track(walk)), ("no odometry", None)):
            case = FusionCase(walk.truth, fixes, odometry)
            yield from score(f"fuse, l5in_5g: real 5G fixes, {name}", [case], 0.0)
        case = FusionCase(walk.truth, walk.fixes, odometer.track(walk))
        yield from score("fuse, l5in_5g: real 5G fixes, real odometry, clocks 1.85 s apart", [case])
    for name in ("ilc_site2", "ipin23"):
        if folder := find_public_data(name):
            yield from wifi_rows(folder, odometer.track)
    if folder := find_public_data("ridi"):
        walks = [read_recording(path) for path in sorted(folder.iterdir()) if path.is_dir()]
        tracks = [(walk.truth, odometer.track(walk)) for walk in walks]
        for error_m, rate_hz in ((0.03, 10), (1, 1), (3, 0.5)):
            cases = [
                FusionCase(truth, _noisy_fixes(truth, error_m, rate_hz, False, rng), odometry)
                for truth, odometry in tracks
            ]
            fixes_are = f"simulated fixes of {error_m:g} m at {rate_hz:g} Hz"
            yield from score(f"fuse, ridi: real odometry, {fixes_are}", cases, 0.0)


def rows(quick: bool, workdir: Path) -> Iterator[Row]:
    """Fixes state no sigma unless the row says so. Nothing is trained, so `workdir` stays empty."""
    if quick:
        yield from simulated_rows(0.03, 1, count=4)
        yield from simulated_rows(3, 1, drift=None, stated=True, count=4)
        for fault in ("15 s of zeros", "8 s biased by 3 m", "30 s on a trolley"):
            yield from simulated_rows(0.1, 5, fault=fault, count=2)
        return
    for error_m in (0.01, 0.3, 10):
        for rate_hz in (0.1, 1, 20):
            for drift in (0.3, None):
                yield from simulated_rows(error_m, rate_hz, drift)
        yield from simulated_rows(error_m, 0.1, stated=True)
        yield from simulated_rows(error_m, 1, drift=1.5)
    for error_m, rate_hz in ((0.1, 5), (1, 1)):
        for fault in _ALTERATIONS | _ODOMETRY_ALTERATIONS:
            if not (fault == "an error of 1 m from halfway" and error_m == 1):
                yield from simulated_rows(error_m, rate_hz, fault=fault)
    for fault in _ALTERATIONS:
        yield from simulated_rows(0.1, 5, drift=None, fault=fault)
    yield from _real_rows()
