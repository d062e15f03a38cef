"""The run-time checker that jaxtyping applies to the source while the tests run."""

import typing

from beartype import BeartypeConf, beartype
from jaxtyping import AbstractArray

_CONFIGURATION = BeartypeConf(is_pep484_tower=True)


def _mentions_an_array(hint):
    if isinstance(hint, type) and issubclass(hint, AbstractArray):
        return True
    return any(map(_mentions_an_array, typing.get_args(hint)))


def check_arrays(function):
    """Checks shapes and dtypes. Other annotations are left to mypy, which keeps the suite quick."""
    hints = function.__annotations__
    function.__annotations__ = {name: h for name, h in hints.items() if _mentions_an_array(h)}
    return beartype(function, conf=_CONFIGURATION) if function.__annotations__ else function
