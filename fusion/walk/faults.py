"""The spells in which a sensor was judged wrong, and was set aside."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusion.walk.estimates import FixFindings
from fusion.walk.switching import BIASED, SILENT

_MOST_LISTED = 5
_DESCRIPTIONS = {
    "wild": "wild fixes",
    "frozen": "fixes that repeat one value, as from a source with no fix,",
    "biased": "biased fixes",
    "odometry": "odometry that disagrees with the fixes",
}


class SensorFault(NamedTuple):
    """One spell, on the track's clock.

    Attributes:
        kind: "wild", "frozen" or "biased" for fixes, or "odometry".
        start_s: The time of its first fix.
        end_s: The time of its last.
    """

    kind: str
    start_s: float
    end_s: float


def find_faults(findings: FixFindings) -> tuple[SensorFault, ...]:
    """The runs of each fault, in time order."""
    time_s, odometry_fails, source_state, repeats, *_ = findings
    silent = source_state == SILENT
    frozen = silent & repeats
    frozen[:-1] |= silent[:-1] & frozen[1:]  # The value that is then repeated.
    masks = silent & ~frozen, frozen, source_state == BIASED, odometry_fails
    faults = [
        SensorFault(kind, float(time_s[start]), float(time_s[end - 1]))
        for kind, mask in zip(_DESCRIPTIONS, masks, strict=True)
        for start, end in np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    ]
    return tuple(sorted(faults, key=lambda fault: fault.start_s))


def describe_faults(faults: Sequence[SensorFault]) -> list[str]:
    """A sentence for each kind of fault."""
    sentences = []
    for kind, description in _DESCRIPTIONS.items():
        spells = [_when(fault) for fault in faults if fault.kind == kind]
        if len(spells) > _MOST_LISTED:
            spells[_MOST_LISTED:] = [f"and {len(spells) - _MOST_LISTED} more times"]
        if spells:
            sentences.append(f"Set aside {description} {', '.join(spells)}.")
    return sentences


def _when(fault: SensorFault) -> str:
    if fault.start_s == fault.end_s:
        return f"at {fault.start_s:.1f} s"
    return f"from {fault.start_s:.1f} to {fault.end_s:.1f} s"
