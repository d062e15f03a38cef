"""A ground-truth track from a recording and its waypoints."""

import fusion
import indoor_core
import odometry_jax
from indoor_app.operations.notes import returns_notes
from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.io.recordings import side_table
from indoor_core.track import Track


@returns_notes
def truth(
    recording_path: PathLike,
    waypoints_path: PathLike | None = None,
    *,
    model_dir: PathLike | None = None,
    count_steps: bool = False,
) -> Track:
    """The walk's dead reckoning, bent through its waypoints from the first to the last.

    Args:
        recording_path: One walk with IMU readings.
        waypoints_path: A table of them; by default the recording's own.
        model_dir: An odometry run; by default the shipped weights.
        count_steps: Count steps instead of running a network.
    """
    beside = side_table(recording_path, "waypoints")
    table = waypoints_path or (beside if beside.is_file() else None)
    recording = indoor_core.read_recording(recording_path, labels=table is None)
    waypoints = recording.waypoints if table is None else indoor_core.read_waypoints(table)
    if waypoints is None:
        raise InputError(f"{recording_path} has no waypoints. Pass --waypoints, or add {beside}.")
    if count_steps:
        odometry = odometry_jax.count_steps(recording)
    else:
        odometry = odometry_jax.Odometer.load(model_dir).track(recording)
    try:
        return fusion.bend_through_waypoints(odometry, waypoints, check_frame=True)
    except InputError as error:
        raise InputError(f"{table or recording_path}: {error}") from None
