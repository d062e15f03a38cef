"""Linear Kalman filters and smoothers, over batches of trajectories."""
