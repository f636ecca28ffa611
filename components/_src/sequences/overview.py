"""What is learnt of all sequences together, from a sample of each block."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.hashing import uniform
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.sequences.order import KEY, TIME, Ordering
from tfx_sequences._src.time.clock import Clock

_DRAWN_SEQUENCES = 20
_SAMPLES_PER_RANGE = 64


class Sample(NamedTuple):
    """A few rows of a block, each standing for `weight` bytes, and the block's extreme times.

    Those are of the rows that have a value, unless the block `is_blank`.
    """

    keys: np.ndarray
    times: np.ndarray
    weight: np.ndarray
    least_keys: np.ndarray
    oldest: Any
    newest: Any
    is_blank: bool

    @classmethod
    def of(cls, table: Table, range_bytes: int, has_value: Any = True) -> "Sample":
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
    """All sequences of a data set, described briefly enough for every worker to hold.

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
        cls, ordering: Ordering, counters: Counters, samples: Sequence[Sample], zone: str | None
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
