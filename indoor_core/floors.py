"""The order of a building's floors, from their labels as people write them.

A label does not say alone where it is. `1F` is at street level in Tokyo and one above `G` in Hong
Kong, and `UG` is below `EG` in Berlin and above `G` in London. So labels are placed together.
"""

import itertools
import math
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeVar

from indoor_core.labels import label_key

Label = TypeVar("Label")

# What the letters of a label mean. A plain number has no letters.
_KINDS = {
    "parking": "p parking",
    "basement": "b bf basement kg keller u untergeschoss ss soussol 地下階 地下层 지하층",
    "lower ground": "lg lgf ll lowerground lower",
    "ground": "g gf ground eg e erdgeschoss pb rdc rc bg lobby",
    "ug": "ug",
    "upper ground": "ugf upperground",
    "mezzanine": "m mf mz mezz mezzanine zg",
    "numbered": "l lvl og o obergeschoss stock",
    "numbered from one": "f fl 层 樓 楼 階 층",
    "roof": "r rf roof rooftop attic dg dachgeschoss ph penthouse",
}
_KIND_OF = {word: kind for kind, words in _KINDS.items() for word in words.split()}
_KIND_OF[""] = "numbered"
_GERMAN = {"eg", "e", "erdgeschoss", "og", "obergeschoss"}
_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"]
_NOISE = re.compile(r"floor|level|storey|etage|(?<=\d)(st|nd|rd|th)(?!ock)|[\s_/]|[.-](?!\d)")
_FLOOR_WORD = re.compile(r"^(floor|level|storey|etage)[ _]*", re.IGNORECASE)
_PARTS = re.compile(r"([^\W\d]*)([+-]?\d+(?:\.\d+)?)?([^\W\d]*)")


class _Reading(NamedTuple):
    """A label taken apart: `B2` has the letters "b", which mean "basement", and the number 2."""

    letters: str
    kind: str | None
    number: float | None


def _read(label: object) -> _Reading:
    text = _NOISE.sub("", label_key(label) or "")
    if text in _ORDINALS:
        return _Reading("", "numbered", _ORDINALS.index(text) + 1.0)
    if not (parts := _PARTS.fullmatch(text)):
        return _Reading(text, None, None)
    letters, number = parts[1] + parts[3], float(parts[2]) if parts[2] else None
    kind = _KIND_OF.get(letters)
    if kind == "ground" and number is not None:  # E2 is "Ebene 2".
        kind = "numbered" if letters == "e" else None
    if kind in ("numbered", "numbered from one") and number is None:
        kind = "ground" if letters == "l" else None  # L alone is the lobby.
    if letters == "r" and re.match("[+-]", parts[2] or ""):  # R+1 is over the rez-de-chaussée.
        kind = "numbered"
    return _Reading(letters, kind, number)


def _place(label: _Reading, building: Collection[_Reading]) -> tuple[float, float]:
    """The storey at or just below a floor, and its rank among the floors that share that storey."""
    grounds = [other for other in building if other.kind in ("ground", "lower ground")]
    is_english = bool(grounds) and not any(other.letters in _GERMAN for other in building)
    has_ground = bool(grounds) or any(other.number == 0 for other in building)
    number = 1.0 if label.number is None else label.number
    match label.kind:
        case "numbered from one" if number > 0 and not has_ground:
            return number - 1, 0
        case "numbered" | "numbered from one":
            return number, 0
        case "ground":
            return 0, 0
        case "ug" if not is_english:
            return -abs(number), 0
        case "ug" | "upper ground":
            return 0, number
        case "mezzanine":  # It lies over the floor of its number, or else over the entrance.
            counts_from_one = any(other.kind == "numbered from one" for other in building)
            over = label.number or (0 if has_ground else 1)
            return (over - 1 if counts_from_one and not has_ground else over), math.inf
        case "lower ground":
            return -1, 1 / (1 + abs(label.number or 0))
        case "basement":
            return -abs(number), 0
        case "parking":
            basements = [other.number or 1 for other in building if other.kind == "basement"]
            return -max(map(abs, basements), default=0) - abs(number), 0
        case "roof":
            return math.inf, 1
    return math.inf, 0


def storeys(labels: Iterable[Label]) -> dict[Label, float]:
    """How many storeys each of one building's labels is above its lowest, from the bottom up.

    Spellings of one label, such as `F1` and `f1`, get one value, and different labels never do.
    Numbers keep their distance, so `F2` and `F5` are three apart. Any other floor is one above the
    floor before it. Labels that say nothing of their place come by name, just under the roof.
    """
    keys = {label: label_key(label) or "" for label in labels}
    readings = {key: _read(key) for key in keys.values()}
    places = {key: _place(reading, readings.values()) for key, reading in readings.items()}
    for key, reading in readings.items():
        # A label with one letter more than a numbered floor's lies over it: 3A over 3.
        if reading.kind is None and (base := _read(key[:-1])).kind and base.number is not None:
            places[key] = _place(base, readings.values())[0], math.inf
    ascending = sorted(places, key=lambda key: (places[key], key))
    height = dict.fromkeys(ascending[:1], 0.0)
    for below, above in itertools.pairwise(ascending):
        rise = places[above][0] - places[below][0]
        height[above] = height[below] + (rise if 0 < rise < math.inf else 1)
    in_order = sorted(keys, key=lambda label: (height[keys[label]], str(label)))
    return {label: height[keys[label]] for label in in_order}


def floor_order(labels: Iterable[Label]) -> list[Label]:
    """One building's distinct labels, from the bottom up."""
    return list(storeys(labels))


def floor_number(label: object) -> float | None:
    """The storey that a label suggests by itself, with 0 at street level; None if it names none.

    This tells a floor's name from other text. To compare floors, use `storeys`.
    """
    reading = _read(label)
    storey, _ = _place(reading, [reading])
    return float(storey) if storey < math.inf else None


def bare_floor(name: str) -> str:
    """The label in a name such as `floor_2`."""
    return _FLOOR_WORD.sub("", name)
