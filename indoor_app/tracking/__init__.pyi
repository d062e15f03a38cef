from .config import default_config as default_config
from .layout import Layout as Layout
from .start import Start as Start
from .tracker import Tracker as Tracker
from .tracker import TrackStream as TrackStream
from .training import train_venue as train_venue
from .walks import read_plans as read_plans
from .walks import read_walks as read_walks
