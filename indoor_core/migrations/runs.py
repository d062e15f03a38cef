"""The records of runs and sweeps: config.json, sweep.json and each trial's result."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from indoor_core.migrations.versions import format_version
from indoor_core.recording import Recording

RUN_FORMAT = 1  # Of all three records. Up to 0.3.0 they had no number.


def with_defaults(stored: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings, at any depth, in which those that did not exist yet have their defaults."""
    settings = {**defaults, **stored}
    for name, default in defaults.items():
        if isinstance(default, Mapping) and isinstance(settings[name], Mapping):
            settings[name] = with_defaults(settings[name], default)
    return settings


def upgrade_sweep(record: dict[str, Any], source: object) -> dict[str, Any]:
    """The fields of a sweep.json."""
    format_version(record, RUN_FORMAT, source)
    return {name: value for name, value in record.items() if name != "format_version"}


def upgrade_run(record: dict[str, Any], experiment: str | None, source: object) -> dict[str, Any]:
    """A config.json or a trial's result.

    Up to 0.3.0 an odometry run hashed the parsed walks, not their files. Such a hash moves to
    `walks_sha256`, so that it is never compared with one of today's.
    """
    record = dict(record)
    unnumbered = format_version(record, RUN_FORMAT, source) == 0
    if unnumbered and experiment == "odometry" and record.get("data_sha256"):
        record["walks_sha256"] = record.pop("data_sha256")
    return record


def is_same_data(record: Mapping[str, Any], sha256: str, data: Any) -> bool:
    """Whether the run of an upgraded record had this `data`, whose hash today is `sha256`."""
    if "walks_sha256" in record:
        return not set(record["walks_sha256"].split("|")).isdisjoint(_walks_sha256(data))
    return record.get("data_sha256", sha256) == sha256


def _walks_sha256(data: Any) -> tuple[str, str]:
    """The hashes of 0.3.0: of every bit, and of a sum that is the same on every processor."""
    exact, rough, total = hashlib.sha256(), hashlib.sha256(), 0.0
    for recording, person, placement, *_ in (*data.train, *data.test):
        for text in (recording.name, person, placement):
            exact.update(text.encode())
            rough.update(repr(text).encode())
        for array in _hashed_arrays(recording):
            values = np.ravel([] if array is None else array).astype(float)
            exact.update(values.tobytes())
            rough.update(repr(len(values)).encode())
            total += np.nansum(np.sin(values + np.arange(len(values))))
    rough.update(f"{total:.5f}".encode())
    return exact.hexdigest(), rough.hexdigest()


def _hashed_arrays(recording: Recording) -> Iterator[np.ndarray | None]:
    for name in ("time_s", "acc_mps2", "gyro_radps", "mag_ut", "attitude_wxyz"):
        yield getattr(recording.imu, name, None)
    yield recording.truth_attitude_wxyz
    for track in (recording.truth, recording.waypoints, recording.fixes):
        if track is None:
            yield None
        else:
            sigma_m = np.full(len(track), np.nan) if track.sigma_m is None else track.sigma_m
            yield np.c_[track.time_s, track.xy_m, sigma_m]
