"""A trained venue: recordings in, tracks with floor and sigma out."""

import copy
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Self

from fusion.particle.matcher import PARTICLES, MapMatcher, Step, match_walks
from fusion.particle.model import MatchSettings
from hytra_jax.locator import Locator
from hytra_jax.radio_map.model import RadioMap
from indoor_app.tracking.chunks import SensorChunk, StrayTimes
from indoor_app.tracking.layout import Layout
from indoor_app.tracking.rows import RowMaker, SigmaScales
from indoor_app.tracking.sensors import StepMaker
from indoor_app.tracking.start import Start
from indoor_app.tracking.wifi import Wifi, WifiWeights
from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.model_folder import ModelPart, load_part, save_model
from indoor_core.notes import collect_notes, note
from indoor_core.recording import Imu, Pressure, Recording, Scan
from indoor_core.track import Track
from odometry_jax.imu.features import imu_of
from odometry_jax.odometer import PART_NAME as ODOMETER
from odometry_jax.odometer import Odometer

_OPEN_SETTINGS, _OPEN_PARTICLES = MatchSettings(heading_unknown=0.1), 2048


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

    def track(
        self, recordings: Sequence[Recording], online: bool = False, seed: int = 0
    ) -> list[Track]:
        """Each recording's track at 2 Hz. Waypoints and truth are never looked at.

        Where nothing places the walker there are no rows, so a track may be empty. What was set
        aside is given to `indoor_core.notes.note`.

        Args:
            recordings: With any of IMU, scans, pressure and fixes.
            online: Use only the past, as `stream` does; by default the track is smoothed.
            seed: Of the particles' random numbers.
        """
        walks = [_WalkSteps(self, hindsight=not online) for _ in recordings]
        steps = [walk.whole(recording) for walk, recording in zip(walks, recordings, strict=True)]
        model = self.layout.walk_map, self.settings
        estimates = match_walks(steps, *model, online=online, particles=self.particles, seed=seed)
        tracks = []
        for walk, found, recording in zip(walks, estimates, recordings, strict=True):
            tracks.append(walk.row_maker.rows(found, recording.name))
            for clause in walk.maker.set_aside.report(finish=True):
                note(f"{recording.name}: {clause}.")
            if not tracks[-1]:
                note(f"{recording.name}: no known scan and no fix places it, so it has no track.")
        return tracks


class _WalkSteps:
    """One walk's way into the particle filter, and out of it."""

    def __init__(self, tracker: Tracker, hindsight: bool, start: Start | None = None) -> None:
        layout = tracker.layout
        self.maker = StepMaker(layout, tracker.wifi, tracker.odometer, hindsight, start)
        self.row_maker = RowMaker(layout, tracker.sigma_scales, hindsight, self.maker.set_aside)

    def whole(self, recording: Recording) -> Iterator[Step]:
        imu = recording.imu and imu_of(recording)
        if not (imu or recording.scans or recording.fixes):
            raise InputError(f"{recording.name} has no IMU, no WiFi scans and no fixes.")
        chunk = SensorChunk(imu, recording.scans, recording.pressure, recording.fixes)
        try:
            self.maker.check(chunk)
            self.maker.put(chunk)
        except InputError as error:
            raise InputError(f"{recording.name}: {error}") from None
        yield from self.steps(finish=True)

    def steps(self, finish: bool) -> Iterator[Step]:
        for timed in self.maker.steps(finish):
            self.row_maker.expect(timed)
            yield timed.step


class TrackStream:
    """Takes one walk's sensors as they come, in constant memory, and returns its track's rows.

    The rows are those of `Tracker.track(..., online=True)`, however the walk is cut into pieces,
    as long as each piece brings all sensors up to the same time. What comes late counts late.
    What is set aside is given to `indoor_core.notes.note`, as a spell begins and as it ends.
    """

    def __init__(self, tracker: Tracker, start: Start | None = None) -> None:
        self._tracker, self._walk = tracker, _WalkSteps(tracker, hindsight=False, start=start)
        settings = tracker.settings
        if start and start.heading_deg is not None:
            settings = settings._replace(heading_rad=0.0, heading_unknown=0.01)
        self._matcher = MapMatcher(tracker.layout.walk_map, settings, tracker.particles)
        self._stray_times = StrayTimes(self._walk.maker.set_aside)
        self._ended: str | None = None

    @property
    def located(self) -> bool:
        """Whether a scan or fix has placed the walker. Until then there are no rows."""
        return self._matcher.particles is not None

    @property
    def latest_s(self) -> float:
        """The time of the newest sample, but for one that waits since it may be a stray."""
        return self._walk.maker.latest_s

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
        chunk, maker = SensorChunk(imu, scans, pressure, fixes), self._walk.maker
        maker.check(chunk)
        for admitted in self._stray_times.admit(chunk, maker.latest_s):
            maker.put(admitted)
        return self._rows(finish=False)

    def finish(self) -> Track:
        """Ends the walk, and returns the rows that were waiting for later samples."""
        self._require_open()
        self._ended = "This stream has finished."
        self._walk.maker.put(self._stray_times.release())
        return self._rows(finish=True)

    def preview(self) -> Track:
        """The rows that `finish` would return now. The stream goes on, and may revise them."""
        tracker, odometer = self._tracker, self._tracker.odometer
        model = tracker, tracker.layout, tracker.layout.walk_map, odometer, odometer.network
        wifi = tracker.wifi, tracker.wifi and tracker.wifi.radio_map
        shared = {id(part): part for part in (*model, *wifi, self._matcher.particles)}
        with collect_notes():  # The stream itself will make them.
            return copy.deepcopy(self, shared).finish()

    def _require_open(self) -> None:
        if self._ended:
            raise InputError(f"{self._ended} Start another stream.")

    def _rows(self, finish: bool) -> Track:
        try:
            estimates = self._matcher.filter(self._walk.steps(finish))
        except InputError as error:  # A wrong unit shows only once samples have been taken in.
            self._ended = str(error)
            raise
        rows = self._walk.row_maker.rows(estimates)
        for clause in self._walk.maker.set_aside.report(finish):
            note(f"{clause[0].upper()}{clause[1:]}.")
        return rows
