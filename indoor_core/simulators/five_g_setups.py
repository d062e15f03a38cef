"""Reading a table of named 5G set-ups."""

import dataclasses
import difflib
import math
import re

from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.io.tables import read_table
from indoor_core.simulators.five_g import Network

MAX_SETUPS = 100
_REQUIRED = {"error_m": "error", "rate_hz": "rate"}
_OPTIONAL = {"users": "users", "capacity_hz": "capacity", "spells": "spells"}


def read_setups(path: PathLike, usual: Network) -> dict[str, Network]:
    """A network for each row, by its name. What a row leaves empty is as in `usual`."""
    table = read_table(path)
    name_column = table.require("name", "setup")
    found = {field: table.require(alias, field) for field, alias in _REQUIRED.items()}
    found |= {f: c for f, alias in _OPTIONAL.items() if (c := table.find(alias, f)) is not None}
    titles = [*_REQUIRED.values(), *_OPTIONAL.values()]
    for column in table.columns:
        if column in (name_column, *found.values()):
            continue
        # A mistyped title would otherwise compare set-ups that do not differ in it.
        for word in re.findall(r"[a-z]+", str(column).lower()):
            for title in difflib.get_close_matches(word, titles, n=1, cutoff=0.8):
                if table.find(title) is None:
                    raise InputError(f"{table.name} has a column {column!r}. Call it {title}.")
    table.note_unused([name_column, *found.values()])
    if not 0 < len(table) <= MAX_SETUPS:
        raise InputError(f"{table.name} has {len(table)} set-ups. Give 1 to {MAX_SETUPS}.")
    values = {"error_m": table.lengths_m(found["error_m"])}
    for field, column in found.items():
        if field not in values:
            values[field] = table.numbers(column, "hz" if field.endswith("_hz") else "")
    networks: dict[str, Network] = {}
    for row, name in enumerate(table.labels(name_column)):
        if name is None or name in networks:
            raise table.error(row, name_column, "each set-up needs a name of its own")
        given = {f: cells[row].item() for f, cells in values.items() if not math.isnan(cells[row])}
        for field in _REQUIRED.keys() - given.keys():
            raise table.error(row, found[field], "the cell is empty")
        for field in given.keys() & {"users", "spells"}:
            if not given[field].is_integer():
                raise table.error(row, found[field], "give a whole number")
            given[field] = int(given[field])
        try:
            networks[name] = dataclasses.replace(usual, **given)
        except InputError as error:
            raise table.error(row, None, str(error)) from None
    return networks
