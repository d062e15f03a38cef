"""Reading users' surveys and scans: wide tables, long tables and FIND3 logs."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int

from hytra_jax.data.deduplicate import fresh_scans
from hytra_jax.data.find3 import read_find3
from hytra_jax.data.scans import Scans
from hytra_jax.data.stray_positions import stray_scans
from hytra_jax.data.survey import LEVELS, Survey, label_keys
from hytra_jax.data.typed_surveys import carry_places, heads_blocks, typed_dbm, typed_labels
from hytra_jax.data.wide_surveys import holds_dbm, read_wide
from indoor_core.addresses import mac_address
from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.io import positions
from indoor_core.io.recordings import is_recording, read_recording
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.scans import BSSID, RSS, SCAN, SCAN_TIME, wifi_rows
from indoor_core.io.scan_rows import fill_down, group_readings
from indoor_core.io.tables import TABLE_SUFFIXES, Column, Table, plain_name, read_table
from indoor_core.notes import listed, merge_notes, note

_TEXT = {
    "scan": SCAN,
    "building": ("building", "building_id", "block"),
    "floor": ("floor", "floor_id", "floor_no", "floor_number", "level", "storey"),
    "room": ("room", "room_id", "room_name", "space", "space_id", "location", "location_label"),
    "device": ("device", "device_id", "phone", "phone_id"),
    "user": ("user", "user_id", "username"),
}
_TEXT["room"] += ("label",)
_TIME = (*SCAN_TIME, "snapshot_timestamp", "date")
_BSSID = (*BSSID, "access_point", "ap", "ap_id", "ap_mac", "mac_addr")
# Columns that can be negative and so would pass for an access point.
_OTHER = (*positions.HEIGHT, "heading", "yaw", "azimuth", "pitch", "roll", "orientation")
_OTHER += ("relative_position", "temperature", "noise", *RSS)
_LOG_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SUFFIXES = (*TABLE_SUFFIXES, *_LOG_SUFFIXES)


def survey_files(folder: Path) -> list[Path]:
    """The tables and logs directly in a folder. Of a sheet and its export as CSV, the export."""
    entries = sorted(folder.glob("[!.~]*"))
    exports = [file for file in entries if file.suffix.lower() == ".csv"]
    originals = {file.stem + end for file in exports for end in (".xlsx", ".xls", ".csv.gz")}
    files = [file for file in entries if plain_name(file).suffix.lower() in _SUFFIXES]
    files = [file for file in files if file.name not in originals]
    if not files:
        raise InputError(f"{folder} holds no survey: no file ends in {', '.join(_SUFFIXES)}.")
    if others := [entry.name for entry in entries if entry not in files]:
        note(f"{folder}: not read as part of the survey: {listed(others)}.")
    return files


def read_survey(path: PathLike) -> Survey:
    """Reads scans, with whatever labels they have, from a file or from every table in a folder."""
    path = Path(path)
    if path.is_dir():
        with merge_notes():
            return Survey.concatenate([read_survey(file) for file in survey_files(path)])
    if plain_name(path).suffix.lower() in _LOG_SUFFIXES or _holds_json(path):
        return read_find3(path)
    try:
        return survey_from_table(read_table(path))
    except InputError:
        header = Candidate(path).header
        if is_recording(path) and not (header is not None and header.find(*_BSSID)):
            raise InputError(
                f"{path} is a recording of a walk, not a table of labelled scans."
                " Train on a folder of walks with --config=configs/venue.py."
            ) from None
        raise


def _holds_json(path: Path) -> bool:
    return bool(re.match(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', Candidate(path).head))


def read_scans(path: PathLike) -> Survey:
    """Like `read_survey`, but also takes a phone's recording, whose stale readings are dropped."""
    if not is_recording(path):
        return read_survey(path)
    header = Candidate(Path(path)).header
    if header is not None and header.find(*BSSID) and not header.find("last_seen"):
        return read_survey(path)  # A long table, whose order and scan names are to be kept.
    if not (recording := read_recording(path, labels=False)).scans:
        raise InputError(f"{path} is a recording without WiFi scans.")
    return fresh_scans(recording)


def survey_from_table(table: Table) -> Survey:
    """Reads a table with a row a reading if it has a `bssid` column, else with a row a scan."""
    if not all(isinstance(column, str) for column in table.columns):
        raise InputError(f"{table.name} needs a header row that names the access points.")
    # A wide table may also note the access point that the phone was connected to.
    is_wide = any(map(mac_address, table.columns))
    bssid = table.find(*_BSSID)
    names_radios = bssid is not None and not holds_dbm(table, bssid)
    if is_wide or not (names_radios or table.find("rssi", "rss", "ssid")):
        labels, used, crs = _read_labels(table, None)
        scans, access_points = read_wide(table, _possible_access_points(table))
        table.note_unused([*used, *access_points])
        return _with_places(Survey(scans, labels, crs), table, np.arange(len(table)))
    return _read_long(wifi_rows(table))


def _read_long(table: Table) -> Survey:
    bssid, rss = table.require(*_BSSID), table.require(*RSS)
    labels, used, crs = _read_labels(table, rss)
    table.note_unused([*used, bssid, rss, table.find("type")])
    (access_point, names), rss_dbm = pd.factorize(table.labels(bssid)), typed_dbm(table, rss)
    if (rss_dbm < 0).any() and not len(names):
        raise table.error(int((rss_dbm < 0).argmax()), bssid, "no reading names its access point")
    rss_dbm[access_point < 0] = np.nan
    labels, blocks = fill_down(labels), {}
    placed = labels.filter([*LEVELS, "x"]).notna().any(axis=1).to_numpy()
    if not labels.filter(["scan", "time"]).notna().any(axis=None) and heads_blocks(placed):
        # Only the place, on its first row, shows where a scan begins.
        blocks = {"block": placed.cumsum()}
        labels = labels.groupby(blocks["block"]).ffill()
    keys = {name: pd.Categorical(label_keys(labels[name])) for name in _TEXT if name in labels}
    scan = group_readings(labels.assign(**keys, **blocks), access_point, rss_dbm)
    first_rows = np.unique(scan, return_index=True)[1]
    scans = Scans.from_readings(len(first_rows), names, scan, access_point, rss_dbm, table.name)
    labels = labels.iloc[first_rows].reset_index(drop=True)
    return _with_places(Survey(scans, labels, crs), table, first_rows)


def _possible_access_points(table: Table) -> list[Column]:
    """The columns whose names do not say that they are something else."""
    taken = {*map(table.find, _OTHER)}
    taken.update(*(_label_columns(table, names, None) for names in (*_TEXT.values(), _TIME)))
    taken.update(*((pair.east, pair.north) for pair in positions.position_columns(table)))
    return [column for column in table.columns if column not in taken]


def _label_columns(table: Table, names: Sequence[str], rss: Column | None) -> list[Column]:
    # Android calls the signal strength "level", and surveyors call the floor that.
    named = [column for column in map(table.find, names) if column and column != rss]
    return named if rss else [column for column in named if not holds_dbm(table, column)]


def _read_labels(table: Table, rss: Column | None) -> tuple[pd.DataFrame, list[Column], str | None]:
    """Each row's labels, the columns that they came from, and the projection of x and y."""
    labels, used = pd.DataFrame(index=pd.RangeIndex(len(table))), []
    for name, aliases in _TEXT.items():
        if found := _label_columns(table, aliases, rss):
            labels[name] = typed_labels(table, found[0], is_name=name != "floor")
            used.append(found[0])
    if found := _label_columns(table, _TIME, rss):
        labels["time"] = table.times_s(found[0], time_of_day=True)
        used.append(found[0])
    if (columns := positions.filled_position_columns(table)) is None:
        return labels, used, None
    pair = [columns.east, columns.north]
    no_east, no_north = (np.isnan(table.lengths_m(column)) for column in pair)
    if (half := no_east != no_north).any():
        raise table.error(int(half.argmax()), None, "one coordinate is empty. Give both or neither")
    xy_m, crs = positions.read_positions(table, columns)
    if not no_east.all():
        labels["x"], labels["y"] = xy_m.T
    return labels, [*used, *pair, *filter(None, [positions.unit_column(table)])], crs


def _with_places(survey: Survey, table: Table, rows: Int[np.ndarray, " scan"]) -> Survey:
    """Fills in the places that are written once, and takes out the positions that cannot be."""
    survey = Survey(survey.scans, carry_places(survey.labels, table.name), survey.crs)
    if (stray := stray_scans(survey.xy_m, survey.scans)).any():
        survey.labels.loc[stray, ["x", "y"]] = np.nan
        lines = listed((f"line {line}" for line in table.lines[rows[stray]]), most=20)
        note(
            f"{table.name}, {lines}: the position is left out, since it is far from the other"
            " scans that hear the same access points. Look for a slip or swapped coordinates."
        )
    return survey
