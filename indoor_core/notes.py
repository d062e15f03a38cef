"""Notes: what a reader or a model left out or assumed, in a sentence for the user."""

import contextlib
import contextvars
import logging
import re
from collections.abc import Iterable, Iterator

_MOST_ALIKE = 3
_NUMBER = re.compile(r"[-+]?\d([\d.,]*\d)?(e[-+]?\d+)?")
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


@contextlib.contextmanager
def merge_notes() -> Iterator[None]:
    """Holds notes back until the block ends, and makes one of many that are alike.

    Notes of the form `subject: text` are alike if they differ only in the subject and in numbers.
    """
    notes: list[str] = []
    try:
        with collect_notes() as notes:
            yield
    finally:
        alike: dict[str, list[str]] = {}
        for text in notes:
            alike.setdefault(_NUMBER.sub("0", text.split(": ", 1)[-1]), []).append(text)
        for texts in alike.values():
            if len(texts) > _MOST_ALIKE:
                texts = [f"{texts[0]} The like holds for {len(texts) - 1:,} others."]
            for text in texts:
                note(text)


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, and how many more there are: `a, b and 3 more`."""
    texts = [str(name)[:60] for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
