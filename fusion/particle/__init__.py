"""The particle filter and smoother behind `track`, on a floor plan."""
