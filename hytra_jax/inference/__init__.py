"""From scans to calibrated estimates, by a network, nearest neighbours or a forest."""
