"""Samples keys and times, cuts the rows into ranges of equal size, and sorts them."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.hashing import uniform
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.routing import Route
from tfx_sequences._src.engine.stages import Sent
from tfx_sequences._src.sequences.order import KEY, SPLIT, TIME, Ordering
from tfx_sequences._src.time.clock import Clock

_DRAWN_SEQUENCES = 20
_SAMPLES_PER_RANGE = 64
_FEWEST_WORTH_RANKING = 100


class BlockSample(NamedTuple):
    """A few rows of a block, each standing for `weight` bytes, and the block's range of times.

    `oldest` and `newest` count only rows that have a value, unless the block `is_blank`.
    """

    keys: np.ndarray
    times: np.ndarray
    weight: np.ndarray
    least_keys: np.ndarray
    oldest: Any
    newest: Any
    is_blank: bool

    @classmethod
    def of(cls, table: Table, range_bytes: int, has_value: Any = True) -> "BlockSample":
        keys, times = table[KEY].numpy(), table[TIME].numpy()
        row_bytes = table.nbytes / table.rows
        chance = min(1.0, _SAMPLES_PER_RANGE * row_bytes / range_bytes)
        chosen = uniform(keys, times.view(np.int64)) < chance
        is_blank = not np.any(has_value)
        counted = times if is_blank or np.all(has_value) else times[has_value]
        return cls(
            keys[chosen],
            times[chosen],
            np.full(chosen.sum(), row_bytes / chance),
            np.sort(table[KEY].values.unique().to_numpy())[:_DRAWN_SEQUENCES].copy(),
            counted.min().item(),
            counted.max().item(),
            is_blank,
        )


@dataclasses.dataclass(frozen=True)
class Sequences:
    """A summary of all sequences of a data set, small enough for every worker to hold.

    Attributes:
        splits: the input's splits, which the `SPLIT` column indexes.
        drawn: the key hashes of the sequences that a report draws.
    """

    ordering: Ordering
    splits: list[str]
    clock: Clock
    drawn: np.ndarray

    @classmethod
    def of(
        cls,
        ordering: Ordering,
        counters: Counters,
        samples: Sequence[BlockSample],
        zone: str | None,
    ) -> "Sequences":
        time = ordering.order_by[0]
        counted = [sample for sample in samples if not sample.is_blank] or samples
        oldest, newest = min(s.oldest for s in counted), max(s.newest for s in counted)
        return cls(
            ordering,
            list(counters.counts_under("rows_in")),
            Clock(time, counters.input_schema[time].kind, oldest, newest, zone),
            np.unique(np.concatenate([s.least_keys for s in samples]))[:_DRAWN_SEQUENCES],
        )


class RangeBounds(NamedTuple):
    """The key and time at which each range but the first begins."""

    keys: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, samples: Sequence[BlockSample], range_bytes: int) -> "RangeBounds":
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
        """Finds each row's range by a binary search for its key, and then for its time."""
        keys, times = table[KEY].numpy(), table[TIME].numpy()
        low, high = (np.searchsorted(self.keys, keys, side) for side in ("left", "right"))
        return search_between(self.times, times, low, high, "right")


def search_between(
    values: np.ndarray,
    wanted: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    side: Literal["left", "right"],
) -> np.ndarray:
    """Does what `np.searchsorted` does, but for each wanted value in its own `values[low:high]`."""
    passes = np.less if side == "left" else np.less_equal
    return bisect_each(lambda at, searches: passes(values[at], wanted[searches]), low, high)


def bisect_each(
    is_too_low: Callable[[np.ndarray, np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Finds in each `range(low, high)` the first index that is not too low, or else `high`.

    Args:
        is_too_low: Takes some indices, and the numbers of the searches that they are for.
    """
    low, high = low.copy(), high.copy()
    rows = np.flatnonzero(low < high)
    while len(rows):
        middle = (low[rows] + high[rows]) // 2
        is_later = is_too_low(middle, rows)
        low[rows[is_later]], high[rows[~is_later]] = middle[is_later] + 1, middle[~is_later]
        rows = rows[low[rows] < high[rows]]
    return low


def sorted_by(table: Table, names: Sequence[str]) -> Table:
    columns = [table[name].values for name in names]
    order = _order_as_integers(columns, table.rows)
    if order is None:
        keys = pa.RecordBatch.from_arrays(columns, list(map(str, range(len(columns)))))
        ascending = [(name, "ascending") for name in keys.schema.names]
        order = pc.sort_indices(keys, sort_keys=ascending).to_numpy()
    return table if (order[1:] > order[:-1]).all() else table.take(order)


def _order_as_integers(columns: Sequence[pa.Array], rows: int) -> np.ndarray | None:
    """Sorts by one integer that packs a row's ranks and index, if they fit. That is much faster."""
    if rows < _FEWEST_WORTH_RANKING or any(pa.types.is_floating(c.type) for c in columns):
        return None
    packed, room = np.zeros(rows, np.int64), 2 ** (63 - rows.bit_length())
    for values in columns:
        ranks, count = _ranks(values)
        if not (room := room // count):
            return None
        packed = packed * count + ranks
    return np.sort(packed << rows.bit_length() | np.arange(rows)) & (2 ** rows.bit_length() - 1)


def _ranks(values: pa.Array) -> tuple[np.ndarray, int]:
    """Returns ranks from 0 in the order of the values, and a bound above them all."""
    if pa.types.is_signed_integer(values.type):
        numbers = values.to_numpy().astype(np.int64, copy=False)
        least, most = int(numbers.min()), int(numbers.max())
        if most - least < len(numbers):
            return numbers - least, most - least + 1
    distinct = values.dictionary_encode()
    ranks = np.empty(len(distinct.dictionary), np.int64)
    ranks[pc.sort_indices(distinct.dictionary).to_numpy()] = np.arange(len(ranks))
    return ranks[distinct.indices.to_numpy()], len(ranks)
