"""The labelled scans that a model keeps: they vote in its fixes, and fine-tuning replays them."""

from typing import NamedTuple, Self

import numpy as np

from hytra_jax.data.scans import Scans
from hytra_jax.data.site import Site, Targets, spots_of
from indoor_core.model_folder import Arrays


class ReplayBuffer(NamedTuple):
    """Scans numbered by a site's access points, and their labels, without times or phones."""

    scans: Scans
    targets: Targets

    @classmethod
    def sample(cls, scans: Scans, targets: Targets, site: Site, count: int, seed: int) -> Self:
        """Takes a random scan from every spot in turn, up to `count`, and at least one of each."""
        order = np.random.default_rng(seed).permutation(len(scans))
        # A model without places has only its floors and rooms to remember.
        placed = targets if len(site.place_floor) else targets._replace(xy_m=0 * targets.xy_m)
        spot = spots_of(site, placed)[order]
        by_spot = np.argsort(spot, kind="stable")
        turn = np.arange(len(spot)) - np.searchsorted(spot[by_spot], spot[by_spot])
        rows = order[by_spot][np.argsort(turn, kind="stable")]
        rows = np.sort(rows[: max(count, spot.max() + 1)])
        return cls(scans.take(rows), targets.take(rows))

    def to_arrays(self) -> Arrays:
        """The buffer as a model folder stores it."""
        scans = self.scans
        arrays = {"starts": scans.starts, "access_point": scans.access_point, "rss": scans.rss_dbm}
        return {f"scans.{name}": x for name, x in (arrays | self.targets._asdict()).items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, site: Site) -> Self | None:
        """The buffer among a model's arrays, if it has one."""
        if "scans.starts" not in arrays:
            return None
        readings = (arrays[f"scans.{name}"] for name in ("starts", "access_point", "rss"))
        targets = Targets(*(arrays[f"scans.{name}"] for name in Targets._fields))
        return cls(Scans(site.access_points, *readings), targets)
