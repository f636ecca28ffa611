"""Cutting rows into ranges of equal size, and sorting one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.records.columns import Column, Table, grouped
from tfx_sequences._src.records.hashing import hash_rows
from tfx_sequences._src.sequences.order import (
    KEY,
    SPLIT,
    TIME,
    VALUES,
    describe,
    differs_from_previous,
    order_columns,
)
from tfx_sequences._src.sequences.overview import Sample, Sequences
from tfx_sequences._src.sequences.runs import overlap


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
    return table.take(order.to_numpy())


def sort_range(pieces: Sequence[Table], sequences: Sequences) -> Table:
    """The rows in order, with ties settled. Rows with equal times are always in one range."""
    table, ordering = Table.concat(pieces), sequences.ordering
    place = [KEY, *ordering.sequence_key, *order_columns(table)]
    table = sorted_by(table, place + ([VALUES] if VALUES in table.columns else []))

    tied = ~differs_from_previous(table, place)
    if (across := tied & differs_from_previous(table, [SPLIT])).any():
        row = int(across.argmax())
        raise overlap(table, row, table[SPLIT].numpy()[[row - 1, row]], sequences)
    if ordering.ties == "keep" or not tied.any():
        return table
    wrong = tied if ordering.ties == "error" else tied & differs_from_previous(table, [VALUES])
    if wrong.any():
        raise _tie_error(table, int(wrong.argmax()), sequences)
    return table.take(np.flatnonzero(~tied))


def _tie_error(table: Table, row: int, sequences: Sequences) -> DataError:
    """Keeping both rows is the last advice, since it would join two series that lack a key."""
    ordering, clock = sequences.ordering, sequences.clock
    pair = table.take([row - 1, row])
    hashes = hash_rows(pair.select(list(pair.features)))
    rows = "different rows" if ordering.ties == "dedupe" else "rows"
    fault = (
        f"{ordering.sequence_name(table, row)} has two {rows} at "
        f"{describe(table, row, ordering.order_by)}."
    )
    if clock.kind == "float":
        fault += f" Their times may have differed: {clock.too_coarse()}"
    if hashes[0] == hashes[1]:
        return DataError(f'{fault} They are equal in every feature; ties="dedupe" keeps one.')
    return DataError(
        f"{fault} If they belong to two series, add what tells those apart to sequence_key. "
        "If they are two events of one, add a tie-breaker to order_by, or combine them with "
        'Regridder; ties="keep" keeps both, in an arbitrary order.'
    )
