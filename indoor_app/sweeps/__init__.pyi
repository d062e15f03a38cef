from .definition import Range as Range
from .definition import Sweep as Sweep
