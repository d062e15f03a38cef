"""Telling the user which evidence a track did without, and when."""

import dataclasses
import enum
import math

_MOST_LISTED, _LULL_S = 5, 3.0


class Cause(enum.Enum):
    """Why something was set aside, with a place for the times."""

    ODOMETRY = "the odometry was set aside {}, as on a trolley or with the phone in an odd place"
    WRONG_FIXES = "fixes were set aside as wild or biased {}"
    REPEATED_FIXES = "fixes were set aside {}: they repeat one value, which means no fix"
    OUTSIDE = "sigma is wide {}, since the scans seem to be from outside the survey"
    LATE = "scans or fixes were set aside {}, since they came too late"
    STRAY_TIME = "a sample was set aside {}, since that time is far from those around it"


@dataclasses.dataclass
class _Spell:
    start_s: float
    end_s: float
    goes_on: bool = True
    reported: bool = False

    def __str__(self) -> str:
        start, end = (f"{round(time_s, 1):.15g}" for time_s in (self.start_s, self.end_s))
        if self.goes_on:
            return f"from {start} s on"
        return f"at {start} s" if start == end else f"from {start} to {end} s"


class SetAside:
    """Collects one walk's spells of each cause, and forgets them once they are reported."""

    def __init__(self) -> None:
        self._spells: dict[Cause, list[_Spell]] = {cause: [] for cause in Cause}

    def record(self, cause: Cause, time_s: float, applies: bool) -> None:
        """Takes, in time order, whether a cause applies. A short lull does not end a spell."""
        spells = self._spells[cause]
        current = spells[-1] if spells and spells[-1].goes_on else None
        if applies and current:
            current.end_s = time_s
        elif applies:
            spells.append(_Spell(time_s, time_s))
        elif current and time_s > current.end_s + _LULL_S:
            current.goes_on = current.reported = False

    def record_once(self, cause: Cause, time_s: float) -> None:
        """Takes a single event, which joins a spell that is going on."""
        spells = self._spells[cause]
        if spells and spells[-1].goes_on:
            spells[-1].end_s = max(spells[-1].end_s, time_s)
        else:
            spells.append(_Spell(time_s, time_s, goes_on=False))

    def report(self, finish: bool) -> list[str]:
        """A clause for each cause whose spells have begun or ended since the last report."""
        clauses = []
        for cause, spells in self._spells.items():
            if finish:
                self.record(cause, math.inf, applies=False)
            if new := [spell for spell in spells if not spell.reported]:
                times = list(map(str, new[:_MOST_LISTED]))
                if len(new) > _MOST_LISTED:
                    times.append(f"and {len(new) - _MOST_LISTED} more times")
                clauses.append(cause.value.format(", ".join(times)))
                new[-1].reported = True
            spells[:] = [spell for spell in spells if spell.goes_on]
        return clauses
