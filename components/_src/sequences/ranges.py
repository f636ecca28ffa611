"""Cutting rows into ranges of equal size, and sorting them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.records.columns import Column, Table, grouped
from tfx_sequences._src.sequences.order import (
    KEY,
    SPLIT,
    TIME,
)
from tfx_sequences._src.sequences.overview import Sample


class Cuts(NamedTuple):
    """The key and time at which each range but the first begins."""

    keys: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, samples: Sequence[Sample], range_bytes: int) -> "Cuts":
        keys = np.concatenate([sample.keys for sample in samples])
        times = np.concatenate([sample.times for sample in samples])
        weight = np.concatenate([sample.weight for sample in samples])
        order = np.lexsort((times, keys))
        starts = order[np.flatnonzero(np.diff(np.cumsum(weight[order]) // range_bytes)) + 1]
        return cls(keys[starts], times[starts])

    def pieces(self, table: Table, split: int) -> Iterator[tuple[int, Table]]:
        """Each range that has some of these rows, with those rows marked as from `split`."""
        table = table.with_columns({SPLIT: Column.of(np.full(table.rows, split, np.int16))})
        for number, rows in grouped(self._range_of(table)):
            yield number, table.take(rows)

    def _range_of(self, table: Table) -> np.ndarray:
        keys, times = table[KEY].numpy(), table[TIME].numpy()
        index = np.searchsorted(self.keys, keys)
        cut = np.flatnonzero(index < np.searchsorted(self.keys, keys, side="right"))
        for key in np.unique(keys[cut]):
            rows = cut[keys[cut] == key]
            index[rows] += np.searchsorted(self.times[self.keys == key], times[rows], side="right")
        return index


def sorted_by(table: Table, names: Sequence[str]) -> Table:
    keys = pa.RecordBatch.from_pydict({str(i): table[n].values for i, n in enumerate(names)})
    order = pc.sort_indices(keys, sort_keys=[(name, "ascending") for name in keys.schema.names])
    order = order.to_numpy()
    return table if (order[1:] > order[:-1]).all() else table.take(order)
