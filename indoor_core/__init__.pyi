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
