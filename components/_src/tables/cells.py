"""A part of a table with its values as text, and the errors that point to one of its cells."""

import bisect
import dataclasses
import itertools
import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.errors import DataError, quoted, unknown

FRAME = "frame"  # The style of a table that is in memory.


def is_leaf(name: str, columns: Collection[str]) -> bool:
    """Returns whether this is one of the columns, and none is nested in it as `name.inner`."""
    return name in columns and not any(other.startswith(f"{name}.") for other in columns)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Returns which texts hold a match of a regular expression."""
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def matches_whole(data: bytes, pattern: str) -> bool:
    """Returns whether all of `data` matches a regular expression, without copying it."""
    bounds = pa.py_buffer(np.array([0, len(data)], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, bounds, pa.py_buffer(data)])
    return bool(matches(whole, f"^{pattern}$")[0])


class TextBytes:
    """A view of non-null strings as bytes, which NumPy examines faster than a regular expression.

    Attributes:
        data: The bytes of all texts, one after another.
        bounds: Where each text starts in `data`, and where the last one ends.
    """

    def __init__(self, texts: pa.Array) -> None:
        _, offsets, data = texts.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
        self.data = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
        self.bounds = bounds - bounds[0] if bounds[0] else bounds

    def is_within(self, lowest: str, highest: str) -> bool:
        """Returns whether every character lies between `lowest` and `highest`, inclusive."""
        data = self.data
        return not len(data) or bool(data.min() >= ord(lowest) and data.max() <= ord(highest))

    def are_empty(self) -> np.ndarray:
        return self.bounds[1:] == self.bounds[:-1]

    def all_end_in_digits(self) -> bool:
        if self.are_empty().any():
            return False
        last = self.data.take(self.bounds[1:] - 1)
        return bool(last.min(initial=255) >= ord("0") and last.max(initial=0) <= ord("9"))

    def look_like_numbers(self) -> np.ndarray:
        """Returns which texts begin with a digit, or with a sign or a point and then a digit."""
        if not len(self.data):
            return np.zeros(len(self.bounds) - 1, bool)
        starts, lengths = self.bounds[:-1], np.diff(self.bounds)
        first = self.data.take(starts, mode="clip")
        found = (first - np.uint8(ord("0")) < 10) & (lengths > 0)
        if not found.all():
            second = self.data.take(starts + 1, mode="clip")
            found |= (first < ord("0")) & (second - np.uint8(ord("0")) < 10) & (lengths > 1)
        return found


class Place(NamedTuple):
    """Identifies one cell, so that a message can point to it."""

    path: str
    line: str
    column: str
    value: str

    @property
    def order(self) -> tuple[str, int, str]:
        """A sort key that follows the files and their lines, with line 9 before line 10."""
        return self.path, len(self.line), self.line

    def __str__(self) -> str:
        return f"{self.value!r} ({self.path}, {self.line})"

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


def failing_indices(
    convert: Callable[[pa.Array], Any], values: pa.Array, likely: np.ndarray
) -> np.ndarray:
    """Returns the indices of the values that are not `likely`, or that `convert` refuses."""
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
    """Some rows of a table, with their values as text. An empty or missing cell has no value.

    Attributes:
        style: The delimiter, or else the format's name. Files of one style write numbers alike.
        lines: Each row's line number in its file.
        typed: The type that the file itself gives a column: `"float"`, `"text"`, `"time"`, or for
            times without a zone `"date"` or `"local_time"`. The type `"name"` marks names of
            folders or columns, in which `NA` is never a missing value.
        skipped: The number of lines without data before and among these rows, by reason.
        dialect: The options that say how a text file was read, such as its `encoding`.
        joined: If the rows come from several files, each path with the row that follows its last.
        rounded: The columns that were stored as floats too large to tell two integers apart.
    """

    path: str
    style: str
    lines: np.ndarray
    columns: dict[str, Column]
    typed: dict[str, str] = dataclasses.field(default_factory=dict)
    skipped: dict[str, int] = dataclasses.field(default_factory=dict)
    dialect: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    joined: Sequence[tuple[str, int]] = ()
    rounded: set[str] = dataclasses.field(default_factory=set)

    def required(self, name: str) -> Column:
        """Returns a column that an option names. In JSON Lines, only other lines may have it."""
        if name not in self.columns and self.style != "jsonl":
            raise DataError(unknown("column", name, self.columns))
        return self.columns.get(name) or Column(pa.array([], pa.string()), len(self.lines), 0)

    def rows_of(self, name: str, indices: Any) -> Any:
        """Returns the row of each of the values at `indices` in a column."""
        column = self.columns[name]
        if column.width:
            return indices // column.width
        return np.searchsorted(column.offsets, indices, side="right") - 1

    def place(self, name: str, index: int) -> Place:
        """Returns the cell that holds the value at `index` in a column."""
        column, row = self.columns[name], int(self.rows_of(name, index))
        unit = "row" if self.style in ("parquet", FRAME) else "line"
        value = column.values[index].as_py()
        at = bisect.bisect_right(self.joined, row, key=lambda file: file[1])
        path = self.joined[at][0] if self.joined else self.path
        return Place(path, f"{unit} {self.lines[row]}", name, value)


def emptied(column: Column, rows: np.ndarray) -> Column:
    """Returns the column without any value in the rows for which `rows` is true."""
    kept = pa.array(np.repeat(~rows, column.lengths))
    return Column(column.values.filter(kept), column.rows, np.where(rows, 0, column.lengths))


def without_added_zone(texts: pa.Array, typed: str | None) -> pa.Array:
    """Removes the `Z`, or a date's midnight, that times of this type gained as text."""
    added = {"date": "T00:00:00Z", "local_time": "Z"}.get(typed or "")
    return pc.replace_substring(texts, added, "") if added else texts


def with_signs(values: pa.Array) -> pa.Array:
    """Rewrites `(5)` and `5-`, which ledgers use, as `-5`."""
    return pc.replace_substring_regex(values, r"^(?:\((\d.*)\)|(\d.*)-)$", r"-\1\2")


def join_key(cells: Cells) -> Hashable:
    """Returns a value that is equal for the parts that `join_cells` can join."""
    types = tuple((name, column.values.type.id) for name, column in cells.columns.items())
    return cells.style, types, tuple(cells.typed.items())


def join_cells(parts: Sequence[Cells]) -> Cells:
    """Joins the rows of small parts, since inspecting a column has a fixed cost for each part."""
    filled = [cells for cells in parts if len(cells.lines)] or parts[:1]
    first = filled[0]
    if len(filled) == 1:
        return first
    table = Table.concat([Table(len(cells.lines), cells.columns) for cells in filled])
    lines = np.concatenate([cells.lines for cells in filled])
    ends = itertools.accumulate(len(cells.lines) for cells in filled)
    joined = [(cells.path, end) for cells, end in zip(filled, ends, strict=True)]
    return Cells(first.path, first.style, lines, dict(table.columns), first.typed, joined=joined)
