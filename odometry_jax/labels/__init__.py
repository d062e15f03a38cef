"""What odometry learns from: displacements between known positions, in the map's frame."""
