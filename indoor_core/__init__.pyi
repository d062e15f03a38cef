from .errors import InputError as InputError
from .recording import Imu as Imu, Recording as Recording, Scan as Scan
from .track import Track as Track
