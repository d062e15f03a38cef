"""The classical pipeline: nearest neighbours, counted steps and a least-squares smoother."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.linalg import solveh_banded

from hytra_jax.config import default_config
from hytra_jax.data.deduplicate import as_survey
from hytra_jax.data.site import Site, Targets
from hytra_jax.data.survey import Survey
from hytra_jax.inference.knn import Neighbours
from indoor_app.tracking.survey import labelled_scans
from indoor_app.tracking.walks import marks_of
from indoor_core.geometry.plane import as_complex, as_xy
from indoor_core.recording import Recording, Scan
from indoor_core.track import Track
from odometry_jax.models.step_counter import Stride, count_steps, fit_stride

_NEIGHBOURS, _MAX_AGE_S = 13, 5.0
_FIX_SIGMA_M, _DRIFT_M2PS = 7.0, 0.5**2


def _recent(walk: Recording) -> Survey:
    """Each report's readings of the last five seconds, at their median last-seen time."""
    scans = []
    for report in walk.scans:
        seen_s = report.last_seen_s or dict.fromkeys(report.rss_dbm, report.time_s)
        if kept := {k: s for k, s in seen_s.items() if s >= report.time_s - _MAX_AGE_S}:
            scans.append(Scan(np.median([*kept.values()]), {k: report.rss_dbm[k] for k in kept}))
    return as_survey(sorted(scans, key=lambda scan: scan.time_s))


@dataclasses.dataclass(frozen=True, eq=False)
class Classical:
    """What the venue's tracker is compared with. It keeps a walk on one floor."""

    site: Site
    targets: Targets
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
        return cls(site, targets, Neighbours(scans, targets, site, _NEIGHBOURS), stride, compass)

    def fixes(self, walk: Recording) -> Track | None:
        """A fix for each scan, on the floor that the walk's scans vote for."""
        survey, site, floor = _recent(walk), self.site, self.targets.floor
        found = list(self.neighbours.nearest(survey.scans.known_to(site.vocabulary)))
        if not found:
            return None
        scan, rows, distance = map(np.array, zip(*found, strict=True))
        weight = distance**-2 / (distance**-2).sum(axis=1, keepdims=True)
        voted = np.bincount(floor[rows].ravel(), weight.ravel()).argmax()
        weight *= np.where(floor[rows] == voted, 1, 1e-9)
        xy_m = (
            np.einsum("sk,skd->sd", weight, self.targets.xy_m[rows]) / weight.sum(axis=1)[:, None]
        )
        labels = np.full(len(scan), site.floors[voted][1], object)
        return Track(survey.labels["time"].to_numpy()[scan], xy_m + site.origin_m, floor=labels)

    def track(self, walk: Recording) -> Track | None:
        """The counted steps, plus the slowly drifting offset that best fits the fixes."""
        fixes = self.fixes(walk)
        if fixes is None or walk.imu is None:
            return fixes
        steps = count_steps(walk, self.stride)
        place_m, fix_m = as_complex(steps.xy_m), as_complex(fixes.xy_m)
        row = np.searchsorted(steps.time_s, fixes.time_s).clip(max=len(steps) - 1)
        if not self.compass:
            turn = np.vdot(place_m[row] - place_m[row].mean(), fix_m - fix_m.mean())
            place_m = place_m * np.exp(1j * np.angle(turn))
        link = 1 / (_DRIFT_M2PS * np.diff(steps.time_s))
        diagonal = np.r_[link, 0] + np.r_[0, link]
        diagonal += np.bincount(row, minlength=len(steps)) / _FIX_SIGMA_M**2
        pull = np.zeros(len(steps), complex)
        np.add.at(pull, row, (fix_m - place_m[row]) / _FIX_SIGMA_M**2)
        place_m = place_m + solveh_banded(np.array([np.r_[0, -link], diagonal]), pull)
        floor = fixes.at(steps.time_s).floor
        return Track(steps.time_s, as_xy(place_m), floor=floor)
