"""Filling empty cells, and dropping rows that have them."""

import dataclasses

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.errors import DataError, unknown
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.bare_values import bare_values
from tfx_sequences._src.tables.cells import Cells


def with_empty_cells_settled(cells: Cells, options: TableOptions) -> Cells:
    """Words such as `NA` count as empty only where a column's declared type says so."""
    if not len(cells.lines):
        return cells
    bare = {
        name: bare_values(cells.columns[name], options)[0]
        for name, kind in options.declared_types.items()
        if kind != "text" and name in cells.columns
    }
    cells = dataclasses.replace(cells, columns={**cells.columns, **bare})
    for name, text in options.fill_missing.items():
        column = filled(_column(cells, name, "fill_missing"), text)
        cells = dataclasses.replace(cells, columns={**cells.columns, name: column})
    keep = np.ones(len(cells.lines), bool)
    for name in options.drop_if_missing:
        keep &= _column(cells, name, "drop_if_missing").lengths > 0
    if keep.all():
        return cells
    rows = np.flatnonzero(keep)
    return dataclasses.replace(
        cells,
        lines=cells.lines[rows],
        columns=dict(Table(len(keep), cells.columns).take(rows).columns),
        skipped={**cells.skipped, "rows_missing_a_value": len(keep) - len(rows)},
    )


def _column(cells: Cells, name: str, option: str) -> Column:
    if name in cells.columns:
        return cells.columns[name]
    if cells.style != "jsonl":  # There, other lines may have it.
        raise DataError(f"{cells.path}: {option}: {unknown('column', name, cells.columns)}")
    return Column(pa.array([], pa.string()), len(cells.lines), 0)


def filled(column: Column, text: str) -> Column:
    lengths = np.maximum(column.lengths, 1)
    own = np.repeat(column.lengths > 0, lengths)
    places = pa.array(np.cumsum(own) - 1, mask=~own)
    values = column.values if len(column.values) else pa.array([], pa.string())
    return Column(values.take(places).fill_null(text), column.rows, lengths)
