"""Partial aggregates: tables with a row for each step, which can be combined and then finished.

Besides the key, such a summary has two kinds of working column. Counts and the digits of sums are
added up. For the other aggregates one row's value is chosen, and for `first` and `last` that row's
place in the order is kept with it.
"""

import collections
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar import exact_sums
from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.regrid import NEEDS_NUMBERS, Aggregate

Aggregates = Mapping[str, Aggregate]

_ADDED = HIDDEN + "added/"
ROWS = _ADDED + "rows"
_CHOSEN = ("min", "max", "first", "last")


def count_of(name: str) -> str:
    """Names the working column that counts a feature's values."""
    return f"{_ADDED}count/{name}"


def _infinite(name: str) -> str:
    return f"{_ADDED}infinite/{name}"


def _digits(name: str) -> str:
    return f"{_ADDED}digit/{name}{HIDDEN}"


def _place(name: str, criterion: int) -> str:
    return f"{HIDDEN}place {criterion} of/{name}"


def _places(table: Table, name: str) -> list[str]:
    """Lists the working columns that order a chosen value's row, the most significant first."""
    names = (_place(name, criterion) for criterion in itertools.count())
    return list(itertools.takewhile(table.columns.__contains__, names))


def present(column: Column) -> np.ndarray:
    """Marks the rows that have a value, other than a single NaN or empty text."""
    has_value = column.lengths > 0
    if (missing := column.is_missing()).any():
        single = column.lengths == 1
        has_value[single] = ~missing[column.offsets[:-1][single]]
    return has_value


def of_single_rows(
    table: Table,
    order: Sequence[Column],
    aggregates: Aggregates,
    tie_ranks: Mapping[str, np.ndarray],
) -> dict[str, Column]:
    """Returns the working columns that make each row a summary of itself.

    `order` holds the rows' times and tie-breakers, and `tie_ranks` settles the ties that remain.
    """
    columns = {ROWS: Column.of(np.ones(table.rows, np.int64))}
    for name, how in aggregates.items():
        column = table[name]
        if not len(column.values):
            continue
        _check(name, column, how)
        has_value = present(column)
        if how in ("mean", "sum", "count"):
            columns[count_of(name)] = Column.of(has_value.astype(np.int64))
        if how in ("mean", "sum"):
            columns.update(_terms(name, column.filled(1, column.kind or "float").numpy()))
        if how in _CHOSEN:
            columns[name] = only_where(column, has_value)
        if how in ("first", "last"):
            for criterion, values in enumerate([*order, Column.of(tie_ranks[name])]):
                columns[_place(name, criterion)] = values
    return columns


def ranks_among_ties(table: Table, aggregates: Aggregates) -> dict[str, np.ndarray]:
    """Ranks the rows for each feature whose aggregate is `first` or `last`.

    `first` takes the least rank and `last` the greatest. Both prefer the row with the most values,
    and then go by a hash, so that all features are taken from the same row.
    """
    names = [name for name, how in aggregates.items() if how in ("first", "last")]
    if not names:
        return {}
    values = np.sum([present(table[name]) for name in names], axis=0, dtype=np.uint64)
    ranks = values << np.uint64(44) | hash_rows(table.select(names)) >> np.uint64(20)
    by_aggregate = {"last": ranks, "first": ranks ^ np.uint64(2**64 - 2**44)}
    return {name: by_aggregate[aggregates[name]] for name in names}


def _check(name: str, column: Column, how: Aggregate) -> None:
    if how in NEEDS_NUMBERS and (column.kind == "text" or column.lengths.max() > 1):
        what = "is text" if column.kind == "text" else "has several values in a row"
        raise DataError(
            f"feature {name!r} {what}, which has no {how}. In a dict for aggregate, give it "
            '"first", "last" or "count", or leave it out.'
        )


def _terms(name: str, values: np.ndarray) -> dict[str, Column]:
    terms = {}
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        if (infinite := np.isinf(values)).any():
            terms[_infinite(name)] = Column.of(np.where(infinite, values, np.float32(0)))
        values = np.where(finite, values, np.float32(0))
    for place, digit in exact_sums.digits_of(values).items():
        terms[f"{_digits(name)}{place}"] = Column.of(digit)
    return terms


def only_where(column: Column, has_value: np.ndarray) -> Column:
    """Removes the values of the rows in which `has_value` is false."""
    return column if has_value.all() else column.take(np.flatnonzero(has_value)).spread(has_value)


def combined(table: Table, starts: np.ndarray, aggregates: Aggregates) -> Table:
    """Combines each run of consecutive summaries into one. `starts` marks where each begins."""
    if starts.all():
        return table
    firsts, step = np.flatnonzero(starts), np.cumsum(starts) - 1
    columns = {}
    for name, how in aggregates.items():
        if how in _CHOSEN and name in table.columns:
            rows = _choose(table, name, how, step)
            has_value = np.zeros(len(firsts), bool)
            has_value[step[rows]] = True
            for key in [name, *_places(table, name)]:
                columns[key] = table[key].take(rows).spread(has_value)
    for name, column in table.columns.items():
        if name.startswith(_ADDED):
            with np.errstate(invalid="ignore"):  # Infinities of both signs make NaN.
                columns[name] = Column.of(np.add.reduceat(_or_zero(column), firsts))
        elif name not in columns:
            columns[name] = column.take(firsts)
    return Table(len(firsts), columns)


def _choose(table: Table, name: str, how: Aggregate, step: np.ndarray) -> np.ndarray:
    """Returns the chosen row of each step that has a value."""
    rows = np.flatnonzero(table[name].lengths > 0)
    if not len(rows):
        return rows
    if how in ("min", "max"):
        criteria = [table[name].numpy()]
    else:
        criteria = [_comparable(table[key].take(rows)) for key in _places(table, name)]
    best, left = np.minimum if how in ("min", "first") else np.maximum, np.arange(len(rows))
    for criterion in criteria:
        values, starts = criterion[left], _changes(step[rows[left]])
        left = left[values == best.reduceat(values, np.flatnonzero(starts))[np.cumsum(starts) - 1]]
    return rows[left[_changes(step[rows[left]])]]


def _comparable(column: Column) -> np.ndarray:
    is_text = column.kind == "text"
    return pc.rank(column.values, tiebreaker="dense").to_numpy() if is_text else column.numpy()


def _changes(numbers: np.ndarray) -> np.ndarray:
    return np.diff(numbers, prepend=-1) != 0


def _or_zero(column: Column) -> np.ndarray:
    """Returns the values, with 0 for rows from blocks that lacked this working column."""
    if column.width == 1:
        return column.numpy()
    values = np.zeros(column.rows, np.float32 if column.kind == "float" else np.int64)
    values[column.lengths > 0] = column.numpy()
    return values


def finished(
    table: Table, aggregates: Aggregates, schema: Schema, to_infinity: bool = False
) -> dict[str, Column]:
    """Computes each feature's aggregate for each summary, and for a sum its count of values.

    Args:
        to_infinity: Whether a float that would be an error or NaN becomes infinity.
    """
    digits: dict[str, dict[str, Column]] = collections.defaultdict(dict)
    for key, column in table.columns.items():
        stem, separator, place = key.rpartition(HIDDEN)
        digits[stem + separator][place] = column
    columns = {}
    for name, how in aggregates.items():
        columns[name] = _finished(
            table, name, how, schema[name].kind, digits[_digits(name)], to_infinity
        )
        if how == "sum":
            columns[count_of(name)] = Column.of(_or_zero(table[count_of(name)]))
    return columns


def _finished(
    table: Table,
    name: str,
    how: Aggregate,
    kind: str | None,
    digits: dict[str, Column],
    to_infinity: bool,
) -> Column:
    """Computes one aggregate. `kind` is the feature's type, and `digits` are its sum's."""
    if how in _CHOSEN:
        return table[name]
    counts = _or_zero(table[count_of(name)])
    if how == "count":
        return Column.of(counts)
    totals = {int(place): _or_zero(column) for place, column in digits.items()}
    if how == "sum" and kind == "int":
        if (integers := exact_sums.as_integers(totals, table.rows)) is None:
            raise _too_large(name, "int64")
        return Column.of(integers)
    divisor = np.maximum(counts, 1) if how == "mean" else 1
    exact = exact_sums.as_floats(totals, table.rows) / divisor
    is_too_large = np.abs(exact) > np.finfo(np.float32).max
    infinite = _or_zero(table[_infinite(name)])
    if to_infinity:
        infinite = np.where(is_too_large | np.isnan(infinite), np.inf, infinite)
    elif is_too_large.any():
        raise _too_large(name, "float32")
    values = (exact + infinite).astype(np.float32)
    if how == "sum":
        return Column.of(values)
    return Column(pa.array(values[counts > 0]), table.rows, (counts > 0).astype(np.int64))


def _too_large(name: str, kind: str) -> DataError:
    return DataError(
        f"a step's sum of {name!r} is beyond {kind}. Take its mean, or a shorter step."
    )
