"""The JSON that the API takes and gives, in seconds, metres and the user's own labels."""

import itertools
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from indoor_app.tracking.chunks import SensorChunk
from indoor_app.tracking.start import Start
from indoor_app.tracking.wifi import in_dbm
from indoor_core.recording import Imu, Pressure, Scan
from indoor_core.track import Track

MAX_SCANS, MAX_READINGS = 1000, 5000


def _some_in_dbm(readings: dict[str, float]) -> dict[str, float]:
    in_dbm(readings)  # It refuses a scan of positive values. A few are left out later, with a note.
    return readings


_Item = TypeVar("_Item")
# Checking stops at the first fault: listing a million of them would take seconds and gigabytes.
Many = Annotated[list[_Item], Field(fail_fast=True)]
Name = Annotated[str, Field(max_length=200)]
Metres = Annotated[float, Field(ge=-1e8, le=1e8)]
Sigma = Annotated[float, Field(ge=0, le=1e4, description="Standard deviation per axis, metres.")]
Vector = tuple[float, float, float]
Readings = Annotated[
    dict[Name, Annotated[float, Field(ge=-1000, le=1000)]],
    Field(
        max_length=MAX_READINGS,
        fail_fast=True,
        examples=[{"aa:bb:cc:00:00:01": -61, "aa:bb:cc:00:00:02": -74}],
    ),
    AfterValidator(_some_in_dbm),
]


class Strict(BaseModel):
    """A misspelt field is refused, not passed over."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, given: Any) -> Any:
        """Of twenty, some are wrong already."""
        return dict(itertools.islice(given.items(), 20)) if isinstance(given, dict) else given


class LocateRequest(Strict):
    """Either one `scan` or a list of `scans`: access point to dBm."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"scan": {"aa:bb:cc:00:00:01": -61}}]}
    )
    scan: Readings | None = None
    scans: Annotated[Many[Readings], Field(max_length=MAX_SCANS)] | None = None

    @model_validator(mode="after")
    def _one_of_both(self) -> Self:
        if (self.scan is None) == (self.scans is None):
            raise ValueError("give either `scan` or `scans`")
        return self


class Located(BaseModel):
    """A row of `locate`, without the levels that the model lacks. Unknown scans have nulls."""

    status: Literal["ok", "unknown"]
    building: int | str | None = None
    floor: int | str | None = None
    room: int | str | None = None
    x: float | None = None
    y: float | None = None
    sigma: float | None = None
    radius: float | None = Field(None, description="Holds the truth 95% of the time.")
    confidence: float | None = None
    longitude: float | None = None
    latitude: float | None = None
    notes: list[str] = Field(description="What was left out, or why there is no fix.")


class LocatedMany(BaseModel):
    """One fix a scan, in order."""

    fixes: list[Located]


class StartAt(Strict):
    """Where the walker is at the first sample."""

    x: Metres
    y: Metres
    floor: Name | None = None
    sigma: Sigma = 1.0
    heading: float | None = Field(
        None, description="The way that the first two metres go: degrees clockwise from the y axis."
    )

    def start(self) -> Start:
        """The same for a tracker."""
        return Start((self.x, self.y), self.floor, self.sigma, self.heading)


class OpenRequest(Strict):
    """Without a `start`, the first known scan or fix places the walker."""

    model_config = ConfigDict(json_schema_extra={"examples": [{}]})
    start: StartAt | None = None


class _Columns(Strict):
    time: Many[float] = Field(description="Seconds, on the one clock that all sensors share.")

    @model_validator(mode="after")
    def _equally_long(self) -> Self:
        for name, column in self:
            if column is not None and len(column) != len(self.time):
                raise ValueError(f"`{name}` has {len(column)} rows and `time` {len(self.time)}")
        return self


class ImuSamples(_Columns):
    """Motion in the phone's frame, at 8 Hz or more and at best 50."""

    acc: Many[Vector] = Field(description="m/s^2 with gravity: lying face up, z is +9.81.")
    gyro: Many[Vector] = Field(description="rad/s.")
    mag: Many[Vector] | None = Field(None, description="Microtesla.")
    attitude: Many[tuple[float, float, float, float]] | None = Field(
        None, description="Quaternions w, x, y, z that turn the phone's frame into east, north, up."
    )


class PressureSamples(_Columns):
    """Barometer readings."""

    hpa: Many[Annotated[float, Field(ge=300, le=1200)]]


class TimedScan(Strict):
    """One WiFi report."""

    time: float
    rssi: Readings
    last_seen: Annotated[dict[Name, float], Field(fail_fast=True)] | None = Field(
        None, description="When each was really heard."
    )


class TimedFix(Strict):
    """An absolute position, such as one from 5G. `time` is when it was measured."""

    time: float
    x: Metres
    y: Metres
    sigma: Sigma | None = None
    floor: Name | None = None
    received: float | None = Field(None, description="For replays: it counts no sooner than this.")


_EXAMPLE = {
    "seq": 0,
    "imu": {"time": [0.0, 0.02], "acc": [[0, 0, 9.81]] * 2, "gyro": [[0, 0, 0]] * 2},
    "scans": [{"time": 0.01, "rssi": {"aa:bb:cc:00:00:01": -61}}],
    "fixes": [{"time": 0.0, "x": 12.5, "y": 40.0, "sigma": 2.0}],
}


class Samples(Strict):
    """What was sensed since the last post: any of the sensors."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})  # type: ignore[list-item]
    seq: int | None = Field(None, ge=0, description="Numbers the posts from 0, to restore order.")
    imu: ImuSamples | None = None
    scans: Many[TimedScan] = Field([], max_length=MAX_SCANS)
    pressure: PressureSamples | None = None
    fixes: Many[TimedFix] = []

    def piece(self) -> SensorChunk:
        """The same as arrays."""
        imu = pressure = fixes = None
        if self.imu and self.imu.time:
            columns = (None if rows is None else np.array(rows) for _, rows in self.imu)
            imu = Imu(*columns)  # type: ignore[arg-type]
        if self.pressure and self.pressure.time:
            pressure = Pressure(np.array(self.pressure.time), np.array(self.pressure.hpa))
        if self.fixes:
            rows = np.array([(f.time, f.x, f.y, f.sigma, f.received) for f in self.fixes], float)
            floor = np.array([fix.floor for fix in self.fixes], object)
            fixes = Track(rows[:, 0], rows[:, 1:3], rows[:, 3], floor, received_s=rows[:, 4])
        scans = [Scan(scan.time, scan.rssi, scan.last_seen) for scan in self.scans]
        return SensorChunk(imu, scans, pressure, fixes)


class Position(BaseModel):
    """A row of a track."""

    time: float
    x: float
    y: float
    sigma: Sigma
    floor: str | None


class StreamState(BaseModel):
    """Where a stream stands."""

    id: str
    status: Literal["waiting", "tracking"] = Field(description="Waiting for something to place it.")
    position: Position | None = Field(description="The newest estimate.")
    rows: list[Position] = Field(description="New rows of the track, two a second. They are final.")
    notes: list[str] = Field(description="What was held back or left out, and why.")


class Refusal(BaseModel):
    """The cause and the remedy."""

    detail: str
