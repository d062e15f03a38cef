"""The walks that a server is tracking."""


class Streams:
    """The open streams, by id."""
