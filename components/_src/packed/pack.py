"""Defines `Pack`, which holds windows as rows and positions, and cuts them out on demand."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.hashing import uniform
from tfx_sequences._src.options.window import MASK
from tfx_sequences._src.packed.bundling import mixed_order
from tfx_sequences._src.packed.layout import Form, Layout, Normalization

_MOST_MIXED_AT_ONCE = 1 << 22  # Windows, with their copies.


@dataclasses.dataclass(frozen=True)
class Pack:
    """Some windows. The arrays have an entry for each, as `per_window` has a row.

    Attributes:
        rows: The layout's series. The last row is blank, and padding is taken from it.
        last: The window's last history row.
        real_rows: The number of its history rows that are not padding.
        copies: How many examples it stands for.
        record: The number of the record that holds it, which never falls from window to window.
    """

    layout: Layout
    rows: Table
    per_window: Table
    last: np.ndarray
    real_rows: np.ndarray
    copies: np.ndarray
    record: np.ndarray

    def __len__(self) -> int:
        """Counts the windows, without their copies."""
        return len(self.last)

    @functools.cached_property
    def first(self) -> np.ndarray:
        """Each window's first history row that is not padding."""
        return self.layout.shape.first_rows(self.last, self.real_rows)

    def by_record(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each record's first window, and its number of windows."""
        firsts = np.flatnonzero(np.diff(self.record, prepend=-1))
        return firsts, np.diff(firsts, append=len(self))

    @property
    def nbytes(self) -> int:
        arrays = self.last, self.real_rows, self.copies, self.record
        return self.rows.nbytes + self.per_window.nbytes + sum(array.nbytes for array in arrays)

    @property
    def window_bytes(self) -> int:
        """Estimates the memory that a window takes once it is cut out."""
        layout, size = self.layout, self.per_window.nbytes // max(len(self), 1)
        for cut, rows in ((layout.history, layout.length), (layout.future, layout.horizon)):
            of_all_rows = sum(self.rows[column].values.nbytes for column in cut.values())
            size += of_all_rows * rows // self.rows.rows
        return max(size, 1)

    def each_copy(self) -> np.ndarray:
        """Returns the window of each example."""
        return np.repeat(np.arange(len(self)), self.copies)

    def windows_at(self, places: np.ndarray) -> np.ndarray:
        """Does the same for only some examples."""
        return np.searchsorted(self.first_copies, places, "right") - 1

    @functools.cached_property
    def first_copies(self) -> np.ndarray:
        """The place of each window's first copy among the examples."""
        return np.cumsum(self.copies) - self.copies

    def take(self, windows: np.ndarray) -> "Pack":
        arrays = (array[windows] for array in (self.last, self.real_rows, self.copies, self.record))
        return Pack(self.layout, self.rows, self.per_window.take(windows), *arrays)

    def only(self, names: Iterable[str]) -> "Pack":
        """Returns a pack with these features, and any that they are computed from."""
        layout = self.layout.only(names)
        per_window = self.per_window.select(list(layout.per_window))
        return dataclasses.replace(self, layout=layout, per_window=per_window)

    def with_features(self, columns: Mapping[str, Column]) -> "Pack":
        """Adds features that have a value for each window."""
        forms = {name: Form(column.kind, column.width) for name, column in columns.items()}
        layout = dataclasses.replace(self.layout, per_window={**self.layout.per_window, **forms})
        per_window = self.per_window.with_columns(columns)
        return dataclasses.replace(self, layout=layout, per_window=per_window)

    def with_normalization(self, step: Normalization) -> "Pack":
        steps = (*self.layout.normalizations, step)
        return dataclasses.replace(
            self, layout=dataclasses.replace(self.layout, normalizations=steps)
        )

    def table(self) -> Table:
        """Cuts out all windows, each once. Plain windows and served ones are made by this too."""
        layout, shape, columns = self.layout, self.layout.shape, dict(self.per_window.columns)
        is_consecutive = shape.dilation == 1 and bool((self.real_rows == shape.length).all())
        history = None
        for name, series in layout.history.items():
            if is_consecutive and self.rows[series].kind != "text":
                columns[name] = _slices(self.rows[series], self.first, shape.length)
                continue
            if history is None:
                history = shape.padded_history_rows(self.last, self.real_rows, self.rows.rows - 1)
            columns[name] = _gathered(self.rows[series], history)
        for name, series in layout.future.items():
            if self.rows[series].kind == "text":
                future = shape.future_rows(self.last + shape.ahead)
                columns[name] = _gathered(self.rows[series], future)
            else:
                columns[name] = _slices(
                    self.rows[series], self.last + shape.lead + 1, shape.horizon
                )
        table = Table(len(self), columns)
        for step in layout.normalizations:
            table = _normalized(table, step)
        return table

    def tables(self, size: int, windows: np.ndarray | None = None) -> Iterator[Table]:
        """Cuts out these windows, or each window once, about `size` bytes at a time."""
        windows = np.arange(len(self)) if windows is None else windows
        step = max(size // self.window_bytes, 1)
        for at in range(0, len(windows), step):
            yield self.take(windows[at : at + step]).table()

    def examples(self, size: int) -> Iterator[Table]:
        """Cuts out every copy of every window, in a mixed order."""
        rounds = int(self.copies.sum()) // _MOST_MIXED_AT_ONCE + 1
        numbers = np.arange(len(self))
        shift = int(np.median(np.diff(self.last))) if len(self) > 1 else 1
        may_bundle = self.layout.shape.overlaps(shift) and bool((self.copies == 1).all())
        for number in range(rounds):
            windows = np.repeat(numbers, (self.copies + (numbers + number) % rounds) // rounds)
            draws = uniform(windows.view(np.uint64), np.arange(len(windows)) + number)
            order = mixed_order(draws, self.window_bytes, may_bundle=may_bundle)
            yield from self.tables(size, windows[order])


def _gathered(column: Column, rows: np.ndarray) -> Column:
    """Gathers `[windows, n]` row numbers into a column with the values of n rows in each window."""
    width = rows.shape[1] * (column.width or 0)
    return Column(column.take(rows.ravel()).values, len(rows), width)


def _slices(column: Column, first: np.ndarray, rows: int) -> Column:
    """Does the same for consecutive rows of numbers, with one copy for each window."""
    values, k = column.numpy(), column.width or 0
    shape = (len(values) - rows * k + 1, rows * k)  # sliding_window_view takes longer to check.
    views = np.ndarray(shape, values.dtype, values, strides=values.strides * 2)
    return Column.of(views[first * k], len(first))


def _normalized(table: Table, step: Normalization) -> Table:
    from tfx_sequences._src.columnar.tensors import to_column, to_tensor  # TensorFlow loads slowly.

    names = [name for name in (*step.reads, *step.changes, MASK) if name in table.columns]
    batch = {n: to_tensor(table[n], table[n].kind, bool(table[n].width)) for n in names}
    result = step.apply(batch)
    changed = [name for name in result if result[name] is not batch.get(name)]
    return table.with_columns({name: to_column(name, result[name], table.rows) for name in changed})
