"""Leaving out the blank rows at both ends of each sequence, however it lies across ranges.

A range cannot tell whether the blank rows at its own two ends lie inside a sequence. So these go on
as ranges of their own, until all ranges have been heard.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.sequences.blanks import has_any, values_around
from tfx_sequences._src.sequences.runs import Break, find_breaks
from tfx_sequences._src.transforms.window.edges import Edges
from tfx_sequences._src.transforms.window.plan import WindowPlan

_HEAD, _CORE, _FOOT = _PIECES = range(3)


class Piece(NamedTuple):
    """Sorted rows. Pieces are numbered in the order of their rows, across all ranges."""

    number: int
    table: Table
    breaks: np.ndarray


def trim(number: int, table: Table, breaks: np.ndarray, plan: WindowPlan) -> list[Piece]:
    """A range's rows, without those that surely are outside their sequences."""
    first_number = number * len(_PIECES)
    has_value = has_any(table, plan.values)
    if has_value.all() or not plan.values:
        return [Piece(first_number + _CORE, table, breaks)]
    starts = breaks >= Break.SPLIT
    earlier, later = values_around(has_value, starts)
    later |= plan.has_history  # A later span may bring one.
    sequence = np.cumsum(starts)
    in_first, in_last = sequence == 1, sequence == sequence[-1]
    rows = {
        _HEAD: in_first & ~earlier & (later | in_last),
        _CORE: earlier & later,
        _FOOT: in_last & earlier & ~later,
    }
    tables = {at: table.take(np.flatnonzero(some)) for at, some in rows.items() if some.any()}
    return [
        Piece(first_number + at, some, find_breaks(some, plan.sequences, plan.max_gap))
        for at, some in tables.items()
    ]


def inside_sequences(pieces: Sequence[Edges], plan: WindowPlan) -> list[Edges]:
    """In order, without the blank pieces that lie before a first value or after a last one."""
    pieces = sorted(pieces, key=lambda edges: edges.index)
    is_core = np.array([edges.index % len(_PIECES) == _CORE for edges in pieces])
    if is_core.all():
        return pieces
    ends = Table.concat([row for edges in pieces for row in (edges.head, edges.foot)])
    starts = find_breaks(ends, plan.sequences, None) >= Break.SPLIT
    earlier, later = values_around(np.repeat(is_core, 2), starts)
    inside = (earlier & (later | plan.has_history))[::2]
    return [edges for edges, is_inside in zip(pieces, inside, strict=True) if is_inside]
