"""Folders named `name=value` as columns."""

import dataclasses
import re
from collections.abc import Sequence
from urllib.parse import unquote

import pyarrow as pa

from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.tables.cells import Cells, without_missing

Partitions = tuple[tuple[str, str], ...]  # Names and values. A missing value is empty.

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


def partitions_of(path: str, base: str) -> Partitions:
    """What the folders between `base` and a file say."""
    found: dict[str, str] = {}
    for folder in path.removeprefix(base).split("/")[:-1]:
        name, equals, value = (unquote(p, errors="backslashreplace") for p in folder.partition("="))
        value = "" if value == _HIVE_NULL else value
        if name and equals and found.setdefault(name, value) != value:
            raise DataError(f"{path}: its folders give {name!r} two values. Rename one of them.")
    return tuple(found.items())


def with_partitions(cells: Cells, partitions: Partitions, missing: Sequence[str] | None) -> Cells:
    """A column in the file itself goes before a folder of its name.

    Folders differ by their spelling, so `01` and `1.10` are text, and `NA` is a value.
    """
    if not partitions or not (cells.columns or len(cells.lines)):
        return cells
    rows, columns, typed = len(cells.lines), dict(cells.columns), dict(cells.typed)
    for name, value in partitions:
        if name not in columns:
            repeated = Column(pa.repeat(pa.scalar(value, pa.string()), rows), rows, 1)
            columns[name] = without_missing(repeated, missing)
            if not _PLAIN_INTEGER.fullmatch(value):
                typed[name] = "name"
    return dataclasses.replace(cells, columns=columns, typed=typed)
