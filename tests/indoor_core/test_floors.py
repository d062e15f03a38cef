import itertools

import numpy as np
import pytest

from indoor_core.floors import floor_number, floor_order, storeys

BUILDINGS = [
    "G 1F 2F 3F",
    "B2 B1 F1 F2 F3",
    "B1F 1F M 2F RF",
    "2.UG 1.UG EG 1.OG 2.OG DG",
    "UG EG 1OG",
    "UG 0 1 2",
    "B1 LG G UG 1 2",
    "LG2 LG1 G/F M/F 1/F 2/F",
    "P2 P1 B1 Lobby L1 L2 Roof",
    "Basement Ground Mezzanine First second Third Attic",
    "F0 F1 F2",
    "1 1M 2 2M 3",
    "B1 1层 2层",
    "地下1階 1階 2階",
    "B1 B1M G 1 2 2A Roof",
    "F2 F3 F3A",
    "R-1 RDC R+1 R+2",
]


@pytest.mark.parametrize("building", BUILDINGS)
def test_a_buildings_floors_are_in_order_and_one_apart(building):
    labels = building.split()
    height = storeys(np.random.default_rng(0).permutation(labels).tolist())
    assert list(height.items()) == [(label, index) for index, label in enumerate(labels)]


def test_different_labels_are_never_one_floor():
    labels = {label for building in BUILDINGS for label in building.split()} | {"East", "West"}
    assert len(set(storeys(labels).values())) == len(labels)
    assert all(max(storeys(pair).values()) >= 1 for pair in itertools.combinations(labels, 2))


def test_spellings_of_one_label_are_one_floor():
    assert storeys(["F1", "f1", "2", "2.0", 2]) == {"F1": 0, "f1": 0, "2": 2, "2.0": 2, 2: 2}
    assert storeys(["Attic", "attic"]) == {"Attic": 0, "attic": 0}


def test_numbers_keep_their_distance():
    assert storeys(["F5", "F2", "B1"]) == {"B1": 0, "F2": 2, "F5": 5}
    assert storeys(["1", "1.5", "2"]) == {"1": 0, "1.5": 0.5, "2": 1}
    assert floor_order(["F10", "Attic", "F2", "B1", "F2"]) == ["B1", "F2", "F10", "Attic"]


def test_what_a_label_suggests_alone():
    labels = ["B2", "B1", "F1", "f2", "3F", "-1", "2.0", "EG", "1OG", "1. UG", "Level 4", "Attic"]
    assert list(map(floor_number, labels)) == [-2, -1, 0, 1, 2, -1, 2, 0, 1, -1, 4, None]
    assert list(map(floor_number, ["2nd floor", "1stfloor", "plans", "floor"])) == [
        2,
        1,
        None,
        None,
    ]
