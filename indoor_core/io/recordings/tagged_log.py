"""Text logs in which each line is one reading and a tag says of which sensor."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float64, Int, Shaped

from indoor_core.errors import InputError
from indoor_core.io.tables import cells, decoded
from indoor_core.io.tables.source import MAX_UNPACKED_BYTES
from indoor_core.notes import listed, note

_TAG = re.compile(r"[A-Z][A-Z0-9_]+")
_COMMENTS = re.compile(r"\A(?:[#%].*\n|\n)*")
_ENOUGH_LINES = 10  # To show how long a field is at the least.

Lines = Int[np.ndarray, " line"]


class TaggedLog:
    """Gives the fields of one tag's lines by position; a negative one counts from the end.

    Attributes:
        text: The whole log.
        is_cut_off: Whether its last line is unfinished, and therefore left out.
    """

    def __init__(self, path: Path, separator: str, tag_position: int) -> None:
        self._path = path
        if path.stat().st_size > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} is over the limit of 1 GiB. Split the recording.")
        # A network's name may hold any bytes, and a crash may leave zeros or half a character.
        with decoded(path.open("rb"), str(path), errors="replace") as stream:
            self.text = stream.read().rstrip("\0")
        self._comments = next(_COMMENTS.finditer(self.text))[0]
        lines = pc.split_pattern(pa.array([self.text], pa.string()), "\n").flatten()
        rows = pc.split_pattern(pc.ascii_rtrim(lines, separator + " "), separator)
        self._fields = rows.flatten()
        edges = rows.offsets.to_numpy()
        self._starts, self._ends = edges[:-1], edges[1:]
        self._tagged = np.flatnonzero(self._ends - self._starts > tag_position)
        tags = self._take(self._tagged, tag_position).dictionary_encode()
        self._tags = [tag.strip().upper() for tag in tags.dictionary.to_pylist()]
        self._codes = tags.indices.to_numpy()
        self._asked: set[str] = set()
        self.is_cut_off = False
        if self._ends_in_mid_line(lines[-1].as_py(), tag_position):
            self._drop_last_line()

    def lines(self, tag: str, fields: int) -> Lines:
        """The indices of the lines with this tag, which must have at least so many fields."""
        self._asked.add(tag)
        wanted = np.array([known == tag for known in self._tags], bool)
        lines = self._tagged[wanted[self._codes]]
        short = self.widths(lines) < fields
        if (damaged := short & (lines < len(self._starts) - 1)).any():
            line = lines[damaged.argmax()] + 1
            raise InputError(f"{self._path}, line {line}: {tag} needs {fields} fields.")
        if short.any():
            self._drop_last_line()
        return lines[~short]

    def widths(self, lines: Lines) -> Int[np.ndarray, " line"]:
        """How many fields the lines have."""
        return self._ends[lines] - self._starts[lines]

    def numbers(self, lines: Lines, *positions: int) -> Float64[np.ndarray, "line position"]:
        """The numbers at these positions."""
        fields = np.column_stack([self._index(lines, position) for position in positions])
        try:
            numbers = cells.to_numbers(self._fields.take(fields.ravel()), None)
        except cells.CellError as error:
            line = lines[error.row // len(positions)] + 1
            raise InputError(f"{self._path}, line {line}: {error}.") from None
        return np.require(numbers.reshape(fields.shape), requirements="W")

    def labels(self, lines: Lines, position: int) -> Shaped[np.ndarray, " line"]:
        """The text at one position."""
        return cells.to_labels(self._take(lines, position))

    def stated(self, key: str) -> str | None:
        """The value of `key:` in the comments at the top."""
        found = re.search(rf"\b{key}:[ \t]*([^\t\n]+)", self._comments)
        return found[1].strip() if found else None

    def note_unread(self, label_tag: str) -> None:
        """Names the kinds of row that nobody has asked for, but for the labels."""
        present = {self._tags[code] for code in np.flatnonzero(np.bincount(self._codes))}
        if unread := sorted(filter(_TAG.fullmatch, present - self._asked - {label_tag})):
            note(f"{self._path}: kinds of row that are not used: {listed(unread)}.")

    def _take(self, lines: Lines, position: int) -> pa.Array:
        return self._fields.take(self._index(lines, position))

    def _index(self, lines: Lines, position: int) -> Int[np.ndarray, " line"]:
        return (self._ends if position < 0 else self._starts)[lines] + position

    def _ends_in_mid_line(self, last: str, tag_position: int) -> bool:
        """Whole logs may lack the final line break too, so the line is compared with its like."""
        if not last.strip() or last.lstrip().startswith(("#", "%")):
            return False
        counts = self._ends - self._starts
        if counts[-1] <= tag_position + 1:
            return True
        alike = self._tagged[self._codes == self._codes[-1]]
        if len(alike) <= _ENOUGH_LINES:
            return False
        lengths = pc.utf8_length(self._take(alike, -1)).to_numpy()
        return bool(counts[-1] < counts[alike[:-1]].min() or lengths[-1] < lengths[:-1].min())

    def _drop_last_line(self) -> None:
        kept = self._tagged < len(self._starts) - 1
        self._tagged, self._codes, self.is_cut_off = self._tagged[kept], self._codes[kept], True
        note(
            f"{self._path}: line {len(self._starts)}, the last, is cut off and left out."
            " The rest of the walk may be missing."
        )
