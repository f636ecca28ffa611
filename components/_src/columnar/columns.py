"""Defines `Column` and `Table`, which hold examples in columnar form."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError

# Working columns start with this, which keeps them apart from features.
HIDDEN = "\0"

TYPES = {"int": pa.int64(), "float": pa.float32(), "text": pa.large_binary()}
_KINDS = {arrow_type: kind for kind, arrow_type in TYPES.items()}


def two_types(name: str, *kinds: str | None) -> DataError:
    return DataError(
        f"feature {name!r} has two types, {' and '.join(sorted(map(str, kinds)))}. "
        "Write it with one: if tables were read a span at a time, give it one in TableExampleGen's "
        "column_types. For numbers in different files, a schema that says float also works."
    )


@functools.lru_cache(maxsize=256)
def _repeated(value: int, count: int) -> np.ndarray:
    """Returns a cached view of one number, since making it is most of a small column's cost."""
    return np.broadcast_to(np.int64(value), count)


class Column:
    """One feature of many rows: all values in a flat array, and how many each row has.

    A row without values is missing the feature. `width` is the common length, if there is one.
    """

    def __init__(self, values: pa.Array, rows: int, lengths: np.ndarray | int) -> None:
        if not isinstance(lengths, int) and rows and lengths.min() == lengths.max():
            lengths = int(lengths[0])
        self.values = values
        self.rows = rows
        self.width = lengths if isinstance(lengths, int) else None
        self.lengths = (
            _repeated(lengths, rows)
            if isinstance(lengths, int)
            else np.broadcast_to(np.asarray(lengths, np.int64), rows)
        )

    @classmethod
    def of(cls, values: Any, rows: int | None = None, lengths: Any = None) -> "Column":
        """Wraps a NumPy or Arrow array, which without `lengths` is divided evenly among rows."""
        rows = len(values) if rows is None else rows
        if isinstance(values, np.ndarray):
            values = pa.array(values.ravel(), TYPES["text"] if values.dtype == object else None)
        return cls(values, rows, len(values) // max(rows, 1) if lengths is None else lengths)

    @classmethod
    def missing(cls, rows: int, kind: str | None = None) -> "Column":
        return cls(pa.array([], TYPES[kind] if kind else pa.null()), rows, 0)

    @classmethod
    def from_lists(cls, lists: pa.Array) -> "Column":
        if pa.types.is_null(lists.type):
            return cls.missing(len(lists))
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        return cls(lists.flatten(), len(lists), lengths)

    @classmethod
    def from_arrow(cls, array: pa.Array) -> "Column":
        """Inverts `to_arrow`."""
        if pa.types.is_fixed_size_list(array.type):
            return cls(array.flatten(), len(array), array.type.list_size)
        if pa.types.is_large_list(array.type):
            return cls.from_lists(array)
        return cls(array, len(array), 1)

    @functools.cached_property
    def kind(self) -> str | None:
        """`"int"`, `"float"` or `"text"`, or None if the type is unknown."""
        return _KINDS.get(self.values.type)

    @property
    def offsets(self) -> np.ndarray:
        if self.width is not None:
            return np.arange(self.rows + 1) * self.width
        return np.concatenate([[0], np.cumsum(self.lengths)])

    def numpy(self) -> np.ndarray:
        """Returns all values in a flat array. Text comes as `bytes` objects."""
        return self.values.to_numpy(zero_copy_only=False)

    def to_lists(self) -> pa.Array:
        return pa.LargeListArray.from_arrays(self.offsets, self.values)

    def to_arrow(self) -> pa.Array:
        """Returns one Arrow value for each row, without offsets if all rows have one width."""
        if self.width == 1:
            return self.values
        if self.width:
            return pa.FixedSizeListArray.from_arrays(self.values, self.width)
        return self.to_lists()

    def is_missing(self) -> np.ndarray:
        """Marks the values that stand for a missing one: NaN and empty text."""
        if self.kind == "text":
            return pc.binary_length(self.values).to_numpy() == 0
        return np.isnan(self.numpy()) if self.kind == "float" else np.zeros(len(self.values), bool)

    def count_in_rows(self, marked: np.ndarray) -> np.ndarray:
        """Counts the marked values of each row."""
        if self.width:
            return np.count_nonzero(marked.reshape(self.rows, self.width), axis=1)
        owner = np.repeat(np.arange(self.rows), self.lengths)
        return np.bincount(owner[marked], minlength=self.rows)

    def take(self, rows: np.ndarray) -> "Column":
        if self.width and pa.types.is_primitive(self.values.type):  # NumPy is the faster here.
            taken = self.numpy().reshape(self.rows, self.width).take(rows, axis=0)
            return Column(pa.array(taken.ravel()), len(rows), self.width)
        if self.width == 1:
            return Column(self.values.take(rows), len(rows), 1)
        lengths = self.lengths[rows]
        places = np.repeat(self.offsets[rows], lengths) + places_within(lengths)
        return Column(self.values.take(places), len(rows), self.width or lengths)

    def last_values(self) -> "Column":
        """Keeps only the last value of each row."""
        has_any = self.lengths > 0
        return Column(self.values.take(self.offsets[1:][has_any] - 1), self.rows, has_any * 1)

    def spread(self, has_value: np.ndarray) -> "Column":
        """Places the rows, in turn, where `has_value` is true, with empty rows between them."""
        lengths = np.zeros(len(has_value), np.int64)
        lengths[has_value] = self.lengths
        return Column(self.values, len(has_value), lengths)

    def filled(self, width: int, kind: str) -> "Column":
        """Returns this column with NaN, 0 or empty text in the rows that have no values."""
        if self.width == width:
            return self
        present = np.repeat(self.lengths > 0, width)
        blank = {"int": 0, "float": np.nan, "text": b""}[kind]
        if self.kind == kind != "text":  # NumPy is the faster here.
            given = self.numpy()
            numbers = np.full(len(present), blank, given.dtype)
            numbers[present] = given
            return Column(pa.array(numbers), self.rows, width)
        places = pa.array(np.cumsum(present) - 1, mask=~present)
        values = self.values if len(self.values) else pa.array([], TYPES[kind])
        return Column(values.take(places).fill_null(blank), self.rows, width)

    def __reduce__(self) -> tuple[Any, ...]:
        lengths = np.array(self.lengths) if self.width is None else self.width
        return Column, (self.values, self.rows, lengths)


def first_failure(convert: Callable[[pa.Array], Any], values: pa.Array, errors: Any) -> int:
    """Bisects for the index of the first value on which `convert` raises one of `errors`."""
    low, high = 0, len(values)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            convert(values.take(np.arange(low, middle)))
            low = middle
        except errors:
            high = middle
    return low


def places_within(lengths: np.ndarray) -> np.ndarray:
    """Concatenates `range(length)` for each of `lengths`."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def grouped(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each distinct key with its indices. The keys are small non-negative integers."""
    if not len(keys):
        return
    order, starts = group_order(keys)
    for places in np.split(order, starts[1:]):
        yield int(keys[places[0]]), places


def group_order(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the stable order that sorts small integer keys, and where each key begins in it."""
    small = keys.astype(np.min_scalar_type(keys.max()))
    order = np.argsort(small, kind="stable")
    return order, np.append(0, np.flatnonzero(np.diff(small[order])) + 1)


@dataclasses.dataclass(frozen=True)
class Table:
    """Columns of equal length. A column that is not there reads as missing in every row."""

    rows: int
    columns: Mapping[str, Column]

    def __getitem__(self, name: str) -> Column:
        return self.columns.get(name) or Column.missing(self.rows)

    @property
    def features(self) -> dict[str, Column]:
        return {name: c for name, c in self.columns.items() if not name.startswith(HIDDEN)}

    @property
    def nbytes(self) -> int:
        return sum(column.values.nbytes for column in self.columns.values())

    def with_columns(self, columns: Mapping[str, Column]) -> "Table":
        return Table(self.rows, {**self.columns, **columns})

    def select(self, names: Sequence[str]) -> "Table":
        return Table(self.rows, {name: self[name] for name in names})

    def take(self, rows: Any) -> "Table":
        rows = np.asarray(rows, np.int64)
        return Table(len(rows), {name: c.take(rows) for name, c in self.columns.items()})

    def to_dicts(self) -> list[dict[str, list[Any]]]:
        lists = {name: column.to_lists().to_pylist() for name, column in self.features.items()}
        return [{name: rows[i] for name, rows in lists.items()} for i in range(self.rows)]

    @classmethod
    def concat(cls, tables: Sequence["Table"]) -> "Table":
        if len(tables) == 1:
            return tables[0]
        rows, columns = sum(table.rows for table in tables), {}
        for name in dict.fromkeys(name for table in tables for name in table.columns):
            parts = [table[name] for table in tables]
            typed = [part for part in parts if not pa.types.is_null(part.values.type)] or parts
            if len({part.values.type for part in typed}) > 1:
                raise two_types(name, *{part.kind for part in typed})
            values = pa.concat_arrays([part.values for part in typed])
            width = parts[0].width if len({part.width for part in parts}) == 1 else None
            lengths = np.concatenate([part.lengths for part in parts]) if width is None else width
            columns[name] = Column(values, rows, lengths)
        return cls(rows, columns)
