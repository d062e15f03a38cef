"""Floor plans: their files, their named areas, and the zones that a walker meets."""
