"""The error that users see."""


class InputError(ValueError):
    """A mistake in a file, flag or setting. The message names the place and the remedy."""
