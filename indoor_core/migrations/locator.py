"""The part "locator" of a model folder."""

import collections
from typing import Any

import numpy as np

from indoor_core.addresses import radio_key, radio_name

Arrays = dict[str, np.ndarray]


def locator_from_v1(description: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """A locator as releases up to 0.3.0 stored it, in format 2."""
    description, stored_names = dict(description), description["site"]["access_points"]
    description["outside"] = _outside_detector(**description.pop("familiarity"))

    slots_of = collections.defaultdict(list)
    for slot, name in enumerate(stored_names):
        slots_of[radio_key(name)].append(slot)
    names = list(map(radio_name, stored_names))
    for slots in slots_of.values():
        if len(slots) > 1:
            arrays = _merge_slots(arrays, slots, description["config"]["network"] == "default")
            for slot in slots[1:]:  # The weights' shapes keep the slot, but no scan will match it.
                names[slot] = f"unused slot {slot}"
    description["site"] = description["site"] | {"access_points": names}
    return description, arrays


def _outside_detector(power: float, readings: float) -> dict[str, float]:
    """From the quietest 2% of the survey: its count of readings, and their summed strength^4.

    The mean loudness is put 10 dB above that of up to four equal readings with this sum. Distances
    between scans were not measured, so their parameters keep the defaults.
    """
    strength = (power / np.clip(readings, 1, 4)) ** 0.25
    return {"fewest_readings": readings, "loudness_mean_dbm": float(110 * (strength - 1) + 10)}


def _merge_slots(arrays: Arrays, slots: list[int], has_embeddings: bool) -> Arrays:
    """Gives the first slot all that was learnt under several spellings of one radio."""
    merged = dict(arrays)
    for name, array in arrays.items():
        if name.endswith("access_point"):  # The readings of kept scans, and a forest's splits.
            merged[name] = np.where(np.isin(array, slots), slots[0], array).astype(array.dtype)
        elif has_embeddings and name.endswith("embedding.embedding") and ".encoder." not in name:
            merged[name] = array.copy()
            merged[name][slots[0]] = array[slots].mean(axis=0)
    if "scans.starts" in merged:  # A scan that lists the radio twice keeps the first, the loudest.
        starts = merged["scans.starts"]
        readings = np.flatnonzero(merged["scans.access_point"] == slots[0])
        scan = np.searchsorted(starts, readings, side="right")
        repeats = readings[1:][np.diff(scan) == 0]
        merged["scans.starts"] = starts - np.searchsorted(repeats, starts)
        for name in ("scans.access_point", "scans.rss"):
            merged[name] = np.delete(merged[name], repeats)
    return merged
