from .attitude import madgwick as madgwick
from .config import default_config as default_config
from .networks import NETWORKS as NETWORKS, Motion as Motion, VelocityNetwork as VelocityNetwork
from .odometer import Odometer as Odometer, OdometryStream as OdometryStream
from .steps import Stride as Stride, count_steps as count_steps, fit_stride as fit_stride
from .training import train_odometer as train_odometer
