"""A part of a table as text, with the line that each row came from."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError, quoted
from tfx_sequences._src.records.columns import Column

_ANY_CASE = ("n/a", "n.a.", "#n/a", "#na", "<na>", "null", "(null)", "none", "nil", "missing")
MISSING = (
    *("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".", r"\N", "NaT"),
    *("NA", "na", "NaN", "nan", "NAN", "-NaN", "-nan", "#VALUE!", "#DIV/0!", "#NUM!", "#REF!"),
    *(spell(word) for word in _ANY_CASE for spell in (str.lower, str.upper, str.title)),
)


class Place(NamedTuple):
    """A cell, for messages."""

    path: str
    line: str
    column: str
    value: str

    def error(self, problem: str) -> DataError:
        where = f"{self.path}, {self.line}, column {self.column!r}"
        return DataError(f"{where}: {quoted(self.value)} {problem}")


@dataclasses.dataclass
class Cells:
    """Columns of text, without their missing values.

    Attributes:
        style: the delimiter, or the format's name. Files of one style spell numbers alike.
        typed: what the file itself says of a column: `"float"` or `"text"`.
        skipped: the rows before and among these that hold no data, by reason.
    """

    path: str
    style: str
    lines: np.ndarray
    columns: dict[str, Column]
    typed: dict[str, str] = dataclasses.field(default_factory=dict)
    skipped: dict[str, int] = dataclasses.field(default_factory=dict)
    encoding: str | None = None

    def place(self, name: str, index: int) -> Place:
        """Where value number `index` of a column stands."""
        column = self.columns[name]
        line = self.lines[np.searchsorted(column.offsets, index, side="right") - 1]
        unit = "row" if self.style == "parquet" else "line"
        return Place(self.path, f"{unit} {line}", name, column.values[index].as_py())


def without_missing(column: Column, spellings: Sequence[str] | None) -> Column:
    """Empties the rows whose one value stands for none."""
    if column.values.type != pa.string():
        return column
    missing = pc.is_in(column.values, pa.array(MISSING if spellings is None else ["", *spellings]))
    if not pc.any(missing).as_py():
        return column
    row = np.repeat(np.arange(column.rows), column.lengths)
    present = ~missing.to_numpy(zero_copy_only=False) | (column.lengths[row] > 1)
    lengths = np.bincount(row[present], minlength=column.rows)
    return Column(column.values.filter(pa.array(present)), column.rows, lengths)
