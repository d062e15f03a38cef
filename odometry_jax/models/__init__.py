"""The velocity networks, and the step counter that is their baseline."""
