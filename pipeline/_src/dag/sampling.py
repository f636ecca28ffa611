"""A sample of windows that has the schema of them all.

Beside those that are drawn, it holds the *telling* windows: a few that show whatever a schema
records, however rare that is.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.hashing import hash_rows, ranks_within, uniform

WINDOWS = 20_000  # Of each split.
_BYTES = 32 << 20  # Of wide windows there are fewer,
_FEWEST_WINDOWS, _MOST_BYTES = 2_000, 256 << 20  # but this many if memory allows.
_TEXTS = 101  # A schema lists up to 100 values of a text. One more shows that there are too many.


@dataclasses.dataclass(frozen=True)
class Sample:
    """Windows that were drawn, and the telling ones among the rest."""

    drawn: tuple[Table, ...] = ()
    telling: tuple[Table, ...] = ()

    @classmethod
    def of(cls, windows: Table, total: int) -> "Sample":
        """The share of a block, which is part of a split of `total` windows."""
        size = max(windows.nbytes, 1) / windows.rows
        affordable = max(_BYTES / size, min(_FEWEST_WINDOWS, _MOST_BYTES / size))
        is_drawn = _draws(windows) * total < min(WINDOWS, affordable)
        rest = np.setdiff1d(_telling_rows(windows), np.flatnonzero(is_drawn))
        return cls((windows.take(np.flatnonzero(is_drawn)),), (windows.take(rest),))

    @classmethod
    def joined(cls, samples: Sequence["Sample"]) -> "Sample":
        drawn = tuple(table for sample in samples for table in sample.drawn if table.rows)
        telling = [table for sample in samples for table in sample.telling if table.rows]
        if not telling:
            return cls(drawn)
        together = _in_order_of_hash(telling)
        return cls(drawn, (together.take(_telling_rows(together)),))

    def table(self) -> Table:
        """In an order that does not depend on which worker was first."""
        tables = [*self.drawn, *self.telling]
        return _in_order_of_hash(tables) if tables else Table(0, {})


def _in_order_of_hash(tables: Sequence[Table]) -> Table:
    together = Table.concat(tables)
    return together.take(np.argsort(_hashes(together), kind="stable"))


def _hashes(windows: Table) -> np.ndarray:
    """Of each feature's last value. All values would take as long as the rest of the work."""
    lasts = {}
    for name, column in windows.columns.items():
        has_any = column.lengths > 0
        values = column.values.take(column.offsets[1:][has_any] - 1)
        lasts[name] = Column(values, windows.rows, has_any.astype(np.int64))
    return hash_rows(Table(windows.rows, lasts))


def _draws(windows: Table) -> np.ndarray:
    hashes = _hashes(windows)
    return uniform(hashes, ranks_within(hashes))


def _telling_rows(windows: Table) -> np.ndarray:
    rows = [np.zeros(1, np.int64)]
    for column in windows.columns.values():
        lengths = column.lengths
        shortest = np.where(lengths > 0, lengths, lengths.max()).argmin()
        rows.append(np.array([lengths.argmin(), shortest, lengths.argmax()]))
        if len(column.values):
            rows.append(np.searchsorted(column.offsets, _telling_values(column), "right") - 1)
    return np.unique(np.concatenate(rows))


def _telling_values(column: Column) -> np.ndarray:
    """The places of the first texts in order, or of the extreme numbers and a NaN."""
    if column.kind == "text":
        distinct = column.values.unique()
        first = distinct.take(pc.sort_indices(distinct)[:_TEXTS])
        return pc.index_in(first, column.values).to_numpy()
    values = column.numpy()
    places = [values.argmin(), values.argmax()]  # A NaN goes before any number.
    if np.isnan(values[places[0]]) and not np.isnan(values).all():
        places += [np.nanargmin(values), np.nanargmax(values)]
    return np.array(places)
