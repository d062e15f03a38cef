"""How an operation returns its notes, and how many notes become a few."""

import functools
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, ParamSpec, TypeVar

from indoor_core.errors import InputError
from indoor_core.notes import collect_notes, note

_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")
_SHOWN_OF_A_KIND = 3
_WORDS_OF_A_KIND = 4


class Noted(NamedTuple, Generic[_Value]):
    """A result, and a sentence for each thing that was left out, assumed or fitted on the way."""

    value: _Value
    notes: list[str]


def returns_notes(function: Callable[_Arguments, _Value]) -> Callable[_Arguments, Noted[_Value]]:
    """Makes a function return, beside its result, each `note` that was made during the call."""

    @functools.wraps(function)
    def operation(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Noted[_Value]:
        try:
            with collect_notes() as notes:
                return Noted(function(*args, **kwargs), notes)
        except InputError:
            for text in abridged(notes):  # What was left out may be the error's cause.
                note(text)
            raise

    return operation


def abridged(notes: Sequence[str]) -> list[str]:
    """The first few notes of each kind, and a count of the others, so that a folder gives few."""
    by_kind: dict[tuple[str, ...], list[str]] = {}
    for text in dict.fromkeys(notes):
        by_kind.setdefault(_kind(text), []).append(text)
    shown = []
    for alike in by_kind.values():
        if len(alike) <= _SHOWN_OF_A_KIND + 1:
            shown += alike
        else:
            shown += alike[:_SHOWN_OF_A_KIND]
            shown.append(f"And {len(alike) - _SHOWN_OF_A_KIND:,} more like that.")
    return shown


def _kind(text: str) -> tuple[str, ...]:
    """The first words of `subject: statement`, without the subject, numbers and file names."""
    statement = text.split(": ", 1)[-1]
    words = [word for word in statement.split() if word.rstrip(".,:;").isalpha()]
    return tuple(words[:_WORDS_OF_A_KIND])
