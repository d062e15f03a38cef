"""From raw IMU samples to attitude and to features in the navigation frame."""
