"""What a step of the workbench tells the user."""

import os
from typing import NamedTuple

from indoor_core.errors import InputError


class FieldError(InputError):
    """A mistake that belongs beside one field of a form."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class Outcome(NamedTuple):
    """What a step tells the user.

    Attributes:
        message: What was done.
        error: What was not.
        field: The field that the error belongs beside.
        notes: What else is worth knowing.
        download: A file of the project's `downloads` folder, for the browser to save.
    """

    message: str = ""
    error: str = ""
    field: str = ""
    notes: str = ""
    download: str = ""

    @classmethod
    def failed(cls, error: InputError | OSError) -> "Outcome":
        """A user's mistake, or a disk that is full or read-only."""
        if isinstance(error, OSError):
            cause = os.strerror(error.errno) if error.errno else error
            return cls(error=f"The server cannot save that: {cause}. Earlier work is kept.")
        return cls(error=str(error), field=getattr(error, "name", ""))
