"""Notes: what a reader or a model left out or assumed, in a sentence for the user."""

import contextlib
import contextvars
import logging
from collections.abc import Iterator

_log = logging.getLogger(__name__)
_collected: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("notes", default=None)


def note(text: str) -> None:
    """Gives a note to the innermost `collect_notes`, or logs it if nobody collects."""
    notes = _collected.get()
    if notes is None:
        _log.warning("%s", text)
    elif text not in notes:
        notes.append(text)


@contextlib.contextmanager
def collect_notes() -> Iterator[list[str]]:
    """Yields a list that receives each distinct note that this thread makes inside the block."""
    notes: list[str] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)
