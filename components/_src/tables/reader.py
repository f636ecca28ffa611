"""Reads a file of any format as cells, with the columns and the shape that the options ask for."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from tfx_sequences._src.errors import DataError, prefixed, unknown
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import Cells
from tfx_sequences._src.tables.discovery import TableFile
from tfx_sequences._src.tables.missing import fill_or_drop_missing
from tfx_sequences._src.tables.portions import Portion
from tfx_sequences._src.tables.readers.arrow import read_parquet
from tfx_sequences._src.tables.readers.delimited import read_delimited
from tfx_sequences._src.tables.readers.json_lines import read_json_lines
from tfx_sequences._src.tables.readers.workbooks import read_workbook
from tfx_sequences._src.tables.reshaping import (
    unpivoted,
    with_partitions,
    with_row_numbers,
    with_time_columns,
)

TableSource = TableFile | Portion

_READERS: dict[str, Callable[..., Iterator[Cells]]] = {
    "csv": read_delimited,
    "jsonl": read_json_lines,
    "parquet": read_parquet,
    "workbook": read_workbook,
}
_PEEK_BYTES = 2**18


def read_cells(source: TableSource, options: TableOptions, block_bytes: int) -> Iterator[Cells]:
    """Yields a file or a portion in parts of about `block_bytes`, with all options applied."""
    return (fill_or_drop_missing(c, options) for c in read_reshaped(source, options, block_bytes))


def read_reshaped(source: TableSource, options: TableOptions, block_bytes: int) -> Iterator[Cells]:
    """Does what `read_cells` does, except for `fill_missing` and `drop_if_missing`."""
    if isinstance(source, TableFile):
        file, guard = source, filesystem.unchanged(source.path)
        parts = _all_columns(file, options, block_bytes)
    else:
        file, guard = source.file, source.version.kept_by(source.file.path)
        parts = _all_columns(file, options, block_bytes, source.extent)
    with guard:
        yield from reshape(parts, options, block_bytes, dict(file.partitions))


def reshape(
    parts: Iterable[Cells], options: TableOptions, block_bytes: int, kept: Collection[str] = ()
) -> Iterator[Cells]:
    """Selects, adds and unpivots one file's columns. Those in `kept` are not unpivoted."""
    wanted = options.columns_to_read
    joined: Iterator[Cells] = (with_time_columns(_only(cells, wanted), options) for cells in parts)
    if name := options.row_number_feature:
        joined, kept = with_row_numbers(joined, name), [*kept, name]
    if not options.unpivot:
        return joined
    return unpivoted(joined, options.unpivot, [*kept, *options.time_columns], block_bytes)


def check_columns(files: Sequence[TableFile], options: TableOptions) -> None:
    """Refuses a name in `columns` that no file has. It reads only until it has met them all."""
    made = [*options.time_columns, *(options.unpivot.new_columns if options.unpivot else ())]
    absent = set(options.columns) - {*made, *options.added_features}
    seen: set[str] = set()
    for file in files:
        if absent <= seen:
            return
        for cells in _all_columns(file, options, _PEEK_BYTES):
            seen.update(cells.columns)
            if absent <= seen:
                return
            if len(cells.lines) and file.format != "jsonl":  # Other formats have a header.
                break
    if seen and (absent := absent - seen):
        raise DataError("columns: " + unknown("column", min(absent), seen))


def _all_columns(
    file: TableFile, options: TableOptions, block_bytes: int, *extent: object
) -> Iterator[Cells]:
    """Yields a file's parts with every column by name. Unwanted columns may lack their values."""
    names: set[str] = set()
    for cells in _READERS[file.format](file.path, options, block_bytes, *extent):
        names.update(_only(cells, options.columns_to_read).columns)
        with prefixed(file.path):
            options.check_width(len(names), file.format)
        yield with_partitions(cells, file.partitions, options.missing_values)


def _only(cells: Cells, names: Collection[str]) -> Cells:
    if not names:
        return cells
    columns = {name: column for name, column in cells.columns.items() if name in names}
    return dataclasses.replace(cells, columns=columns)
