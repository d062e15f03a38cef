"""The JSON fingerprints that the FIND3 and FIND scanner apps log."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hytra_jax.data.scans import Scans
from hytra_jax.data.survey import Survey
from indoor_core.errors import InputError
from indoor_core.io.tables import LARGEST, decoded, unix_to_seconds

MAX_BYTES = 1 << 30


def _fingerprint(record: Any) -> tuple[dict[str, float], dict[str, Any]]:
    if "wifi-fingerprint" in record:
        readings = {item["mac"]: item["rssi"] for item in record["wifi-fingerprint"]}
        room, device, time = (record.get(key) for key in ("location", "username", "timestamp"))
    else:
        readings = record["s"].get("wifi") or {}
        room, device, time = (record.get(key) for key in ("l", "d", "t"))
    labels: dict[str, Any] = {
        "room": None if room is None else str(room).strip() or None,
        "device": None if device is None else str(device).strip() or None,
        "time": np.nan if time is None else float(time),
    }
    if abs(labels["time"]) > LARGEST:
        raise OverflowError
    return {str(name): float(dbm) for name, dbm in readings.items()}, labels


def _records(text: str) -> Iterator[tuple[str, Any]]:
    """The objects of a JSON array, or of a file that has one after another."""
    decoder, text, end = json.JSONDecoder(), text.rstrip(), 0
    line = 1
    while end < len(text):
        start = end
        while text[start].isspace():
            start += 1
        line += text.count("\n", end, start)
        value, end = decoder.raw_decode(text, start)
        if isinstance(value, list):
            yield from ((f"item {index}", item) for index, item in enumerate(value, 1))
        else:
            yield f"line {line}", value
        line += text.count("\n", start, end)


def survey_from_records(records: Iterable[tuple[str, Any]], source: str) -> Survey:
    """Turns fingerprints, each with its place in the source, into a survey of rooms."""
    scans, rows = [], []
    for place, record in records:
        try:
            scan, row = _fingerprint(record)
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            raise InputError(
                f"{source}, {place}: not a FIND3 fingerprint, which looks like"
                ' {"l": "kitchen", "s": {"wifi": {"aa:bb:cc:00:00:01": -61}}}.'
            ) from None
        scans.append(scan)
        rows.append(row)
    labels = pd.DataFrame(rows, columns=["room", "device", "time"], dtype=object)
    labels["time"] = unix_to_seconds(labels["time"].to_numpy(float))
    return Survey(Scans.from_dicts(scans), labels.dropna(axis="columns", how="all"))


def read_find3(path: Path) -> Survey:
    """Reads a log. Its location labels become rooms; its GPS, poor indoors, is not used."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB. Split it.")
    with decoded(path.open("rb"), str(path)) as file:
        text = file.read()
    if not text.strip():
        raise InputError(f"{path} is empty.")
    try:
        return survey_from_records(_records(text), str(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
