"""What the endpoints and pages of one server share."""

import dataclasses
from pathlib import Path
from typing import Self

from hytra_jax.locator import Locator
from indoor_app.server.streams import Streams
from indoor_app.tracking.tracker import Tracker
from indoor_core.model_folder import part_names


@dataclasses.dataclass(frozen=True)
class Services:
    """The folders, the loaded model and the open streams.

    Attributes:
        data_dir: Where everything that users upload is kept.
        model_dir: The workdir that `--model` named.
        locator: That model's WiFi locator, if it has one.
        tracker: That model's venue, if it is one.
        streams: The walks that are being tracked.
    """

    data_dir: Path
    model_dir: Path | None
    locator: Locator | None
    tracker: Tracker | None
    streams: Streams

    @classmethod
    def load(cls, data_dir: Path, model_dir: Path | None = None) -> Self:
        """Makes the data folder, and loads whatever the model has."""
        parts = part_names(model_dir) if model_dir else []
        tracker = Tracker.load(model_dir) if model_dir and "venue" in parts else None
        locator = tracker.wifi.locator if tracker and tracker.wifi else None
        if model_dir and locator is None and "locator" in parts:
            locator = Locator.load(model_dir)
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return cls(data_dir, model_dir, locator, tracker, Streams())
