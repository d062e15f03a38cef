"""The column names, units and signs of recordings that are one table. Another app is a row here."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from indoor_core.io.tracks import TIME

PRESSURE = ("pressure", "baro", "bar", "barometer")


class SensorColumns(NamedTuple):
    """Where a table keeps one sensor.

    Attributes:
        names: Aliases of its columns, with `{}` for the axis.
        unit: Of the values, where the header names none that is known.
        time: The sensor's own column of times, if the table may have one.
        plus: Columns to add, such as gravity to the walker's acceleration.
        axes: What stands for `{}`, if not the sensor's usual letters.
    """

    names: Sequence[str]
    unit: str = ""
    time: str | None = None
    plus: str | None = None
    axes: str | None = None


class AppColumns(NamedTuple):
    """An app's or a data set's table.

    Attributes:
        marks: Columns by which it is known; any one of these sets will do.
        sensors: For each sensor its possible columns, the best first.
        time: Aliases of the column of times.
        ticks_per_s: How many units of that column make a second, if it is a plain count.
        ios: Whether acceleration has Core Motion's sign, and the attitude its north along x.
        holds_values: Whether each row repeats the latest reading of every sensor.
        inside: Where the table lies in a folder that stands for the recording.
    """

    marks: Sequence[Sequence[str]]
    sensors: Mapping[str, Sequence[SensorColumns]]
    time: Sequence[str] = TIME
    ticks_per_s: float | None = None
    ios: bool = False
    holds_values: bool = False
    inside: str | None = None


def _named(*names: str, unit: str = "") -> list[SensorColumns]:
    return [SensorColumns(names, unit)]


def _prefixed(prefixes: Sequence[str]) -> list[SensorColumns]:
    return _named(*(prefix + "_{}" for prefix in prefixes))


_ACC = ("acc", "accel", "acce", "acceleration", "accelerometer", "a")
_GYRO = ("gyro", "gyr", "gyroscope", "g", "w")
PLAIN = AppColumns(
    marks=[(f"{prefix}_x", f"{prefix}_y") for prefix in _ACC + _GYRO],
    sensors={
        "acc": _prefixed(_ACC),
        "linear_acc": _prefixed(("linear_acceleration", "linacc", "user_acceleration")),
        "gyro": _prefixed(_GYRO),
        "mag": _prefixed(("mag", "magnet", "magnetometer", "magnetic_field", "m")),
        "attitude": [
            *_prefixed(("q", "quat", "quaternion", "attitude")),
            SensorColumns(["q{}"], axes="0123"),
        ],
        "pressure": _named(*PRESSURE),
        "truth_attitude": _named("truth_q{}"),
    },
)

_ACC_S, _GYRO_S = "accelerometerTimestamp_sinceReboot", "gyroTimestamp_sinceReboot"
_MOTION_S = "motionTimestamp_sinceReboot"
APPS = {
    "Physics Toolbox": AppColumns(
        marks=[("gFx", "gFy")],
        sensors={
            "acc": _named("gF{}", unit="g"),
            "gyro": _named("w{}"),
            "mag": _named("B{}"),
            "pressure": _named("p", *PRESSURE),
        },
        holds_values=True,
    ),
    # Of its two gyroscopes and magnetometers, Core Motion's are the calibrated ones.
    "SensorLog": AppColumns(
        marks=[("accelerometerAccelerationX",), ("motionUserAccelerationX",), ("gyroRotationX",)],
        sensors={
            "acc": [
                SensorColumns(["accelerometerAcceleration{}"], "g", _ACC_S),
                SensorColumns(["motionUserAcceleration{}"], "g", _MOTION_S, "motionGravity{}"),
            ],
            "gyro": [
                SensorColumns(["motionRotationRate{}"], "rad/s", _MOTION_S),
                SensorColumns(["gyroRotation{}"], "rad/s", _GYRO_S),
            ],
            "mag": [SensorColumns(["motionMagneticField{}"], "ut", _MOTION_S)],
            "attitude": [SensorColumns(["motionQuaternion{}"], time=_MOTION_S)],
            "pressure": _named("altimeterPressure"),
        },
        time=(_ACC_S, _MOTION_S, "loggingTime"),
        ios=True,
        holds_values=True,
    ),
    # The truth is the phone's own Tango pose.
    "RIDI": AppColumns(
        marks=[("acce_x", "linacce_x", "rv_w")],
        sensors={
            "acc": _named("acce_{}"),
            "gyro": _named("gyro_{}"),
            "mag": _named("magnet_{}"),
            "attitude": _named("rv_{}"),
            "truth": _named("pos_{}"),
            "truth_attitude": _named("ori_{}"),
        },
        ticks_per_s=1e9,
        inside="processed/data",
    ),
    # The truth is motion capture's body 2, which holds the phone. Every stamp stays as it is.
    "L5IN 5G": AppColumns(
        marks=[("x_5g", "x_pos_qsys2", "acc_x")],
        sensors={
            "acc": _named("acc_{}"),
            "gyro": _named("gyro_{}"),
            "mag": _named("mag_{}"),
            "attitude": _named("attitude_{}"),
            "pressure": _named("bar0_z"),
            "fixes": _named("{}_5g"),
            "truth": _named("{}_pos_qsys2"),
        },
    ),
}
