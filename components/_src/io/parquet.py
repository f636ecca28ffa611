"""Reads Parquet files as tables, with their times, and the index and periods that pandas saves."""

import contextlib
import functools
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from tfx_sequences._src.columnar.columns import TYPES, Column, Table
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.time.times import format_times

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_MOST_SECONDS = 2**63 // 10**9 - 1  # What int64 nanoseconds can hold.
_UNNAMED = re.compile(r"__index_level_(\d+)__|__null_dask_index__")

# Without pre_buffer, no thread of Arrow's calls a Python file.
_parquet_file = functools.partial(parquet.ParquetFile, pre_buffer=False)


class ParquetBatch(NamedTuple):
    """Some rows of a file. Times are as `in_one_unit` gives them, and `types` are the file's."""

    rows_before: int
    rows: int
    columns: dict[str, Column]
    types: dict[str, pa.DataType]


def read_batches(
    path: str,
    block_bytes: int,
    only: Collection[str] = (),
    named: Collection[str] = (),
    row_groups: range | None = None,
) -> Iterator[ParquetBatch]:
    """Reads the rows of a file, or those of some of its row groups.

    Args:
        only: If there are any, other columns are not read, and come without values.
        named: Columns that the user knows by their stored names, even if they are pandas' own.
    """
    with _opened(path) as file:
        yield from _Reader(file, only, named).batches(block_bytes, row_groups)


def count_row_groups(path: str) -> int:
    with _opened(path) as file:
        return _parquet_file(file).num_row_groups


def read_tables(path: str, block_bytes: int) -> Iterator[Table]:
    """Reads a Parquet file of an Examples artifact, in the types of a tf.Example."""
    for _, rows, columns, _ in read_batches(path, block_bytes):
        yield Table(rows, {name: _stored(name, column) for name, column in columns.items()})


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    with filesystem.reading(path) as file:
        try:
            yield file
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"the file is damaged, or is not Parquet ({error}).") from None


class _Reader:
    def __init__(self, file: Any, only: Collection[str], named: Collection[str]) -> None:
        self._file, self._parquet, self._only = file, _parquet_file(file), only
        schema = self._parquet.schema_arrow
        self._names, self._periods = _column_names(schema, {*only, *named}), _period_types(schema)
        self._ranges = _range_indices(schema, self._parquet.metadata.num_rows)
        self._unwanted: list[str] = []
        self._fields: dict[str, None] = {}  # The stored columns that hold what is wanted.
        for field in (field for field in schema if field.name in self._names):
            for name, _ in _leaves(self._names[field.name], pa.nulls(0, field.type)):
                if only and name not in only:
                    self._unwanted.append(name)
                else:
                    self._fields[field.name] = None

    def batches(self, block_bytes: int, row_groups: range | None) -> Iterator[ParquetBatch]:
        metadata = self._parquet.metadata
        groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        size = sum(group.total_byte_size for group in groups)
        rows = max(1, min(65536, block_bytes * metadata.num_rows // max(size, 1)))
        done = sum(group.num_rows for group in groups[: row_groups.start]) if row_groups else 0
        chosen = {"batch_size": rows, "row_groups": row_groups, "use_threads": False}
        coarse_batches = self._int96_in_milliseconds(chosen)
        fields = list(self._fields) if self._only else None
        for batch in self._parquet.iter_batches(columns=fields, **chosen):
            coarse, stored = next(coarse_batches, {}), self._columns(batch)
            places = np.arange(done, done + len(batch))
            columns = {
                **{name: Column.of(r.start + r.step * places) for name, r in self._ranges.items()},
                **dict.fromkeys(self._unwanted, Column.missing(len(batch))),
                **{name: in_one_unit(name, c, coarse.get(name)) for name, c in stored.items()},
            }
            types = {name: column.values.type for name, column in (columns | stored).items()}
            yield ParquetBatch(done, len(batch), columns, types)
            done += len(batch)

    def _int96_in_milliseconds(self, chosen: dict[str, Any]) -> Iterator[dict[str, Column]]:
        """Reads INT96 columns again, since in nanoseconds Arrow lets them overflow silently."""
        paths = [column.path for column in self._parquet.schema if column.physical_type == "INT96"]
        outer = {path[:i] for path in paths for i, c in enumerate(f"{path}.") if c == "."}
        if fields := [field for field in self._fields if field in outer]:
            again = _parquet_file(self._file, coerce_int96_timestamp_unit="ms")
            yield from map(self._columns, again.iter_batches(columns=fields, **chosen))

    def _columns(self, batch: pa.RecordBatch) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for stored, array in zip(batch.schema.names, batch.columns, strict=True):
            if stored not in self._names:
                continue
            period = self._periods.get(stored)
            values = _period_starts(array, period) if period else array
            for name, leaf in _leaves(self._names[stored], values):
                if name in columns:
                    raise DataError(
                        f"two columns are named {name!r}. Rename one, or leave both out of columns."
                    )
                if not self._only or name in self._only:
                    columns[name] = _column(name, leaf)
        return columns


def leaf_columns(name: str, array: pa.Array) -> Iterator[tuple[str, Column]]:
    """Converts an Arrow array to a column of the same type, or a struct to one for each field."""
    return ((leaf_name, _column(leaf_name, leaf)) for leaf_name, leaf in _leaves(name, array))


def _leaves(name: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", child)
    else:
        yield name, array


def _column(name: str, array: pa.Array) -> Column:
    offsets = np.arange(len(array) + 1)
    while hasattr(array, "value_lengths") or pa.types.is_fixed_size_list(array.type):
        if pa.types.is_map(array.type):
            break
        inner = Column.from_lists(array)
        array, offsets = inner.values, inner.offsets[offsets]
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_nested(array.type):
        raise DataError(
            f"column {name!r} is {array.type}, which a tf.Example cannot hold. "
            "Leave it out of columns."
        )
    if pa.types.is_float16(array.type):  # Older Arrows cannot compute with it.
        nulls = array.is_null().to_numpy(zero_copy_only=False)
        array = pa.array(array.to_numpy(zero_copy_only=False).astype(np.float32), mask=nulls)

    if not array.null_count:
        return Column(array, len(offsets) - 1, np.diff(offsets))
    valid = array.is_valid().to_numpy(zero_copy_only=False)
    lengths = np.diff(np.concatenate([[0], np.cumsum(valid)])[offsets])
    if ((lengths > 0) & (lengths != np.diff(offsets))).any():
        if not pa.types.is_floating(array.type):
            raise DataError(f"column {name!r} has a null inside a list, which only floats can.")
        array, lengths = array.fill_null(np.nan), np.diff(offsets)
    return Column(array.drop_null(), len(lengths), lengths)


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


def in_one_unit(name: str, column: Column, coarse: Column | None) -> Column:
    """Converts timestamps and times of day to ISO 8601 text, and durations to nanoseconds.

    `coarse` is the same column in milliseconds, if its nanoseconds may have wrapped around.
    """
    values = column.values
    if pa.types.is_date(values.type):
        values = _format_timestamps(values.cast(pa.timestamp("ms")), None)
    elif pa.types.is_timestamp(values.type):
        values = _format_timestamps(values, coarse.values if coarse else None)
    elif pa.types.is_time(values.type):
        clocks = values.cast(pa.time64("ns")).cast(pa.string())
        values = pc.replace_substring_regex(clocks, r"^(.*?)\.?0*$", r"\1")
    elif pa.types.is_duration(values.type):
        try:
            values = values.cast(pa.duration("ns")).cast(pa.int64())
        except pa.ArrowInvalid:
            raise DataError(
                f"column {name!r} has a duration of over 292 years. Leave it out of columns."
            ) from None
    else:
        return column
    return Column(values, column.rows, column.lengths)


def _format_timestamps(values: pa.Array, coarse: pa.Array | None) -> pa.Array:
    nanoseconds = values.cast(pa.int64()).to_numpy() * (10**9 // _PER_SECOND[values.type.unit])
    unwrapped = values if coarse is None else coarse
    seconds = unwrapped.cast(pa.int64()).to_numpy() // _PER_SECOND[unwrapped.type.unit]
    texts = format_times(nanoseconds)
    if not (beyond := np.abs(seconds) > _MOST_SECONDS).any():
        return texts
    # Both terms wrap around alike, so their difference is right.
    fractions = pa.array(nanoseconds[beyond] - seconds[beyond] * 10**9).cast(pa.string())
    wholes = pa.array(np.datetime_as_string(seconds[beyond].astype("datetime64[s]")).tolist())
    written = pc.binary_join_element_wise(wholes, pc.utf8_lpad(fractions, 9, "0"), ".")
    written = pc.replace_substring_regex(written, r"^(.*?)\.?0*$", r"\1Z")
    return pc.replace_with_mask(texts, pa.array(beyond), written)


def _period_types(schema: pa.Schema) -> dict[str, str]:
    """Returns the pandas type, such as `period[M]`, of each column that holds periods."""
    columns = (schema.pandas_metadata or {}).get("columns", [])
    types = {column.get("field_name"): str(column.get("numpy_type")) for column in columns}
    return {name: found for name, found in types.items() if found.startswith("period[")}


def _period_starts(numbers: pa.Array, period_type: str) -> pa.Array:
    """Converts periods, which are stored as their ordinals since 1970, to their start times."""
    if isinstance(numbers, pa.ExtensionArray):
        numbers = numbers.storage
    ordinals = numbers.fill_null(pd.NaT.value).to_numpy()
    try:
        periods = pd.arrays.PeriodArray(ordinals, dtype=pd.api.types.pandas_dtype(period_type))
        return pa.array(periods.to_timestamp().to_numpy(), from_pandas=True)
    except (TypeError, ValueError) as error:
        raise DataError(f"a column of {period_type} cannot be read as times ({error}).") from None


def _column_names(schema: pa.Schema, named: Collection[str]) -> dict[str, str]:
    """Returns the feature name of each stored column that is read.

    An index gets the columns that `reset_index` would give, unless it only numbers the rows. A
    column in `named` is left as it is stored.
    """
    metadata, names = schema.pandas_metadata or {}, {name: name for name in schema.names}
    own_names = {c.get("field_name"): c.get("name") for c in metadata.get("columns", [])}
    unnamed = [(field, match) for field in schema if (match := _UNNAMED.fullmatch(field.name))]
    several = max(len(metadata.get("index_columns", [])), len(unnamed)) > 1
    for field, match in unnamed:
        if field.name in named:
            continue
        is_copy = own_names.get(field.name) in set(schema.names) - {field.name}
        if is_copy or (pa.types.is_integer(field.type) and not several):
            del names[field.name]
        else:
            choices = [f"level_{match[1]}"] if several else ["index", "level_0"]
            names[field.name] = next((n for n in choices if n not in schema.names), field.name)
    return names


def _range_indices(schema: pa.Schema, rows: int) -> dict[str, range]:
    """Returns each named `RangeIndex`, of which pandas stores only the ends."""
    ranges = {
        str(level["name"]): range(level["start"], level["stop"], level["step"])
        for level in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(level, dict) and level.get("name") not in {None, *schema.names}
    }
    # With another length, the file is only a part of the frame that is described.
    return {name: numbers for name, numbers in ranges.items() if len(numbers) == rows}
