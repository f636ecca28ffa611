"""Reads Parquet files, and tables in memory, as cells, so that the same rules apply to all."""

import collections
import decimal
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.errors import DataError, quoted
from tfx_sequences._src.io import parquet
from tfx_sequences._src.io.parquet import in_one_unit
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import FRAME, Cells, TextBytes, is_leaf, without_added_zone
from tfx_sequences._src.tables.inference.numerals import as_float32
from tfx_sequences._src.tables.missing import without_missing, without_values

Frame: TypeAlias = pd.DataFrame | pa.Table | pa.RecordBatch
Records: TypeAlias = Sequence[Mapping[str, Any]]

_MOST_EMPTY_CELLS = 20_000_000


def read_parquet(
    path: str, options: TableOptions, block_bytes: int, row_groups: range | None = None
) -> Iterator[Cells]:
    only, named = options.columns_to_read, options.column_types
    batches = parquet.read_batches(path, block_bytes, only, named, row_groups)
    for done, rows, found, types in batches:
        cells = Cells(path, "parquet", np.arange(done + 1, done + rows + 1), {})
        for name, column in found.items():
            if kind := _kind(types[name]):
                cells.typed[name] = kind
            if kind == "float":
                column = without_values(column, np.isnan(column.numpy()))
            if _may_be_rounded(column.values).any():
                cells.rounded.add(name)
            text = Column(as_text(column.values), rows, column.lengths)
            cells.columns[name] = without_missing(text, options.missing_values)
        yield cells


def _kind(stored: pa.DataType) -> str | None:
    """Returns the entry in `Cells.typed` for an Arrow type."""
    if pa.types.is_floating(stored):
        return "float"
    if pa.types.is_date(stored):
        return "date"
    if pa.types.is_timestamp(stored) and stored.tz is None:
        return "local_time"
    return "text" if "string" in str(stored) or "binary" in str(stored) else None


def as_text(values: pa.Array) -> pa.Array:
    try:
        texts = values.cast(pa.string())
    except pa.ArrowInvalid:  # The bytes are not valid text.
        return values
    except pa.ArrowNotImplementedError:
        return pa.array(map(str, values.to_pylist()), pa.string())
    # The shortest spelling of a large float is another integer: 123456790 for 123456792.
    if (large := _may_be_rounded(values)).any():
        large &= np.abs(numbers := values.to_numpy()) < 2.0**63
        integers = pa.array(numbers[large].astype(np.int64)).cast(pa.string())
        return pc.replace_with_mask(texts, pa.array(large), integers)
    return texts


def _may_be_rounded(values: pa.Array | np.ndarray) -> np.ndarray:
    """Marks the floats that stand for more than one integer."""
    if isinstance(values, pa.Array) and not pa.types.is_floating(values.type):
        return np.zeros(len(values), bool)
    numbers = np.asarray(values)
    return np.isfinite(numbers) & (np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1))


def frame_cells(
    frame: Frame, options: TableOptions, only: Collection[str], mark_of: Callable[[str], str | None]
) -> Cells:
    """Returns the columns of a table in memory as text.

    Args:
        only: If it names any columns, the others are left out.
        mark_of: Returns a column's decimal mark, with which its floats are then written.
    """
    cells = Cells("the table", FRAME, np.arange(1, len(frame) + 1), {})
    for outer_name, array in _arrays(frame, only, mark_of, cells.rounded):
        for name, stored in parquet.leaf_columns(outer_name, array):
            if name in cells.columns:
                raise DataError(f"two columns are named {name!r}. Rename one.")
            kind, texts = stored.values.type, as_text(in_one_unit(name, stored, None).values)
            if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
                cells.typed[name], texts = "time", without_added_zone(texts, _kind(kind))
            elif pa.types.is_floating(kind) or pa.types.is_decimal(kind):
                if mark_of(name) == ",":  # With `unpivot` they may come to stand among texts.
                    texts = pc.replace_substring(texts, ".", ",")
                else:
                    cells.typed[name] = "float"
            if _may_be_rounded(stored.values).any():
                cells.rounded.add(name)
            column = Column(texts, stored.rows, stored.lengths)
            cells.columns[name] = without_missing(column, options.missing_values)
    return cells


def frame_of(records: Records, only: Collection[str]) -> pd.DataFrame:
    """Makes a DataFrame of dicts. Unlike pandas, it leaves integers and text as they were given.

    Args:
        only: If it names any columns, the others are left out.
    """
    cells: dict[str, dict[int, Any]] = collections.defaultdict(dict)
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise DataError(
                f"row {row + 1} should hold values by column, but is {quoted(repr(record))}."
            )
        for name, value in _leaves(record, only):
            cells[name][row] = value
    if len(records) * len(cells) - sum(map(len, cells.values())) > _MOST_EMPTY_CELLS:
        raise DataError(f"the rows name {len(cells):,} columns, and most rows have few of them.")
    columns = {}
    for name, by_row in cells.items():
        values = np.fromiter(map(by_row.get, range(len(records))), object, len(records))
        is_float = set(map(type, by_row.values())) <= {float, type(None)}
        columns[name] = values.astype(float) if is_float else values
    return pd.DataFrame(columns, pd.RangeIndex(len(records)), copy=False)


def _leaves(
    record: Mapping[str, Any], only: Collection[str], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yields a row's values. An inner dict gives names such as `outer.inner`."""
    for key, value in record.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and not is_leaf(name, only):
            yield from _leaves(value, only, f"{name}.")
        elif not only or name in only:
            yield name, _flat(value)


def _flat(cell: Any) -> Any:
    """Makes text of what a cell cannot hold, so that it is an unreadable value of its one row."""
    items = cell if isinstance(cell, list | tuple | np.ndarray) else [cell]
    return cell if all(map(pd.api.types.is_scalar, items)) else str(cell)


def without_outer_blanks(column: Column, options: TableOptions) -> Column:
    """Strips the whitespace around each value, as reading a text file does."""
    if column.values.type != pa.string() or TextBytes(column.values).is_within("!", "~"):
        return column
    trimmed = Column(pc.utf8_trim_whitespace(column.values), column.rows, column.lengths)
    return without_missing(trimmed, options.missing_values)


def float_columns(frame: Frame, names: Collection[str]) -> dict[str, Column]:
    """Returns those of these columns that a DataFrame holds as floats within float32's range."""
    columns = {}
    if isinstance(frame, pd.DataFrame) and frame.columns.is_unique:
        for name in (name for name in names if name in frame.columns):
            if (values := frame[name].values).dtype in (np.dtype("f4"), np.dtype("f8")):
                present = ~np.isnan(values)
                if (floats := as_float32(values[present])) is not None:
                    lengths = 1 if present.all() else present.astype(np.int64)
                    columns[name] = Column(floats, len(values), lengths)
    return columns


def _arrays(
    frame: Frame, only: Collection[str], mark_of: Callable[[str], str | None], rounded: set[str]
) -> Iterator[tuple[str, pa.Array]]:
    if is_pandas := isinstance(frame, pd.DataFrame):
        columns = [*_index_columns(frame), *((str(n), values) for n, values in frame.items())]
    else:
        columns = list(zip(frame.schema.names, frame.columns, strict=True))
    for name, values in columns:
        if only and name not in only and not any(n.startswith(f"{name}.") for n in only):
            continue
        array = _from_pandas(name, values, mark_of(name), rounded) if is_pandas else values
        if isinstance(array, pa.ChunkedArray):
            array = pa.concat_arrays(array.chunks or [pa.array([], array.type)])
        if array.type in (pa.float32(), pa.float64()) and not is_pandas:
            array = pc.if_else(pc.is_nan(array), None, array)
        yield name, array


def _index_columns(frame: pd.DataFrame) -> Iterator[tuple[str, pd.Index]]:
    """Yields the columns that `reset_index` would give, unless the index only numbers the rows."""
    index = frame.index
    for level, name in enumerate(index.names):
        if name is None and index.nlevels == 1 and pd.api.types.is_integer_dtype(index):
            continue
        unnamed = "index" if index.nlevels == 1 else f"level_{level}"
        if (name := unnamed if name is None else name) not in frame.columns:
            yield str(name), index.get_level_values(level)


def _from_pandas(
    name: str, values: pd.Series | pd.Index, mark: str | None, rounded: set[str]
) -> pa.Array:
    """Converts a column. A mixed one becomes text, so its large floats are noted in `rounded`."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.array.to_timestamp()
    elif isinstance(values.dtype, np.dtype):
        values = values.to_numpy()  # Arrow takes far longer to look at a Series.
    try:
        array = pa.array(values, from_pandas=True)
        # Among floats, Arrow would take True for 1, which a file's reader does not.
        may_hide_booleans = values.dtype == object and pa.types.is_floating(array.type)
        if not may_hide_booleans or {bool, np.bool_}.isdisjoint(map(type, values)):
            return array
    except UnicodeEncodeError as error:
        raise DataError(f"column {name!r} holds {error.object!a:.80}, which is no text.") from None
    except (pa.ArrowException, OverflowError):
        pass
    cells = list(map(_flat, values))
    floats = np.array([cell for cell in cells if isinstance(cell, float | np.floating)])
    if _may_be_rounded(floats).any():
        rounded.add(name)
    if all(map(pd.api.types.is_scalar, cells)):
        return pa.array([_cell_text(value, mark or ".") for value in cells], pa.string())
    cells = [[cell] if pd.api.types.is_scalar(cell) else cell for cell in cells]
    texts = [[_cell_text(value, mark or ".") for value in cell] for cell in cells]
    lists = [[text or "NaN" for text in cell] if any(cell) else [] for cell in texts]
    return pa.array(lists, pa.list_(pa.string()))


def _cell_text(value: Any, mark: str) -> str | None:
    if pd.isna(value):
        return None
    is_fraction = isinstance(value, float | np.floating | decimal.Decimal)
    text = str(value).encode(errors="replace").decode()
    return text.removesuffix(".0").replace(".", mark) if is_fraction else text.strip()
