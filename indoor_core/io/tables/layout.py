"""Finds the separator, the header and the first row of data in delimited text."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from indoor_core.errors import InputError
from indoor_core.io.tables.source import Source, decoded

# In order of preference: a comma may be a decimal mark, and a space may be part of anything.
_SEPARATORS = "\t;|, "
_SAMPLE_LINES = 100
_SAMPLE_CHARACTERS = 1 << 18
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,]*([eE][-+]?\d+)?|nan", re.IGNORECASE)
_MARKUP = re.compile(r'[\s\[]*\{\s*"|\s*<[?!]')

UNITS = (
    r"m/s\S*|(?:deg|rad)[/_]s|s|sec|seconds|[mnuµμ]s|m|met(?:er|re)s|[cm]m|ft|dbm|m?hz|deg|rad"
    r"|g|mps2|radps|dps|[uµμ]t|[hk]?pa|mbar|m2"
)
# A lone capital is a label, such as floor G.
_UNIT_CELL = re.compile(rf"-*|[(\[].*[)\]]|(?![A-Z]$)(?i:{UNITS})")

Row = tuple[int, list[str]]  # The line on which a row ends, counted from 1, and its cells.


class Dialect(NamedTuple):
    """How a file is laid out."""

    separator: str  # One character; a space stands for any run of blanks.
    lines_above: int  # How many lines precede the data.
    header: list[str] | None
    sample: list[list[str]]  # The first rows of data.
    width: int  # How many cells a row has.


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that hold anything."""
    if separator == " ":
        lines = (" ".join(line.split()) + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator)
    return ((reader.line_num, cells) for cells in reader if "".join(cells).strip())


def is_comment(text: str) -> bool:
    """Whether a line, or its first cell, starts a comment."""
    return text.lstrip().startswith("#")


def find_layout(source: Source, has_header: bool | None) -> Dialect:
    """Works out the layout from the first lines."""
    with decoded(source.open(), source.name) as text:
        lines = _first_lines(text)
    if _MARKUP.match("".join(lines)):
        raise InputError(f"{source.name} is JSON or XML, not a table. Export it as CSV.")
    declared = re.fullmatch(r'"?sep=(.)"?\W*', lines[0]) if lines else None
    if declared:
        lines[0] = "\n"
    plain = ["\n" if is_comment(line) else line for line in lines]
    separator = declared[1] if declared else _find_separator(plain)
    rows = list(split_rows(plain, separator))
    if not rows:
        raise InputError(f"{source.name} is empty.")
    rows = rows[_find_top(rows, has_header) :]
    (line, cells), sample = rows[0], [row for _, row in rows]
    if has_header is not False and not _is_header(sample):
        # NumPy's savetxt, among others, writes the header as a comment.
        for number, names in list(split_rows(lines[: line - 1], separator))[-1:]:
            names = [names[0].lstrip("# "), *names[1:]]
            names = names[1:] if separator == " " and not names[0] else names
            if is_comment(lines[number - 1]) and len(names) == len(cells):
                return Dialect(separator, number, names, sample, len(cells))
    if has_header is False or (has_header is None and not _is_header(sample)):
        return Dialect(separator, line - 1, None, sample, _usual_width(sample))
    sample = sample[1:]
    below = sample[0] if sample else []
    if len(below) == len(cells) and all(_UNIT_CELL.fullmatch(cell.strip()) for cell in below):
        line, units = rows[1][0], [cell.strip(" -()[]") for cell in sample.pop(0)]
        cells = [
            f"{c} ({unit})" if unit and f"({unit})" not in c else c
            for c, unit in zip(cells, units, strict=True)
        ]
    # Either the header or the rows may end in a spare separator.
    named = max(index for index, cell in enumerate(cells, 1) if cell.strip())
    width = _usual_width(sample or [cells])
    overflows = any("".join(row[len(cells) :]).strip() for row in sample)
    width = len(cells) if width < named or overflows else width
    return Dialect(separator, line, (cells + [""] * width)[:width], sample, width)


def _first_lines(stream: Iterable[str]) -> list[str]:
    lines: list[str] = []
    characters = rows = 0
    for line in stream:
        lines.append(line)
        characters += len(line)
        rows += bool(line.strip()) and not is_comment(line)
        if rows >= _SAMPLE_LINES or (characters > _SAMPLE_CHARACTERS and rows > 10):
            break
    return lines


def _find_separator(lines: list[str]) -> str:
    """The separator that cuts the longest run of rows into the same number of cells."""
    widths = {mark: [len(row) for _, row in split_rows(lines, mark)] for mark in _SEPARATORS}
    # A mark that most rows lack is part of a title or a label.
    usual = [mark for mark, w in widths.items() if 2 * w.count(1) <= len(w) or w[-1] > 1]

    def longest_run(mark: str) -> int:
        runs = itertools.groupby(widths[mark])
        return max((len(list(run)) for width, run in runs if width > 1), default=0)

    best = max(usual, key=longest_run, default=",")
    if best == " ":
        # Blanks may pad the real separator, or part a date from its hour.
        text = "".join(lines[-3:])
        for mark in usual[:-1]:
            if mark != "," or re.search(r"\D,|,\D|,\d[^ ]*,|:\d\d,", text):
                return mark if longest_run(mark) > 1 or mark != "\t" else best
    return best


def _numeric(cells: list[str]) -> list[bool]:
    return [bool(_NUMBER.fullmatch(cell.strip())) for cell in cells]


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _find_top(rows: list[Row], has_header: bool | None) -> int:
    """The index of the header, or else of the first row of data. Titles stand above it."""
    cells = [row for _, row in rows]
    filled = [sum(bool(cell.strip()) for cell in row) for row in cells]
    if has_header is not False:
        worded = [index for index, row in enumerate(cells) if not any(_numeric(row))]
        best = max(worded, key=filled.__getitem__, default=None)
        # Unquoted decimal commas can make rows twice as wide as their header; that is no title.
        needed = max(max(filled) / 2, min(2, max(filled)))
        if best is not None and needed <= filled[best] > max(filled[:best], default=0):
            return best
    width = _usual_width(cells)
    for index, row in enumerate(cells):
        all_numbers = sum(_numeric(row)) == filled[index]
        if all_numbers or (len(row) >= width and filled[index] >= min(2, max(filled))):
            return index
    return 0


def _is_header(rows: list[list[str]]) -> bool:
    """Whether the first row has no numbers, or has a word above a column of numbers."""
    first = rows[0]
    numeric = _numeric(first)
    below = _numeric(rows[1]) if len(rows) > 1 else []
    return not any(numeric) or any(
        cell.strip() and under and not here
        for cell, here, under in zip(first, numeric, below, strict=False)
    )
