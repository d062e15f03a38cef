"""The smoother: trace the likeliest history of the sensors' states back, then smooth along it."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float64, Int

from fusion.kalman import factored
from fusion.kalman.factored import CovarianceFactors, FactoredGaussian
from fusion.kalman.loop import Recursion, chunked_scan, forward_backward, take
from fusion.walk import alignment, model
from fusion.walk.estimates import FixFindings, WalkEstimates, unseen_variance_m2
from fusion.walk.filter import FilterRun, run_filter
from fusion.walk.model import POSITION_ROW, Disturbance, WalkState
from fusion.walk.noise import FILTERED_SHARE, NoiseLevels, NoisePrior
from fusion.walk.preintegration import Leg, OdometrySums
from fusion.walk.switching import (
    BIASED,
    GOOD,
    HOLDS,
    SWITCHES,
    Event,
    disturbance,
    initial_bias_m2,
    is_measured,
)
from indoor_core.geometry.plane import as_complex

_LEAST_FILTERED_M = 0.1  # A smaller shared error is less than thinning the fixes would lose.


class _History(NamedTuple):
    """One path through the bank of filters."""

    odometry_state: Int[np.ndarray, " fix"]
    source_state: Int[np.ndarray, " fix"]
    hypothesis: Int[np.ndarray, " fix"]
    event: Int[np.ndarray, " fix"]
    fix_level: Float64[np.ndarray, " fix"]


class _Moment(NamedTuple):
    """A time of the output or of a fix, and the leg that leads to it."""

    leg: Leg
    levels: NoiseLevels
    extra: Disturbance
    odometry_holds: Bool[Any, "*moment"]
    fix_xy_m: Float[Any, "*moment 2"]
    has_fix: Bool[Any, "*moment"]


def _best_history(run: FilterRun) -> _History:
    """That of the last leader, or of the likeliest filter if it sets fewer fixes aside.

    The leader is favoured for keeping close to the fixes, which it does not by rejecting them.
    """
    ends = int(run.summaries.leader[-1]), int(np.argmax(run.bank.probability))
    histories = [_trace_back(run, end) for end in dict.fromkeys(ends)]
    return min(histories, key=lambda history: np.sum(history.source_state != GOOD))


def _trace_back(run: FilterRun, end: int) -> _History:
    """From one last filter. Each stretch under one hypothesis takes the level that it ended on."""
    ancestry, fix_level, rows = run.ancestry, np.ravel(run.bank.fix_level)[end], []
    odometry, source, hypothesis = np.unravel_index(end, ancestry.switch.shape[1:])
    for k in reversed(range(len(ancestry.switch))):
        origin, _, event = SWITCHES[ancestry.switch[k, odometry, source, hypothesis]]
        rows.append((odometry, source, hypothesis, event, fix_level))
        source = origin
        if ancestry.toggled[k, odometry, source, hypothesis]:
            odometry = 1 - odometry
        if ancestry.renewed[k, hypothesis]:
            hypothesis, fix_level = ancestry.donor[k], ancestry.donor_fix_level[k, odometry, source]
    return _History(*map(np.array, zip(*reversed(rows), strict=True)))


def _filter_step(state: WalkState, now: _Moment) -> tuple[WalkState, float]:
    state = model.advance(state, now.leg, now.levels, now.extra, now.odometry_holds)
    return model.take_fix(state, now.fix_xy_m, now.levels.white_m2, now.has_fix), 0.0


def _joined(state: WalkState) -> FactoredGaussian:
    """Both stages as one complex Gaussian over (p, v, b, g). The derivatives by g complete U."""
    mean, upper, diagonal = state.given_gain
    values = [entry[0] + 1j * entry[1] for entry in (*mean, state.gain)]
    rows = [[*row, entry[2] + 1j * entry[3]] for row, entry in zip(upper, mean, strict=True)]
    return FactoredGaussian(values, [*rows, []], [*diagonal, state.gain_variance])


def _split(joint: FactoredGaussian) -> WalkState:
    """The inverse of `_joined`."""
    (*values, gain), (*rows, _), (*diagonal, gain_variance) = joint
    mean = [
        jnp.stack([value.real, value.imag, row[-1].real, row[-1].imag])
        for value, row in zip(values, rows, strict=True)
    ]
    upper = [[entry.real for entry in row[:-1]] for row in rows]
    given_gain = FactoredGaussian(mean, upper, diagonal)
    return WalkState(given_gain, jnp.stack([gain.real, gain.imag]), gain_variance)


def _smooth_step(filtered: WalkState, later: WalkState, following: _Moment) -> WalkState:
    matrix, noise, gain_noise = model.transition(following.leg, following.levels, following.extra)
    matrix, rows = ([[*row, 0] for row in block] + [[0, 0, 0, 1]] for block in (matrix, noise.rows))
    noise = CovarianceFactors(rows, [*noise.weights, gain_noise])
    return _split(factored.smooth(_joined(filtered), _joined(later), matrix, noise))


def _report(state: WalkState) -> tuple[Array, Array, Any]:
    return *model.project(state, POSITION_ROW), state.gain


def _shared_out(
    whole: Disturbance, part: Float64[np.ndarray, " moment"], is_fix: Bool[np.ndarray, " moment"]
) -> Disturbance:
    """A leg's disturbance, over the pieces that it is cut into. Each is this `part` of its time."""
    return Disturbance(
        part * whole.position_m2,
        part * whole.velocity_m2_per_s2,
        part * whole.bias_m2,
        part * whole.gain,
        whole.bias_lasts,
        bias_ends=whole.bias_ends & is_fix,
        stops=whole.stops & np.append(True, is_fix[:-1]),
    )


def _smooth_run(
    run: FilterRun,
    prior: NoisePrior,
    odometry: OdometrySums,
    time_s: Float64[np.ndarray, " time"],
) -> tuple[WalkEstimates, FixFindings]:
    """Runs one Kalman smoother along the best history of the filter's `run`."""
    history, fixes, fix_s = _best_history(run), run.fixes, run.time_s
    levels = take(prior.levels, history.hypothesis)._replace(fix=history.fix_level)
    holds = history.odometry_state == HOLDS
    returns = np.append(False, holds[1:] & ~holds[:-1])
    # A walker who stopped with the fixes sets off as abruptly.
    frozen = fixes.repeats & ~is_measured(history.event)
    thaws = np.append(False, frozen[:-1] & ~frozen[1:])
    extra = disturbance(np.where(thaws, Event.FREEZE, history.event), fixes.leg)._replace(
        gain=1.0 * returns, bias_lasts=history.source_state == BIASED
    )

    # One time line holds the fixes and the output's times. A fix's leg is cut at the latter.
    moment_s = np.sort(np.append(fix_s, np.setdiff1d(time_s, fix_s)))
    is_fix = np.isin(moment_s, fix_s)
    fixes_before = is_fix.cumsum() - is_fix
    owner = np.minimum(fixes_before, len(fix_s) - 1)
    legs = odometry.legs_between(moment_s)
    whole_s = fixes.leg.duration_s[owner]
    inside = (fixes_before == owner) & (whole_s > 0)
    part = np.divide(legs.duration_s, whole_s, out=1.0 * is_fix, where=inside)
    extra = _shared_out(take(extra, owner), part, is_fix)
    in_metres = levels._replace(fix=levels.fix * fixes.unit_m)
    has_fix = is_fix & is_measured(history.event)[owner]
    moments = _Moment(legs, take(in_metres, owner), extra, holds[owner], fixes.xy_m[owner], has_fix)

    bias_m2 = initial_bias_m2(take(in_metres, 0), history.source_state[0])
    initial = model.initial_state(fixes.xy_m[owner[has_fix.argmax()]], bias_m2)
    recursion = Recursion(_filter_step, _smooth_step, _report)
    (xy_m, variance_m2, gain), _ = forward_backward(
        recursion, initial, np.float64(0), moments, True, chunked_scan
    )

    measured_again = fixes.repeats & is_measured(history.event)
    unseen_m2 = unseen_variance_m2(levels, fixes.unit_m, measured_again, prior.infers_factor)
    # The filter's doubt about the noise levels towards the end, shrunk as smoothing shrinks errors.
    late, summaries = slice(len(fix_s) // 2, None), run.summaries
    shrunk = np.minimum(variance_m2[is_fix] / summaries.variance_m2, 1)
    doubt_m2 = np.median((shrunk * summaries.noise_doubt_m2)[late])
    # A spell that lasts to the end has no hindsight to settle it.
    unsettled = np.logical_and.accumulate((history.source_state != GOOD)[::-1])[::-1]
    doubt_m2 = np.where(unsettled, np.maximum(summaries.doubt_m2[-1], doubt_m2), doubt_m2)
    rows = np.searchsorted(moment_s, time_s, side="right") - 1
    nearest = np.searchsorted((fix_s[1:] + fix_s[:-1]) / 2, time_s)
    variance_m2 = variance_m2[rows] + np.maximum(unseen_m2, doubt_m2)[nearest]
    fails = (~holds | prior.is_worst(levels.drift)) & (len(odometry) > 0)
    gain = as_complex(gain[is_fix])
    findings = FixFindings(fix_s, fails, history.source_state, fixes.repeats, gain, levels)
    return WalkEstimates(time_s, xy_m[rows], variance_m2, nearest), findings


def smooth_walk(
    rows: Float64[np.ndarray, "fix 4"],
    odometry: OdometrySums,
    prior: NoisePrior,
    time_s: Float64[np.ndarray, " time"],
) -> tuple[WalkEstimates, FixFindings]:
    """The position at `time_s`, given rows of the fixes' time, x, y and unit of error.

    Fast fixes that share all their error were filtered at their source. They are smoother from one
    to the next than the model's bias, which hides its size, so one of them a second is used.
    """
    run, used = run_filter(prior, odometry, rows), np.arange(len(rows))
    levels, least_m2 = run.summaries.levels, np.median(run.summaries.least_m2[len(rows) // 2 :])
    filtered = np.median(levels.share) > FILTERED_SHARE
    filtered &= np.median(levels.fix * run.fixes.unit_m) > _LEAST_FILTERED_M
    if filtered:
        unseen_m2 = unseen_variance_m2(levels, run.fixes.unit_m, False, prior.infers_factor)
        least_m2 = max(least_m2, np.median(unseen_m2))
        used = alignment.one_a_second(rows[:, 0])
        run = run_filter(prior, odometry, rows[used])
    estimates, findings = _smooth_run(run, prior, odometry, time_s)
    variance_m2 = np.maximum(estimates.variance_m2, least_m2)
    return estimates._replace(variance_m2=variance_m2, fix_row=used[estimates.fix_row]), findings
