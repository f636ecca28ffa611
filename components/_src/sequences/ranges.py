"""Cutting rows into ranges of equal size, and sorting them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.engine.routing import Route
from tfx_sequences._src.engine.stages import Sent
from tfx_sequences._src.records.columns import Column, Table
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

    def scatter(self, table: Table, split: int, route: Route) -> Iterator[Sent]:
        """Sends each row to its range, marked as from `split`."""
        table = table.with_columns({SPLIT: Column.of(np.full(table.rows, split, np.int16))})
        return route.send(table, self._range_of(table), len(self.keys) + 1)

    def _range_of(self, table: Table) -> np.ndarray:
        """A binary search for the key, and then among the cuts within that key for the time."""
        keys, times = table[KEY].numpy(), table[TIME].numpy()
        low, high = (np.searchsorted(self.keys, keys, side) for side in ("left", "right"))
        rows = np.flatnonzero(low < high)
        while len(rows):
            middle = (low[rows] + high[rows]) // 2
            is_later = times[rows] >= self.times[middle]
            low[rows[is_later]], high[rows[~is_later]] = middle[is_later] + 1, middle[~is_later]
            rows = rows[low[rows] < high[rows]]
        return low


def sorted_by(table: Table, names: Sequence[str]) -> Table:
    keys = pa.RecordBatch.from_pydict({str(i): table[n].values for i, n in enumerate(names)})
    order = pc.sort_indices(keys, sort_keys=[(name, "ascending") for name in keys.schema.names])
    order = order.to_numpy()
    return table if (order[1:] > order[:-1]).all() else table.take(order)
