"""Parquet files as tables."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.records import filesystem
from tfx_sequences._src.records.columns import TYPES, Column, Table
from tfx_sequences._src.records.times import format_times


def read_batches(path: str, block_bytes: int) -> Iterator[tuple[int, dict[str, Column]]]:
    """Row counts and columns, with Parquet's own types but for times, which become text."""
    with filesystem.reading(path) as file:
        try:
            # Without pre_buffer, no thread of Arrow's calls this Python file.
            reader = parquet.ParquetFile(file, pre_buffer=False)
            groups = map(reader.metadata.row_group, range(reader.num_row_groups))
            size = sum(group.total_byte_size for group in groups)
            rows = max(1, min(65536, block_bytes * reader.metadata.num_rows // max(size, 1)))
            for batch in reader.iter_batches(rows, use_threads=False):
                columns: dict[str, Column] = {}
                for name, array in zip(batch.schema.names, batch.columns, strict=True):
                    columns.update(_flattened(name, array))
                yield batch.num_rows, columns
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"the file is damaged, or is not Parquet ({error}).") from None


def read_tables(path: str, block_bytes: int) -> Iterator[Table]:
    """The examples of an artifact in Parquet form."""
    for rows, columns in read_batches(path, block_bytes):
        yield Table(rows, {name: _stored(name, column) for name, column in columns.items()})


def _flattened(name: str, array: pa.Array) -> Iterator[tuple[str, Column]]:
    if pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _flattened(f"{name}.{field.name}", child)
        return
    offsets = np.arange(len(array) + 1)
    while hasattr(array, "value_lengths") or pa.types.is_fixed_size_list(array.type):
        if pa.types.is_map(array.type):
            break
        inner = Column.from_lists(array)
        array, offsets = inner.values, inner.offsets[offsets]
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_nested(array.type):
        raise DataError(f"column {name!r} is {array.type}, which a tf.Example cannot hold.")

    valid = array.is_valid().to_numpy(zero_copy_only=False)
    lengths = np.diff(np.concatenate([[0], np.cumsum(valid)])[offsets])
    if ((lengths > 0) & (lengths != np.diff(offsets))).any():
        if not pa.types.is_floating(array.type):
            raise DataError(f"column {name!r} has a null inside a list, which only floats can.")
        array, lengths = array.fill_null(np.nan), np.diff(offsets)
    array = array.drop_null()
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        moments = array.cast(pa.timestamp("ns", getattr(array.type, "tz", None)))
        array = format_times(moments.cast(pa.int64()).to_numpy())
    yield name, Column(array, len(lengths), lengths)


def _stored(name: str, column: Column) -> Column:
    found = column.values.type
    if pa.types.is_null(found):
        return column
    whole = pa.types.is_integer(found) or pa.types.is_boolean(found)
    fractional = pa.types.is_floating(found) or pa.types.is_decimal(found)
    kind = "int" if whole else "float" if fractional else "text"
    try:
        values = pc.cast(column.values, TYPES[kind], safe=not fractional)
    except pa.ArrowException as error:
        raise DataError(f"column {name!r} cannot be stored as {kind} ({error}).") from None
    return Column(values, column.rows, column.lengths)
