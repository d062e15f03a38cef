"""Floor labels as people write them, and how many storeys lie between two of them."""

import re
from collections.abc import Iterable

_GROUND = {"g", "gf", "ground", "eg", "e", "erdgeschoss", "pb", "rdc", "lobby"}
_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"]
_BELOW_GROUND = {"b", "basement", "lg", "ug", "kg"}
_NOISE = re.compile(r"floor|level|etage|(?<=\d)(st|nd|rd|th)|[\s_]|\.(?!\d)")
# What is added to the number: F1 and 1F are at street level, and 1OG is one above EG.
_ABOVE = {"": 0, "l": 0, "og": 0, "f": -1}
_FLOOR_WORD = re.compile(r"^(floor|level|storey|etage)[ _]*", re.IGNORECASE)
_NUMBERED = re.compile(r"([a-z]*)([+-]?\d+(?:\.\d+)?)([a-z]*)")


def floor_number(label: object) -> float | None:
    """Storeys above street level, or None for a label such as "Mezzanine" that does not say.

    A plain number is itself, and "First" is 1. B1 is -1, F1 is 0 and F2 is 1; 1UG is -1, EG is 0
    and 1OG is 1.
    """
    text = _NOISE.sub("", str(label).lower())
    if text in _GROUND:
        return 0.0
    if text in _ORDINALS:
        return _ORDINALS.index(text) + 1.0
    if text in _BELOW_GROUND:
        return -1.0
    if not (match := _NUMBERED.fullmatch(text)):
        return None
    letters, number = match[1] + match[3], float(match[2])
    if letters in _BELOW_GROUND or letters == "bf":
        return -abs(number)
    if letters in _ABOVE:
        return number + _ABOVE[letters] if number >= 0 else number
    return None


def bare_floor(name: str) -> str:
    """The label in a name such as `floor_2`."""
    return _FLOOR_WORD.sub("", name)


def floor_order(labels: Iterable[str]) -> list[str]:
    """The distinct labels from the bottom up; those without a number come last, by name."""
    numbers = {label: floor_number(label) for label in labels}
    return sorted(numbers, key=lambda k: (numbers[k] is None, numbers[k] or 0.0, str(k)))


def floors_between(first: object, second: object) -> float:
    """Storeys from one label to the other; different labels without a number are one apart."""
    low, high = floor_number(first), floor_number(second)
    if low is None or high is None:
        return float(str(first).strip().casefold() != str(second).strip().casefold())
    return abs(high - low)
