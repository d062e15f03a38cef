"""A phone held flat that starts with its top to the north, and turns left as it sways."""

import numpy as np
from scipy.spatial.transform import Rotation

TIME_S = np.arange(400) / 50
HEADING = Rotation.from_euler("z", (0.5 * TIME_S + 0.05 * np.sin(6 * TIME_S))[:, None])
# Core Motion's world has x to the north and y to the west.
IOS_ATTITUDE = Rotation.from_matrix([[0, 1, 0], [-1, 0, 0], [0, 0, 1]]) * HEADING
MAG_UT = HEADING.inv().apply([0.0, 20.0, -40.0])


def acc_and_gyro():
    """In m/s^2 with Android's sign, and in rad/s."""
    zero = 0 * TIME_S
    return np.c_[zero + 0.1, zero + 0.2, zero + 9.8], np.c_[
        zero, zero, 0.5 + 0.3 * np.cos(6 * TIME_S)
    ]
