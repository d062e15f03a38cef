"""Text logs in which each line is one reading and a tag says of which sensor."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float64, Shaped

from indoor_core.errors import InputError
from indoor_core.io.tables import cells
from indoor_core.io.tables.table import decoded

MAX_BYTES = 1 << 30


class TaggedLog:
    """Gives the fields of one tag's lines by position; a negative one counts from the end."""

    def __init__(self, path: Path, separator: str, tag_position: int) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over 1 GiB. Split the recording.")
        self._path = path
        with decoded(path.open("rb"), str(path)) as stream:
            text = stream.read()
        lines = pc.split_pattern(pa.array([text]), "\n").flatten()
        rows = pc.split_pattern(pc.ascii_rtrim(lines, separator + " "), separator)
        self._fields = rows.flatten()
        edges = rows.offsets.to_numpy()
        self._starts, self._ends = edges[:-1], edges[1:]
        self._tagged = np.flatnonzero(self._ends - self._starts > tag_position)
        tags = self._fields.take(self._starts[self._tagged] + tag_position).dictionary_encode()
        self._tags = [tag.strip().upper() for tag in tags.dictionary.to_pylist()]
        self._codes = tags.indices.to_numpy()

    def lines(self, tag: str, fields: int) -> np.ndarray:
        """The indices of the lines with this tag, which must have at least so many fields."""
        wanted = np.array([known == tag for known in self._tags], bool)
        lines = self._tagged[wanted[self._codes]]
        short = self._ends[lines] - self._starts[lines] < fields
        # A logger that is stopped may leave its last line unfinished.
        if (damaged := short & (lines < len(self._starts) - 1)).any():
            line = lines[damaged.argmax()] + 1
            raise InputError(f"{self._path}, line {line}: {tag} needs {fields} fields.")
        return lines[~short]

    def numbers(self, lines: np.ndarray, *positions: int) -> Float64[np.ndarray, "line position"]:
        """The numbers at these positions."""
        try:
            columns = [cells.to_numbers(self._take(lines, at), None) for at in positions]
        except cells.CellError as error:
            raise InputError(f"{self._path}, line {lines[error.row] + 1}: {error}.") from None
        return np.column_stack(columns)

    def text(self, lines: np.ndarray, position: int) -> Shaped[np.ndarray, " line"]:
        """The text at one position."""
        return cells.to_labels(self._take(lines, position))

    def _take(self, lines: np.ndarray, position: int) -> pa.Array:
        return self._fields.take((self._ends if position < 0 else self._starts)[lines] + position)
