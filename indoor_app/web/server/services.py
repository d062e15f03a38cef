"""What the endpoints and pages of one server share."""

import dataclasses
import functools
import os
import threading
from pathlib import Path
from typing import Self

import numpy as np
from fastapi import HTTPException

from hytra_jax.locator import Locator
from indoor_app.tracking.start import Start
from indoor_app.tracking.tracker import Tracker
from indoor_app.tracking.wifi import in_dbm
from indoor_app.web.server.pieces import dbm_notes
from indoor_app.web.server.streams import Json, Streams
from indoor_app.web.server.workers import LocateQueue, ScanList, Workers, locate_rows
from indoor_core.model_folder import part_names
from indoor_core.notes import collect_notes
from indoor_core.recording import GRAVITY_MPS2, Imu, Scan
from odometry_jax.odometer import PART_NAME as ODOMETER
from odometry_jax.odometer import Odometer

_UNKNOWN = "This scan heard too little of the surveyed access points."


def _stream_workers() -> Workers:
    return Workers(min(max(os.cpu_count() or 1, 2), 4))  # More only queue for the interpreter.


@dataclasses.dataclass(frozen=True)
class Services:
    """The folders, the loaded model and the open streams.

    Attributes:
        data_dir: Where everything that users upload is kept.
        model_dir: The workdir that `--model` named.
        locator: That model's WiFi locator, if it has one.
        tracker: That model's venue, if it is one.
        streams: The walks that are being tracked.
        workers: The threads that track them.
        warm: Set once start-up no longer slows requests down.
    """

    data_dir: Path
    model_dir: Path | None
    locator: Locator | None
    tracker: Tracker | None
    streams: Streams
    workers: Workers = dataclasses.field(default_factory=_stream_workers)
    warm: threading.Event = dataclasses.field(default_factory=threading.Event)

    @classmethod
    def load(cls, data_dir: Path, model_dir: Path | None = None) -> Self:
        """Makes the data folder, and loads whatever the model has."""
        parts = part_names(model_dir) if model_dir else []
        tracker = Tracker.load(model_dir) if model_dir and "venue" in parts else None
        locator = tracker.wifi.locator if tracker and tracker.wifi else None
        if model_dir and locator is None and "locator" in parts:
            locator = Locator.load(model_dir)
        own = model_dir if ODOMETER in parts else None
        odometer = tracker.odometer if tracker else Odometer.load(own)
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return cls(data_dir, model_dir, locator, tracker, Streams(tracker, odometer))

    @functools.cached_property
    def _queue(self) -> LocateQueue:
        if self.locator is None:
            raise HTTPException(409, "This server has no WiFi locator. Start it with --model=DIR.")
        return LocateQueue(self.locator)

    async def locate(self, scans: ScanList) -> list[Json]:
        """The rows of `locate` as JSON, with notes."""
        rows = await self._queue.locate(list(map(in_dbm, scans)))
        for scan, row in zip(scans, rows, strict=True):
            row["notes"] = dbm_notes([scan])
            if row["status"] != "ok":
                row["notes"].append(_UNKNOWN)
        return rows

    def warm_up(self) -> None:
        """Compiles what the first requests would otherwise wait for."""
        heard = dict.fromkeys(self.locator.site.access_points[:50] if self.locator else (), -60.0)
        if self.locator:
            for count in (1, 4, 16):
                locate_rows(self.locator, [heard] * count)
        if tracker := self.tracker:
            time_s = np.arange(100) / 50
            imu = Imu(time_s, np.tile([0, 0, GRAVITY_MPS2], (100, 1)), np.zeros((100, 3)))
            start = Start(tuple(tracker.layout.origin_m[0]), tracker.layout.floors[0])
            for stream in (tracker.stream(), tracker.stream(start)):
                with collect_notes():  # Notes on this made-up walk are of no use to anyone.
                    stream.push(imu, [Scan(0.5, heard)], fixes=start.as_fix(1.0))
