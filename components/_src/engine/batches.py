"""Tables in the form in which they are shuffled: Arrow batches, with as few columns as may be.

Arrow spends time on every column of every piece that it cuts or joins. So the columns of numbers
that have one width are laid side by side, as one column of bytes.
"""

import json

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table

_NUMBERS = HIDDEN + "numbers"
_FIELDS = b"fields"  # In the schema's metadata: each name, with its type and width if packed.


def to_batch(table: Table) -> pa.RecordBatch:
    even = {name: c.numpy() for name, c in table.columns.items() if _is_even(c)}
    forms = {name: (values.dtype.str, table[name].width) for name, values in even.items()}
    arrays = {name: c.to_arrow() for name, c in table.columns.items() if name not in even}
    if even:
        rows = np.empty(table.rows, _row_type(list(forms.values())))
        for field, values in zip(rows.dtype.names or (), even.values(), strict=True):
            rows[field] = values.reshape(table.rows, -1)
        buffers = [None, pa.py_buffer(rows.view(np.uint8))]
        arrays[_NUMBERS] = pa.Array.from_buffers(pa.binary(rows.itemsize), table.rows, buffers)
    fields = {name: forms.get(name) for name in table.columns}
    return pa.RecordBatch.from_pydict(arrays, metadata={_FIELDS: json.dumps(fields)})


def to_table(batch: pa.RecordBatch) -> Table:
    """The inverse of `to_batch`."""
    fields, count = json.loads(batch.schema.metadata[_FIELDS]), batch.num_rows
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    columns = {name: Column.from_arrow(arrays[name]) for name in fields if not fields[name]}
    if forms := {name: form for name, form in fields.items() if form}:
        numbers, row_type = arrays[_NUMBERS], _row_type(list(forms.values()))
        rows = np.frombuffer(numbers.buffers()[1], row_type, numbers.offset + count)[-count:]
        for name, field in zip(forms, row_type.names or (), strict=True):
            columns[name] = Column.of(np.ascontiguousarray(rows[field]), count)
    return Table(count, {name: columns[name] for name in fields})


def _is_even(column: Column) -> bool:
    kind = column.values.type
    return bool(column.width) and (pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _row_type(forms: list[tuple[str, int | None]]) -> np.dtype:
    """A field for each NumPy type and width."""
    return np.dtype([("", kind, (width,)) for kind, width in forms])
