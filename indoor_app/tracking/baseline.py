"""The classical pipeline: nearest neighbours, counted steps and a least-squares smoother."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Complex, Float, Float64, Int
from scipy.linalg import solveh_banded

from hytra_jax.config import default_config
from hytra_jax.data.deduplicate import as_survey
from hytra_jax.data.site import Site
from hytra_jax.data.survey import Survey
from hytra_jax.inference.knn import Neighbours, elect, tally
from indoor_app.tracking.motion import height_m
from indoor_app.tracking.survey import labelled_scans
from indoor_app.tracking.walks import marks_of
from indoor_core.geometry.plane import as_complex, as_xy
from indoor_core.recording import Recording, Scan
from indoor_core.track import Track
from odometry_jax.models.step_counter import Stride, count_steps, fit_stride

_NEIGHBOURS, _MAX_AGE_S = 13, 5.0
_FIX_SIGMA_M, _DRIFT_M2PS = 7.0, 0.5**2
# What a change of floor costs, in scans' votes. The first is chosen in the baseline's favour: it
# loses nothing in the mall, whose walks keep to one floor. The second holds during a climb.
_CHANGE_COST, _CLIMBING_CHANGE_COST = 12.0, 1.0
_CLIMB_M, _CLIMB_S = 1.0, 15.0


def _recent(walk: Recording) -> Survey:
    """Each report's readings of the last five seconds, at their median last-seen time.

    The label `received` is the time of the report itself.
    """
    stamped = []
    for report in walk.scans:
        seen_s = report.last_seen_s or dict.fromkeys(report.rss_dbm, report.time_s)
        if kept := {k: s for k, s in seen_s.items() if s >= report.time_s - _MAX_AGE_S}:
            scan = Scan(float(np.median([*kept.values()])), {k: report.rss_dbm[k] for k in kept})
            stamped.append((scan, report.time_s))
    stamped.sort(key=lambda pair: pair[0].time_s)
    survey = as_survey([scan for scan, _ in stamped])
    received_s = np.maximum.accumulate([time_s for _, time_s in stamped], dtype=float)
    return Survey(survey.scans, survey.labels.assign(received=received_s))


def _change_costs(
    walk: Recording, time_s: Float64[np.ndarray, " scan"]
) -> Float64[np.ndarray, " scan"]:
    if walk.pressure is None:
        return np.full(len(time_s), _CHANGE_COST)
    heights_m = height_m(walk.pressure.pressure_hpa)
    before_m, now_m = np.interp([time_s - _CLIMB_S, time_s], walk.pressure.time_s, heights_m)
    return np.where(np.abs(now_m - before_m) > _CLIMB_M, _CLIMBING_CHANGE_COST, _CHANGE_COST)


def viterbi_floors(
    shares: Float[np.ndarray, "scan floor"],
    change_cost: Float[np.ndarray, " scan"],
    online: bool = False,
) -> Int[np.ndarray, " scan"]:
    """The floors f that maximise sum_k shares[k, f_k] - change_cost[k] * (f_k != f_(k-1)).

    Without a change, that is one vote of all the scans. Online, each scan gets the end of the best
    path so far.
    """
    best = np.array(shares, float)  # Of the paths that end at each scan, on each floor.
    for scan in range(1, len(best)):
        best[scan] += np.maximum(best[scan - 1], best[scan - 1].max() - change_cost[scan])
    floors = best.argmax(axis=1)
    if not online:
        for scan in reversed(range(len(best) - 1)):
            if best[scan, floors[scan + 1]] >= best[scan].max() - change_cost[scan + 1]:
                floors[scan] = floors[scan + 1]
    return floors


def _smoothed_offsets(
    time_s: Float64[np.ndarray, " fix"], measured_m: Complex[np.ndarray, " fix"]
) -> Complex[np.ndarray, " fix"]:
    """The random walk o that minimises sum |o - measured|^2 / sigma^2 + sum |do|^2 / (drift dt)."""
    if len(time_s) == 1:
        return measured_m
    link = _FIX_SIGMA_M**2 / (_DRIFT_M2PS * np.diff(time_s).clip(1e-3))
    diagonal = 1 + np.r_[link, 0] + np.r_[0, link]
    return solveh_banded(np.array([np.r_[0, -link], diagonal]), measured_m)


def _filtered_offsets(
    time_s: Float64[np.ndarray, " fix"], measured_m: Complex[np.ndarray, " fix"]
) -> Complex[np.ndarray, " fix"]:
    """The Kalman filter of the same model, which uses no later fix."""
    offsets_m, variance_m2 = measured_m.copy(), _FIX_SIGMA_M**2
    for fix in range(1, len(time_s)):
        variance_m2 += _DRIFT_M2PS * (time_s[fix] - time_s[fix - 1])
        gain = variance_m2 / (variance_m2 + _FIX_SIGMA_M**2)
        offsets_m[fix] = offsets_m[fix - 1] + gain * (measured_m[fix] - offsets_m[fix - 1])
        variance_m2 *= 1 - gain
    return offsets_m


def _running_turns(
    stepped_m: Complex[np.ndarray, " fix"], fix_m: Complex[np.ndarray, " fix"]
) -> Complex[np.ndarray, " fix"]:
    """For each fix, the turn that best lays the steps so far on the fixes so far (Procrustes)."""
    count = np.arange(1, len(fix_m) + 1)
    means = stepped_m.conj().cumsum() * fix_m.cumsum() / count
    return np.exp(1j * np.angle((stepped_m.conj() * fix_m).cumsum() - means))


@dataclasses.dataclass(frozen=True, eq=False)
class Classical:
    """What the venue's tracker is compared with, for WiFi alone and for WiFi with an IMU."""

    site: Site
    neighbours: Neighbours
    stride: Stride
    compass: bool

    @classmethod
    def fit(cls, walks: Sequence[Recording], compass: bool) -> Self:
        """Without a `compass` that all walks share, each walk's steps are turned onto its fixes."""
        survey = Survey.concatenate([labelled_scans(w, marks_of(w), _recent(w)) for w in walks])
        site = Site.of(survey, default_config().model)
        targets, scans = site.targets(survey), survey.scans.known_to(site.vocabulary)
        stepped = [walk for walk in walks if walk.imu and len(marks_of(walk)) > 1]
        stride = fit_stride(stepped, shared_heading=compass) if stepped else Stride()
        return cls(site, Neighbours(scans, targets, site, _NEIGHBOURS, power=2), stride, compass)

    def fixes(self, walk: Recording, online: bool = False) -> Track | None:
        """13-NN alone: a fix for each scan. Online, it has the time at which it was reported."""
        if (fixes := self._fixes(walk, online)) is None:
            return None
        time_s = fixes.received_s if online else fixes.time_s
        assert time_s is not None
        is_latest = np.diff(time_s, append=np.inf) > 0  # Of the fixes that share a time.
        return dataclasses.replace(fixes, time_s=time_s).take(is_latest)

    def track(self, walk: Recording, online: bool = False) -> Track | None:
        """The counted steps, plus the slowly drifting offset that best fits the fixes.

        Online, a row uses only the fixes reported by then. Without an IMU, this is `fixes`.
        """
        if walk.imu is None or (fixes := self._fixes(walk, online)) is None:
            return self.fixes(walk, online)
        steps = count_steps(walk, self.stride)
        stepped_m, fix_m = as_complex(steps.at(fixes.time_s).xy_m), as_complex(fixes.xy_m)
        turn = np.ones_like(fix_m) if self.compass else _running_turns(stepped_m, fix_m)
        if not online:
            offset_m = _smoothed_offsets(fixes.time_s, fix_m - turn[-1] * stepped_m)
            place_m = turn[-1] * as_complex(steps.xy_m)
            place_m += np.interp(steps.time_s, fixes.time_s, offset_m)
            return Track(steps.time_s, as_xy(place_m), floor=fixes.at(steps.time_s).floor)
        assert fixes.received_s is not None and fixes.floor is not None
        # The filter is linear, so the newest turn can apply to all earlier steps too.
        offset_m = _filtered_offsets(fixes.time_s, fix_m)
        offset_m -= turn * _filtered_offsets(fixes.time_s, stepped_m)
        steps = steps.take(steps.time_s >= fixes.received_s[0])
        latest = np.searchsorted(fixes.received_s, steps.time_s, "right") - 1
        place_m = turn[latest] * as_complex(steps.xy_m) + offset_m[latest]
        return Track(steps.time_s, as_xy(place_m), floor=fixes.floor[latest])

    def _fixes(self, walk: Recording, online: bool) -> Track | None:
        survey, site = _recent(walk), self.site
        scans = survey.scans.known_to(site.vocabulary)
        if not len(heard := np.flatnonzero(scans.counts)):
            return None
        votes = self.neighbours.votes(scans.take(heard))
        shares = tally(votes.floor, votes.weight, len(site.floors))
        time_s, received_s = survey.labels[["time", "received"]].to_numpy()[heard].T
        floors = viterbi_floors(np.asarray(shares), _change_costs(walk, time_s), online)
        return Track(
            time_s,
            np.asarray(elect(votes, site, floors).xy_m) + site.origin_m,
            floor=np.array([label for _, label in site.floors], object)[floors],
            received_s=received_s,
        )
