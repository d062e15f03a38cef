"""A trained venue: recordings in, tracks with floor and sigma out."""

import copy
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from fusion.particle.matcher import PARTICLES, Estimates, MapMatcher, Step, match_walks
from fusion.particle.steps import Fix, MatchSettings
from hytra_jax.locator import Locator
from hytra_jax.radio_map.model import RadioMap
from indoor_app.tracking.layout import Layout
from indoor_app.tracking.sensors import StepMaker
from indoor_app.tracking.start import Start
from indoor_app.tracking.wifi import Wifi, WifiWeights
from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.model_folder import ModelPart, load_part, save_model
from indoor_core.recording import Imu, Pressure, Recording, Scan
from indoor_core.track import Track
from odometry_jax.imu.features import imu_of
from odometry_jax.odometer import PART_NAME as ODOMETER
from odometry_jax.odometer import Odometer

_log = logging.getLogger(__name__)
_FIX_MEMORY_S = 30.0
_OPEN_SETTINGS, _OPEN_PARTICLES = MatchSettings(heading_unknown=0.1), 2048
LEAST_SIGMA_M = 0.3  # Neither a plan nor a waypoint is surer.


class SigmaScales(NamedTuple):
    """The factors on the particles' spread under which WiFi tracks' 95% regions held."""

    smoothed: float = 1.0
    online: float = 1.0


@dataclasses.dataclass(frozen=True, eq=False)
class Tracker:
    """Follows walks from an unknown start. Threads may share one.

    Attributes:
        layout: The floors and their plans.
        odometer: Turns the IMU into moves.
        wifi: Turns scans into likelihoods; without it a walk needs fixes.
        settings: How people walk, and how far the odometry errs.
        sigma_scales: What makes `sigma` hold.
        particles: More are slower and a little more accurate.
    """

    layout: Layout
    odometer: Odometer
    wifi: Wifi | None = None
    settings: MatchSettings = MatchSettings()  # noqa: RUF009  Both are tuples.
    sigma_scales: SigmaScales = SigmaScales()  # noqa: RUF009
    particles: int = PARTICLES

    @classmethod
    def load(cls, directory: PathLike) -> Self:
        """Loads the venue from a run's workdir, or from the model folder in it."""
        part, wifi = load_part(directory, "venue"), None
        stored, arrays = part
        try:
            if stored["wifi"] is not None:
                radio_map = RadioMap.from_part(load_part(directory, "radio_map"))
                weights = WifiWeights(**stored["wifi"])
                wifi = Wifi(Locator.load(directory), radio_map, arrays["nearest"], weights)
            return cls(
                Layout.from_part(part),
                Odometer.load(directory),
                wifi,
                MatchSettings(**stored["settings"]),
                SigmaScales(**stored["sigma_scales"]),
                stored["particles"],
            )
        except (KeyError, TypeError) as error:
            raise InputError(f"The venue in {directory} is damaged. Copy it again.") from error

    @classmethod
    def in_the_open(cls, odometer: Odometer, near: Start) -> Self:
        """For want of a venue: one floor without walls or WiFi, whose y axis is taken as north."""
        whole_m = near._replace(xy_m=(round(near.xy_m[0]), round(near.xy_m[1])))  # So, one shape.
        layout = Layout.of({}, [whole_m.as_fix(0.0)])
        return cls(layout, odometer, settings=_OPEN_SETTINGS, particles=_OPEN_PARTICLES)

    def save(self, directory: PathLike) -> None:
        """Writes `directory`/model, which `locate` and `odometry` accept too."""
        (description, arrays), wifi = self.layout.to_part(), self.wifi
        parts = {ODOMETER: self.odometer.to_part()}
        description |= {
            "wifi": wifi and wifi.weights._asdict(),
            "settings": self.settings._asdict(),
            "sigma_scales": self.sigma_scales._asdict(),
            "particles": self.particles,
        }
        if wifi is not None:
            arrays |= {"nearest": wifi.nearest}
            parts |= {"locator": wifi.locator.to_part(), "radio_map": wifi.radio_map.to_part()}
        save_model(directory, parts | {"venue": ModelPart(description, arrays)})

    def stream(self, start: Start | None = None) -> "TrackStream":
        """Starts a walk whose sensors arrive in pieces, by default from an unknown place."""
        return TrackStream(self, start)

    def track(self, recordings: Sequence[Recording], online: bool = False) -> list[Track]:
        """Each recording's track at 2 Hz. Waypoints and truth are never looked at.

        Where nothing places the walker there are no rows, so a track may be empty.

        Args:
            recordings: With any of IMU, scans, pressure and fixes.
            online: Use only the past, as `stream` does; by default the track is smoothed.
        """
        walks = [_WalkSteps(self, hindsight=not online) for _ in recordings]
        steps = [walk.whole(recording) for walk, recording in zip(walks, recordings, strict=True)]
        estimates = match_walks(
            steps, self.layout.walk_map, self.settings, online=online, particles=self.particles
        )
        rows = zip(walks, estimates, recordings, strict=True)
        tracks = [walk.rows(found, recording.name) for walk, found, recording in rows]
        for name in (track.name for track in tracks if not track):
            _log.warning("%s has no known access point and no fix, and so no track.", name)
        return tracks


class _WalkSteps:
    """One walk's steps, and what it takes to turn their estimates into rows."""

    def __init__(self, tracker: Tracker, hindsight: bool, start: Start | None = None) -> None:
        self.maker = StepMaker(tracker.layout, tracker.wifi, tracker.odometer, hindsight, start)
        self._layout = tracker.layout
        self._scale = tracker.sigma_scales.smoothed if hindsight else tracker.sigma_scales.online
        self._pending: list[tuple[float, float]] = []
        self._fix_s, self._located = -np.inf, False

    def whole(self, recording: Recording) -> Iterator[Step]:
        imu = recording.imu and imu_of(recording)
        if not (imu or recording.scans or recording.fixes):
            raise InputError(f"{recording.name} has no IMU, no WiFi scans and no fixes.")
        try:
            self.maker.put(imu, recording.scans, recording.pressure, recording.fixes)
        except InputError as error:
            raise InputError(f"{recording.name}: {error}") from None
        yield from self.steps(finish=True)

    def steps(self, finish: bool) -> Iterator[Step]:
        for time_s, step in self.maker.steps(finish):
            self._located |= bool(step.seen)
            if any(isinstance(seen, Fix) for seen in step.seen):
                self._fix_s = time_s
            by_wifi = self._located and time_s - self._fix_s > _FIX_MEMORY_S
            self._pending.append((time_s, self._scale if by_wifi else 1.0))
            yield step

    def rows(self, estimates: Estimates, name: str | None = None) -> Track:
        layout, estimates = self._layout, np.reshape(estimates, (-1, 4)).astype(float)
        (time_s, scale), self._pending = np.reshape(self._pending, (-1, 2)).T, []
        placed = ~np.isnan(estimates[:, 0])
        time_s, scale, estimates = time_s[placed], scale[placed], estimates[placed]
        floor = estimates[:, 3].astype(int)
        return Track(
            time_s,
            (estimates[:, :2] + layout.origin_m[floor]).round(3),
            np.hypot(scale * estimates[:, 2], LEAST_SIGMA_M).round(3),
            None if layout.floors == (None,) else np.array(layout.floors, object)[floor],
            name=name,
            crs=layout.crs,
        )


class TrackStream:
    """Takes one walk's sensors as they come, in constant memory, and returns its track's rows.

    The rows are those of `Tracker.track(..., online=True)`, however the walk is cut into pieces,
    as long as each piece brings all sensors up to the same time. What comes late counts late.
    """

    def __init__(self, tracker: Tracker, start: Start | None = None) -> None:
        self._tracker, self._walk, settings = (
            tracker,
            _WalkSteps(tracker, False, start),
            tracker.settings,
        )
        if start and start.heading_deg is not None:
            settings = settings._replace(heading_rad=0.0, heading_unknown=0.01)
        self._matcher = MapMatcher(tracker.layout.walk_map, settings, tracker.particles)
        self._ended: str | None = None

    @property
    def located(self) -> bool:
        """Whether a scan or fix has placed the walker. Until then there are no rows."""
        return self._matcher.cloud is not None

    @property
    def backlog(self) -> int:
        """How many samples and readings are waiting for later ones."""
        return self._walk.maker.backlog

    def push(
        self,
        imu: Imu | None = None,
        scans: Sequence[Scan] = (),
        pressure: Pressure | None = None,
        fixes: Track | None = None,
    ) -> Track:
        """The rows, perhaps none, that these samples complete. A row never changes afterwards."""
        self._require_open()
        self._walk.maker.put(imu, scans, pressure, fixes)
        return self._rows(finish=False)

    def finish(self) -> Track:
        """Ends the walk, and returns the rows that were waiting for later samples."""
        self._require_open()
        self._ended = "This stream has finished."
        return self._rows(finish=True)

    def preview(self) -> Track:
        """The rows that `finish` would return now. The stream goes on, and may revise them."""
        tracker, odometer = self._tracker, self._tracker.odometer
        shared = tracker, tracker.layout, tracker.layout.walk_map, tracker.wifi, self._matcher.cloud
        memo = {id(part): part for part in (*shared, odometer, odometer.network)}
        return copy.deepcopy(self, memo).finish()

    def _require_open(self) -> None:
        if self._ended:
            raise InputError(f"{self._ended} Start another stream.")

    def _rows(self, finish: bool) -> Track:
        try:
            estimates = list(map(self._matcher.step, self._walk.steps(finish)))
        except InputError as error:  # A wrong unit shows only once samples have been taken in.
            self._ended = str(error)
            raise
        return self._walk.rows(np.array(estimates))
