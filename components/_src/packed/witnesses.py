"""Finds *witnesses*: a few examples that have the same schema and the same extremes as all.

They show a missing feature, a NaN, or the greatest value, however rare that is. In a pack they are
found from its rows, so statistics and samples cost no pass over whole windows.
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.schema import inexact
from tfx_sequences._src.packed.pack import Pack


def of_table(table: Table, distinct: Mapping[str, int]) -> np.ndarray:
    """Returns the numbers of the witnesses among a table's rows.

    Args:
        distinct: For some features, a number of their least distinct values that must be shown.
    """
    found = [_rows_of(column, distinct.get(name, 0)) for name, column in table.columns.items()]
    return np.unique(np.concatenate([np.zeros(1, np.int64), *found]))


def _rows_of(column: Column, distinct: int) -> np.ndarray:
    rows = []
    if not column.width:
        lengths = column.lengths
        shortest = np.where(lengths > 0, lengths, lengths.max()).argmin()
        rows = [lengths.argmin(), shortest, lengths.argmax()]
    places = _values_of(column, distinct) if len(column.values) else []
    return np.append(np.array(rows, np.int64), np.searchsorted(column.offsets, places, "right") - 1)


def _values_of(column: Column, distinct: int) -> list[int]:
    """Returns the indices of the least distinct values, and of the extreme numbers and a NaN."""
    indices = []
    if distinct:
        unique = column.values.unique()
        indices = pc.index_in(unique.take(pc.sort_indices(unique)[:distinct]), column.values)
        indices = indices.to_pylist()
    if column.kind == "text":
        return indices
    values = column.numpy()
    extremes = [values.argmin(), values.argmax()]  # A NaN goes before any number.
    if not np.isfinite(values[extremes]).all() and len(at := np.flatnonzero(np.isfinite(values))):
        extremes += [at[values[at].argmin()], at[values[at].argmax()]]
        extremes += [np.nanargmin(values), np.nanargmax(values)]
    if column.kind == "int" and len(rounded := inexact(values)):
        extremes.append((values == rounded.min()).argmax())
    return [*indices, *extremes]


def of_pack(pack: Pack, distinct: Mapping[str, int]) -> np.ndarray:
    """Does the same for a pack's windows, as they are before any normalisation."""
    found = [of_table(pack.per_window, distinct), [pack.real_rows.argmin()]]
    for name, column, extents in _features(pack):
        if name not in pack.per_window.columns:
            rows, windows = extents.holders
            found.append(windows[_rows_of(column.take(rows), distinct.get(name, 0))])
        if (missing := column.is_missing()).any():
            found.append([extents.sums(column.count_in_rows(missing)).argmax()])
        if column.kind != "text" and column.width:
            found.append(np.flatnonzero(extents.changes(column) == 0)[:1])
    return np.unique(np.concatenate(found))


@dataclasses.dataclass(frozen=True)
class _Extents:
    """The rows `range(first, last + 1, step)` that each window holds, of a column's `rows`.

    Attributes:
        is_padded: Marks the windows that also hold the column's last row, which is blank.
    """

    rows: int
    first: np.ndarray
    last: np.ndarray
    step: int = 1
    is_padded: np.ndarray | bool = False

    @functools.cached_property
    def holders(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that any window holds, and for each of them one such window.

        Where it can be, that is one of a few windows that lie end to end, so that the witnesses of
        many features coincide.
        """
        rows, length = np.arange(self.rows), int((self.last - self.first).max()) + self.step
        ends = self.last % self.step * self.rows + self.last
        order = np.argsort(ends, kind="stable")
        following = np.searchsorted(ends[order], rows % self.step * self.rows + rows)
        nearest = order[np.minimum(following, len(order) - 1)]
        shared = nearest[np.minimum(rows + -rows % length // self.step * self.step, rows[-1])]
        windows = np.where(self._hold(shared, rows), shared, nearest)
        is_held = self._hold(windows, rows)
        return rows[is_held], windows[is_held]

    def _hold(self, windows: np.ndarray, rows: np.ndarray) -> np.ndarray:
        first, last = self.first[windows], self.last[windows]
        return (first <= rows) & (rows <= last) & ((last - rows) % self.step == 0)

    def sums(self, by_row: np.ndarray) -> np.ndarray:
        """Adds up a number of each row over each window."""
        so_far = np.pad(by_row, (0, -self.rows % self.step)).reshape(-1, self.step)
        so_far = so_far.cumsum(axis=0).ravel()
        return so_far[self.last] - so_far[self.first] + by_row[self.first]

    def changes(self, column: Column) -> np.ndarray:
        """Counts the rows of each window that have a value unlike the first of the row before."""
        values = column.numpy().reshape(column.rows, -1)
        differs = (values != np.roll(values[:, :1], self.step, axis=0)).any(axis=1)
        before = np.where(self.is_padded, self.rows - 1, self.first)
        first_differs = (values[self.first] != values[before, :1]).any(axis=1)
        return self.sums(differs) - differs[self.first] + first_differs


def _features(pack: Pack) -> Iterator[tuple[str, Column, _Extents]]:
    shape, rows, numbers = pack.layout.shape, pack.rows.rows, np.arange(len(pack))
    history = _Extents(rows, pack.first, pack.last, shape.dilation, pack.real_rows < shape.length)
    future = _Extents(rows, pack.last + shape.lead + 1, pack.last + shape.ahead)
    for cut, extents in ((pack.layout.history, history), (pack.layout.future, future)):
        yield from ((name, pack.rows[series], extents) for name, series in cut.items())
    for name, column in pack.per_window.columns.items():
        yield name, column, _Extents(len(pack), numbers, numbers)
