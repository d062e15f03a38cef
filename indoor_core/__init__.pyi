from .errors import InputError as InputError
from .recording import Imu as Imu, Recording as Recording, Scan as Scan
from .track import Track as Track
from .tables import Table as Table, read_table as read_table, write_table as write_table
from .floor_plan import FloorPlan as FloorPlan
from .metrics import evaluate_tracks as evaluate_tracks
from .track_files import (
    read_track as read_track,
    read_tracks as read_tracks,
    write_tracks as write_tracks,
)
from .recording import Pressure as Pressure
from .recording_formats import (
    find_recordings as find_recordings,
    is_recording as is_recording,
    read_recording as read_recording,
)
from .recording_formats.plain import write_recording as write_recording
from .recording_formats.waypoints import read_waypoints as read_waypoints
