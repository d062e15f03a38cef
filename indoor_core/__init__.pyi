from .errors import InputError as InputError
from .recording import Imu as Imu, Recording as Recording, Scan as Scan
from .track import Track as Track
from .tables import Table as Table, read_table as read_table, write_table as write_table
