"""Shuffles the rows of tables to numbered destinations, at a cost that is linear in the rows.

If each table sent a piece to each destination, the pieces would grow with the square of the data,
and shrink to a row each. So a table with rows for many of n destinations is cut into fewer than
sqrt(n) pieces. A *relay* joins such pieces from many tables, and cuts them for its destinations.
"""

import collections
import dataclasses
import json
import math
import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table, group_order
from tfx_sequences._src.engine.stages import Each, Group, Sent, Shuffle, Stage

_DESTINATION = pa.field(HIDDEN + "destination", pa.int32())
# About this many blocks fill a group. Both cuts then make equally many pieces in all.
_TABLES_A_DESTINATION = 4
_NUMBERS = HIDDEN + "numbers"
_FIELDS = b"fields"  # In the schema's metadata: each name, with its type and width if packed.


class Address(NamedTuple):
    """A destination. Those of each `channel`, such as a split, are numbered from 0."""

    channel: str
    number: int


# A schema and some rows, both in Arrow's stream format. A plain tuple is the quickest to pickle.
_Piece = tuple[bytes, Any]


@dataclasses.dataclass(frozen=True)
class Route:
    """A shuffle of table rows. A table that is cut into more than `most_pieces` goes by relay."""

    name: str
    most_pieces: int

    def stages(self) -> list[Stage]:
        """Returns stages that give a group for each destination, which `tables_of` reads."""
        return [Shuffle(self._relays), Each(self._relay), Shuffle(self.name)]

    def send(
        self, table: Table, numbers: np.ndarray, count: int, channel: str = ""
    ) -> Iterator[Sent]:
        """Sends each row to its number among `count` destinations."""
        if not table.rows:
            return
        batch = _to_batch(table)
        if count <= self.most_pieces or len(pa.array(numbers).unique()) <= self.most_pieces:
            yield from self._straight(batch, numbers, channel)
            return
        columns = [*batch.columns, pa.array(numbers.astype(np.int32))]
        addressed = pa.RecordBatch.from_arrays(columns, schema=batch.schema.append(_DESTINATION))
        width = math.isqrt(_TABLES_A_DESTINATION * count)
        for part, piece in _cut(addressed, numbers // width):
            # `width` relays share these destinations, so that each holds as much as one of them.
            relay = part * width + isal_zlib.crc32(piece[1]) % width
            yield Sent(self._relays, f"{channel}/{relay}", piece)

    @property
    def _relays(self) -> str:
        return f"{self.name} by relay"

    def _straight(self, batch: pa.RecordBatch, numbers: np.ndarray, channel: str) -> Iterator[Sent]:
        for number, piece in _cut(batch, numbers):
            yield Sent(self.name, f"{channel}/{number}", piece)

    def _relay(self, group: Group) -> Iterator[Sent]:
        for batch in _batches_of(group):
            *columns, numbers = batch.columns
            rows = pa.RecordBatch.from_arrays(columns, schema=batch.schema.remove(len(columns)))
            yield from self._straight(rows, numbers.to_numpy(), address_of(group).channel)


def address_of(group: Group) -> Address:
    channel, _, number = group.key.rpartition("/")
    return Address(channel, int(number))


def tables_of(group: Group) -> list[Table]:
    """Returns the rows that have arrived, as one table for each set of columns."""
    return list(map(_to_table, _batches_of(group)))


def _cut(batch: pa.RecordBatch, numbers: np.ndarray) -> Iterator[tuple[int, _Piece]]:
    order, starts = group_order(numbers)
    batch = batch if len(starts) == 1 else batch.take(order)
    schema, sizes = batch.schema.serialize().to_pybytes(), np.diff(starts, append=len(numbers))
    for number, start, size in np.stack([numbers[order[starts]], starts, sizes], axis=1).tolist():
        yield number, (schema, pickle.PickleBuffer(batch.slice(start, size).serialize()))


def _batches_of(group: Group) -> Iterator[pa.RecordBatch]:
    by_schema = collections.defaultdict(list)
    for schema, rows in group.values:
        by_schema[schema].append(rows)
    for schema in sorted(by_schema):
        stream = pa.ipc.open_stream(b"".join([schema, *by_schema[schema]])).read_all()
        columns = [column.chunk(0) for column in stream.combine_chunks().columns]
        yield pa.RecordBatch.from_arrays(columns, schema=stream.schema)


def _to_batch(table: Table) -> pa.RecordBatch:
    """Converts a table to an Arrow batch, with all fixed-width numbers in one column of bytes.

    Arrow spends time on every column of every piece that it cuts or joins.
    """
    fixed = {name: c.numpy() for name, c in table.columns.items() if _is_fixed_width(c)}
    forms = {name: (values.dtype.str, table[name].width) for name, values in fixed.items()}
    arrays = {name: c.to_arrow() for name, c in table.columns.items() if name not in fixed}
    if fixed:
        rows = np.empty(table.rows, _row_type(list(forms.values())))
        for field, values in zip(rows.dtype.names or (), fixed.values(), strict=True):
            rows[field] = values.reshape(table.rows, -1)
        buffers = [None, pa.py_buffer(rows.view(np.uint8))]
        arrays[_NUMBERS] = pa.Array.from_buffers(pa.binary(rows.itemsize), table.rows, buffers)
    fields = {name: forms.get(name) for name in table.columns}
    return pa.RecordBatch.from_pydict(arrays, metadata={_FIELDS: json.dumps(fields)})


def _to_table(batch: pa.RecordBatch) -> Table:
    """Reverses `_to_batch`."""
    fields, count = json.loads(batch.schema.metadata[_FIELDS]), batch.num_rows
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    columns = {name: Column.from_arrow(arrays[name]) for name in fields if not fields[name]}
    if forms := {name: form for name, form in fields.items() if form}:
        numbers, row_type = arrays[_NUMBERS], _row_type(list(forms.values()))
        rows = np.frombuffer(numbers.buffers()[1], row_type, numbers.offset + count)[-count:]
        for name, field in zip(forms, row_type.names or (), strict=True):
            columns[name] = Column.of(np.ascontiguousarray(rows[field]), count)
    return Table(count, {name: columns[name] for name in fields})


def _is_fixed_width(column: Column) -> bool:
    kind = column.values.type
    return bool(column.width) and (pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _row_type(forms: list[tuple[str, int | None]]) -> np.dtype:
    """Returns a structured type with a field for each NumPy type and width."""
    return np.dtype([("", kind, (width,)) for kind, width in forms])
