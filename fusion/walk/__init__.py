"""The model behind `fuse`: position fixes joined with odometry of unknown heading and scale."""
