"""A wide table's columns as rows."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.errors import DataError, unknown
from tfx_sequences._src.options.table import Unpivot
from tfx_sequences._src.tables.cells import Cells

_INDEX = "unnamed_1"  # A first column without a name labels the rows, as pandas and R save it.
_BYTES_PER_ROW = 32  # A guess, to keep the long table's parts near the size of a block.


def unpivoted(
    parts: Iterable[Cells], unpivot: Unpivot, also_kept: Collection[str], block_bytes: int
) -> Iterator[Cells]:
    """The parts of one file, with a row for each cell outside the columns that are kept."""
    keep = {*unpivot.keep, *also_kept, _INDEX}
    positions: dict[str, int] = {}
    seen: set[str] = set()
    for cells in parts:
        seen.update(cells.columns)
        if taken := [name for name in unpivot.new_columns if name in keep & seen]:
            raise DataError(
                f"{cells.path}: unpivot would make a second column {taken[0]!r}. "
                "Choose another name for names_to, values_to or position_to."
            )
        names = [name for name in cells.columns if name not in keep]
        for name in names:
            positions.setdefault(name, len(positions))
        at_once = max(1, block_bytes // _BYTES_PER_ROW // max(len(cells.lines), 1))
        for start in range(0, max(len(names), 1), at_once):
            long = _long(cells, names[start : start + at_once], keep, positions, unpivot)
            yield dataclasses.replace(long, skipped={}) if start else long
    if positions and (absent := [name for name in unpivot.keep if name not in seen]):
        raise DataError(f"{cells.path}: unpivot.keep: {unknown('column', absent[0], seen)}")
    if seen - set(also_kept) and not positions:
        raise DataError(f"{cells.path}: unpivot keeps every column, so none is left to make rows.")


def _long(
    cells: Cells,
    names: Sequence[str],
    keep: Collection[str],
    positions: dict[str, int],
    unpivot: Unpivot,
) -> Cells:
    wide = [cells.columns[name] for name in names]
    lengths = np.concatenate([np.zeros(0, np.int64), *(column.lengths for column in wide)])
    # Columns that no header names are known only where they have values.
    in_header = [cells.style != "jsonl" and not name.startswith("unnamed_") for name in names]
    exists = np.repeat(np.array(in_header, bool), len(cells.lines)) | (lengths > 0)
    source, row = np.divmod(np.flatnonzero(exists), max(len(cells.lines), 1))

    columns = {name: column.take(row) for name, column in cells.columns.items() if name in keep}
    columns[unpivot.names_to] = Column.of(pa.array(names, pa.string()).take(source))
    columns[unpivot.values_to] = Column(_joined(wide), len(row), lengths[exists])
    if unpivot.position_to:
        numbers = pa.array([str(positions[name]) for name in names], pa.string())
        columns[unpivot.position_to] = Column.of(numbers.take(source))

    typed = {name: kind for name, kind in cells.typed.items() if name in keep}
    typed[unpivot.names_to] = "name"  # The series "1.1" is not the series "1.10".
    kinds = {cells.typed.get(name) for name in names if len(cells.columns[name].values)}
    if kind := next((kind for kind in ("text", "float") if kind in kinds), None):
        typed[unpivot.values_to] = kind
    return dataclasses.replace(cells, lines=cells.lines[row], columns=columns, typed=typed)


def _joined(columns: Sequence[Column]) -> pa.Array:
    arrays = [column.values for column in columns if len(column.values)]
    if any(array.type != pa.string() for array in arrays):  # Bytes that are no text.
        arrays = [array.cast(pa.large_binary()) for array in arrays]
    return pa.concat_arrays(arrays) if arrays else pa.array([], pa.string())
