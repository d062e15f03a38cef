"""A track from a recording's IMU alone."""

import indoor_core
import odometry_jax
from indoor_app.operations.notes import returns_notes
from indoor_core.files import PathLike
from indoor_core.track import Track


@returns_notes
def odometry(
    recording_path: PathLike, *, model_dir: PathLike | None = None, attitude: str | None = None
) -> Track:
    """The track from (0, 0), with each step's covariance.

    Args:
        recording_path: One walk's file, zip or folder.
        model_dir: An odometry run; by default the shipped weights.
        attitude: `auto`, `madgwick` or `madgwick_compass`; by default as the model was trained.
    """
    recording = indoor_core.read_recording(recording_path, labels=False)
    odometer = odometry_jax.Odometer.load(model_dir)
    if attitude:
        odometer = odometer.with_attitude(attitude)
    return odometer.track(recording)
