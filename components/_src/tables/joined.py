"""Parts of many small files as one, since each look at a column has a cost of its own."""

import bisect
import dataclasses
import itertools
from collections.abc import Hashable, Sequence

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.tables.cells import Cells


@dataclasses.dataclass
class _JoinedCells(Cells):
    """Each of `paths` has the rows up to its number in `ends`."""

    paths: Sequence[str] = ()
    ends: Sequence[int] = ()

    def path_of(self, row: int) -> str:
        return self.paths[bisect.bisect_right(self.ends, row)]


def likeness(cells: Cells) -> Hashable:
    """Parts can be joined if this is equal."""
    types = tuple((name, column.values.type.id) for name, column in cells.columns.items())
    return cells.style, types, tuple(cells.typed.items())


def joined(parts: Sequence[Cells]) -> Cells:
    """The rows of like parts. What they have skipped is not carried over."""
    filled = [cells for cells in parts if len(cells.lines)] or parts[:1]
    first = filled[0]
    if len(filled) == 1:
        return first
    table = Table.concat([Table(len(cells.lines), cells.columns) for cells in filled])
    return _JoinedCells(
        first.path,
        first.style,
        np.concatenate([cells.lines for cells in filled]),
        dict(table.columns),
        first.typed,
        paths=[cells.path for cells in filled],
        ends=list(itertools.accumulate(len(cells.lines) for cells in filled)),
    )
