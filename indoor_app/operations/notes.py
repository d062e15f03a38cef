"""How an operation returns its notes."""

import functools
from collections.abc import Callable
from typing import Generic, NamedTuple, ParamSpec, TypeVar

from indoor_core.errors import InputError
from indoor_core.notes import collect_notes, merge_notes, note

_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")


class Noted(NamedTuple, Generic[_Value]):
    """A result, and a sentence for each thing that was left out, assumed or fitted on the way."""

    value: _Value
    notes: list[str]


def returns_notes(function: Callable[_Arguments, _Value]) -> Callable[_Arguments, Noted[_Value]]:
    """Makes a function return, beside its result, each `note` that was made during the call.

    Like notes about many files become one.
    """

    @functools.wraps(function)
    def operation(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Noted[_Value]:
        try:
            with collect_notes() as notes, merge_notes():
                value = function(*args, **kwargs)
        except InputError:
            for text in notes:  # What was left out may be the error's cause.
                note(text)
            raise
        return Noted(value, notes)

    return operation
