"""Network blocks that WiFi and odometry share."""
