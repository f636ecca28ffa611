"""Counts the vocabularies. Each row that any training window holds counts once."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.columnar.vocabulary import Vocabulary
from tfx_sequences._src.engine.counters import Counters, merge_by_key
from tfx_sequences._src.engine.stages import Barrier, Each, Stage
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.transforms.window.neighbors import SortedRows
from tfx_sequences._src.transforms.window.newest import chosen_windows
from tfx_sequences._src.transforms.window.windows import Windows

VOCABULARY = "vocabulary"  # The counters have each one as a fact, under this and its column.

_ROW = HIDDEN + "row"
_MOST_DISTINCT = 50_000_000  # One worker holds them all, before it keeps the commonest.


class _Found(NamedTuple):
    """The values of one column in some ranges.

    Attributes:
        shared: The rows that other ranges may find too, with their numbers. They are not counted.
    """

    counted: Vocabulary
    shared: Table


def stages(options: WindowOptions) -> list[Stage]:
    """Returns stages that pass `SortedRows` on, and leave the vocabularies in the counters."""
    if not options.categorical:
        return []
    decide = functools.partial(_decide_vocabularies, options.max_vocabulary)
    return [Each(_count_categories), Barrier(decide, _added), Each(_go_on)]


def _count_categories(rows: SortedRows) -> Iterator[tuple[SortedRows, dict[str, _Found]]]:
    windows, (last, splits) = chosen_windows(rows, Counters())
    if "train" in (names := rows.plan.output_splits):
        last = last[splits == names.index("train")]
    yield rows, {name: _found(windows, last, name) for name in rows.plan.options.categorical}


def _found(windows: Windows, last: np.ndarray, name: str) -> _Found:
    o, table = windows.options, windows.table
    is_label = name == o.label and o.label_reduce == "last"
    column = windows.with_later_rows[name] if is_label else table[name]
    is_used = np.zeros(column.rows + 1, bool)
    for some in windows.in_parts(last):
        for _, rows in windows.input_rows(some, [name]):
            is_used[rows[rows < table.rows]] = True
    if is_label:
        is_used[windows.labels.last_rows(last)] = True

    used = np.flatnonzero(is_used[:-1])
    is_shared = (used < windows.first) | (used >= table.rows - windows.plan.tail_rows)
    if is_label and windows.plan.duration:
        is_shared |= windows.sequence_of(np.minimum(used, table.rows - 1)) == 0
    shared = used[is_shared]
    numbers = Column.of(shared + (windows.neighbors.first_row - windows.first))
    counted = Vocabulary.of(column.take(used[~is_shared]))
    return _Found(counted, Table(len(shared), {name: column.take(shared), _ROW: numbers}))


def _added(parts: list[dict[str, _Found]]) -> list[dict[str, _Found]]:
    def total(found: list[_Found]) -> _Found:
        shared = [one.shared for one in found if one.shared.rows] or [found[0].shared]
        return _Found(Vocabulary.total(one.counted for one in found), Table.concat(shared))

    totals = merge_by_key(parts, total)
    for name in (name for name, found in totals.items() if len(found.counted) > _MOST_DISTINCT):
        raise DataError(
            f"the categorical feature {name!r} has over {_MOST_DISTINCT:,} distinct values. "
            "Hash them into fewer with FilterMapper."
        )
    return [totals]


def _decide_vocabularies(most: int, counters: Counters, parts: list[dict[str, _Found]]) -> bool:
    for name, (counted, shared) in _added(parts)[0].items():
        _, once = np.unique(shared[_ROW].numpy(), return_index=True)
        found = Vocabulary.total([counted, Vocabulary.of(shared[name].take(once))])
        counters.facts[VOCABULARY, name] = found.commonest(most).stored()
    return True


def _go_on(element: tuple[SortedRows, Any]) -> Iterator[SortedRows]:
    yield element[0]
