"""Training, calibrating and scoring an odometer."""
