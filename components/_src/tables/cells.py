"""A part of a table as text, with the line that each row came from."""

import dataclasses
import decimal
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.errors import DataError, quoted
from tfx_sequences._src.tables.text_bytes import TextBytes

FRAME = "frame"  # The style of a table that is in memory.

_ANY_CASE = ("n/a", "n.a.", "#n/a", "#na", "<na>", "null", "(null)", "none", "nil", "missing")
MISSING = (
    *("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".", r"\N", "NaT"),
    *("NA", "na", "NaN", "nan", "NAN", "-NaN", "-nan", "#VALUE!", "#DIV/0!", "#NUM!", "#REF!"),
    *(spell(word) for word in _ANY_CASE for spell in (str.lower, str.upper, str.title)),
)
# Not codes such as 007, and no comma that may group thousands.
_NUMBER = r"^[-+]?((0|[1-9]\d*)(\.\d*|,\d\d?|,\d{4,})?|\.\d+)([eE][-+]?\d{1,3})?$"


class Place(NamedTuple):
    """A cell, for messages."""

    path: str
    line: str
    column: str
    value: str

    @property
    def order(self) -> tuple[str, int, str]:
        """By length first, so that line 9 comes before line 10."""
        return self.path, len(self.line), self.line

    def error(self, problem: str, **remedies: Sequence[Any]) -> DataError:
        """Returns an error about this cell, with the options that can settle it."""
        where = f"{self.path}, {self.line}, column {self.column!r}"
        message = f"{where}: {quoted(self.value)} {problem}"
        error = DataError(message, column=self.column, value=self.value, remedies=remedies)
        return with_comment_advice(error, self.value)


class CellError(DataError):
    """Some values of a column cannot be read. The message names the first of them.

    Attributes:
        problem: A short phrase that is true of each, such as "is not a number".
        find_all: Returns their indices among the column's values, which can take a while.
    """

    column: str

    def __init__(self, first: DataError, problem: str, find_all: Callable[[], np.ndarray]) -> None:
        super().__init__(*first.args, **vars(first))
        self.problem, self.find_all, self._first = problem, find_all, first

    def __reduce__(self) -> tuple[Any, ...]:
        # `find_all` holds a whole block of cells, so it stays in this process.
        return DataError, self.args, vars(self._first)


def failures(
    convert: Callable[[pa.Array], Any], values: pa.Array, likely: np.ndarray
) -> np.ndarray:
    """The indices of the values that `convert` refuses. Only the `likely` ones are put to it."""
    encoded = values.filter(pa.array(likely)).dictionary_encode()
    refused = np.zeros(len(encoded.dictionary), bool)
    groups = [np.arange(len(refused))] if len(refused) else []
    while groups:
        group = groups.pop()
        try:
            convert(encoded.dictionary.take(group))
        except pa.ArrowInvalid:
            if len(group) == 1:
                refused[group] = True
            else:
                groups += np.array_split(group, 2)
    failed = ~likely
    failed[likely] = refused[encoded.indices.to_numpy()]
    return np.flatnonzero(failed)


def comment_mark(line: str | bytes) -> str | None:
    """Returns the mark that a line begins with, if it is a common one for comments."""
    match = re.match(r"\s*(#|//|%)", line) if isinstance(line, str) else None
    return match[1] if match else None


def with_comment_advice(error: DataError, line: str | bytes) -> DataError:
    """Adds the `comment` option to an error's advice if `line` looks like a comment."""
    if mark := comment_mark(line):
        error.args = (f'{error} If its line is a comment, pass comment="{mark}".',)
        error.remedies = {**error.remedies, "comment": [mark]}
    return error


@dataclasses.dataclass
class Cells:
    """Columns of text, without empty cells and `missing_values`.

    Attributes:
        style: the delimiter, or the format's name. Files of one style spell numbers alike.
        typed: what the file itself says of a column: `"float"`, `"text"` or `"time"`; or
            `"name"` for the names of folders and columns, of which none stands for no value.
        skipped: the rows before and among these that hold no data, by reason.
        dialect: the options that say how a text file was read, such as its `encoding`.
        fault: the number of a portion that could not be read to its end, and the message.
    """

    path: str
    style: str
    lines: np.ndarray
    columns: dict[str, Column]
    typed: dict[str, str] = dataclasses.field(default_factory=dict)
    skipped: dict[str, int] = dataclasses.field(default_factory=dict)
    dialect: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    fault: tuple[int, str] | None = None

    def rows_of(self, name: str, indices: Any) -> Any:
        """The row of one of a column's values, or the rows of several."""
        column = self.columns[name]
        if column.width:
            return indices // column.width
        return np.searchsorted(column.offsets, indices, side="right") - 1

    def place(self, name: str, index: int) -> Place:
        """Where value number `index` of a column stands."""
        column, row = self.columns[name], int(self.rows_of(name, index))
        unit = "row" if self.style in ("parquet", FRAME) else "line"
        value = column.values[index].as_py()
        return Place(self.path_of(row), f"{unit} {self.lines[row]}", name, value)

    def path_of(self, row: int) -> str:
        return self.path


def without_missing(column: Column, spellings: Sequence[str] | None) -> Column:
    """Empties the rows whose one value is empty, or is one of `spellings`."""
    if column.values.type != pa.string() or not len(column.values):
        return column
    if not spellings:
        return without_values(column, TextBytes(column.values).are_empty())
    missing = pc.is_in(column.values, pa.array(["", *spellings]))
    if numbers := {_number(spelt) for spelt in spellings if re.match(_NUMBER, spelt)}:
        missing = pc.or_(missing, pc.is_in(column.values, _spellings_of(numbers, column.values)))
    return without_values(column, missing.to_numpy(zero_copy_only=False))


def without_values(column: Column, chosen: np.ndarray) -> Column:
    """Empties the rows whose one value is chosen. A list keeps all its values."""
    if not chosen.any():
        return column
    if column.width == 1:
        return Column(
            column.values.filter(pa.array(~chosen)), column.rows, (~chosen).astype(np.int64)
        )
    row = np.repeat(np.arange(column.rows), column.lengths)
    present = ~chosen | (column.lengths[row] > 1)
    lengths = np.bincount(row[present], minlength=column.rows)
    return Column(column.values.filter(pa.array(present)), column.rows, lengths)


def emptied(column: Column, rows: np.ndarray) -> Column:
    """Without the values of the rows for which `rows` is true."""
    kept = pa.array(np.repeat(~rows, column.lengths))
    return Column(column.values.filter(kept), column.rows, np.where(rows, 0, column.lengths))


def _number(text: str) -> decimal.Decimal:
    return decimal.Decimal(text.replace(",", "."))


def _spellings_of(numbers: set[decimal.Decimal], values: pa.Array) -> pa.Array:
    """The ways in which `values` write any of `numbers`, such as -999.0 for -999."""
    written = values.unique()
    signed = with_signs(pc.replace_substring(written, "\N{MINUS SIGN}", "-"))
    is_number = pc.match_substring_regex(signed, _NUMBER)
    written, signed = written.filter(is_number), signed.filter(is_number)
    floats = pc.replace_substring(pc.utf8_ltrim(signed, "+"), ",", ".").cast(pa.float64())
    near = np.flatnonzero(np.isin(floats.to_numpy(), [float(number) for number in numbers]))
    equal = [at for at in near if _number(signed[at].as_py()) in numbers]
    return written.take(np.array(equal, np.int64))


def with_signs(values: pa.Array) -> pa.Array:
    """Ledgers write -5 as `(5)` or `5-`."""
    return pc.replace_substring_regex(values, r"^(?:\((\d.*)\)|(\d.*)-)$", r"-\1\2")
