"""Shuffles the rows of tables to numbered destinations, at a cost that is linear in the rows.

If each table sent a piece to each destination, the pieces would grow with the square of the data,
and shrink to a row each. So a table with rows for many of n destinations is cut into only about
sqrt(n) pieces. A *relay* joins such pieces from many tables, and cuts them into sqrt(n) again.
"""

import collections
import dataclasses
import math
import pickle
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from tfx_sequences._src.engine.stages import Each, Group, Sent, Shuffle, Stage
from tfx_sequences._src.records.columns import HIDDEN, Column, Table, group_order

_DESTINATION = HIDDEN + "destination"


class Address(NamedTuple):
    """A destination. Those of each `channel`, such as a split, are numbered from 0."""

    channel: str
    number: int

    @property
    def key(self) -> str:
        return f"{self.channel}/{self.number}"


class _Piece(NamedTuple):
    """Rows in Arrow's stream format, which is cut and joined without a Python call per column."""

    schema: bytes
    batch: pickle.PickleBuffer | bytes | bytearray  # As it is made, or as it is unpickled.


@dataclasses.dataclass(frozen=True)
class Route:
    """`most_pieces` is the number that a table may be cut into, and still go straight."""

    name: str
    most_pieces: int

    def stages(self) -> list[Stage]:
        """They give a group for each destination, which `address_of` and `tables_of` read."""
        return [Shuffle(self._relays), Each(self._relay), Shuffle(self.name)]

    def send(
        self, table: Table, numbers: np.ndarray, count: int, channel: str = ""
    ) -> Iterator[Sent]:
        """Sends each row to its number among `count` destinations."""
        if count <= self.most_pieces or len(pa.array(numbers).unique()) <= self.most_pieces:
            yield from self._straight(table, numbers, channel)
            return
        width = math.isqrt(count - 1) + 1
        table = table.with_columns({_DESTINATION: Column.of(numbers.astype(np.int32))})
        for part, piece in _cut(table, numbers // width):
            # `width` relays share these destinations, so that each holds as much as one of them.
            relay = part * width + isal_zlib.crc32(piece.batch) % width
            yield Sent(self._relays, Address(channel, relay).key, piece)

    @property
    def _relays(self) -> str:
        return f"{self.name} by relay"

    def _straight(self, table: Table, numbers: np.ndarray, channel: str) -> Iterator[Sent]:
        for number, piece in _cut(table, numbers):
            yield Sent(self.name, Address(channel, number).key, piece)

    def _relay(self, group: Group) -> Iterator[Sent]:
        for table in tables_of(group):
            rows = table.select([name for name in table.columns if name != _DESTINATION])
            yield from self._straight(rows, table[_DESTINATION].numpy(), address_of(group).channel)


def address_of(group: Group) -> Address:
    channel, _, number = group.key.rpartition("/")
    return Address(channel, int(number))


def tables_of(group: Group) -> list[Table]:
    """The rows that have arrived, as one table for each set of columns."""
    batches = collections.defaultdict(list)
    for piece in group.values:
        batches[piece.schema].append(piece.batch)
    return [_joined(schema, batches[schema]) for schema in sorted(batches)]


def _cut(table: Table, numbers: np.ndarray) -> Iterator[tuple[int, _Piece]]:
    if not table.rows:
        return
    order, starts = group_order(numbers)
    columns = (table if len(starts) == 1 else table.take(order)).columns
    batch = pa.RecordBatch.from_pydict({name: c.to_arrow() for name, c in columns.items()})
    schema, sizes = batch.schema.serialize().to_pybytes(), np.diff(starts, append=table.rows)
    for number, start, size in np.stack([numbers[order[starts]], starts, sizes], axis=1).tolist():
        yield number, _Piece(schema, pickle.PickleBuffer(batch.slice(start, size).serialize()))


def _joined(stored_schema: bytes, batches: Iterable[Any]) -> Table:
    schema = pa.ipc.read_schema(pa.py_buffer(stored_schema))
    parts = [pa.ipc.read_record_batch(pa.py_buffer(batch), schema) for batch in batches]
    rows = pa.Table.from_batches(parts).combine_chunks()
    columns = (Column.from_arrow(column.chunk(0)) for column in rows.columns)
    return Table(rows.num_rows, dict(zip(schema.names, columns, strict=True)))
