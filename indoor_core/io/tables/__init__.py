"""The one reader and writer of tables, which every other reader builds on."""

from indoor_core.io.tables.cells import LARGEST
from indoor_core.io.tables.source import TABLE_SUFFIXES, decoded, plain_name
from indoor_core.io.tables.table import (
    Column,
    Table,
    read_header,
    read_table,
    split_unit,
    unix_to_seconds,
    write_table,
)

__all__ = [
    "LARGEST",
    "TABLE_SUFFIXES",
    "Column",
    "Table",
    "decoded",
    "plain_name",
    "read_header",
    "read_table",
    "split_unit",
    "unix_to_seconds",
    "write_table",
]
