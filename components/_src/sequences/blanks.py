"""Rows without any value. Before a sequence's first value or after its last, they are not in it."""

from collections.abc import Iterable

import numpy as np

from tfx_sequences._src.columnar.columns import Table


def has_any(table: Table, names: Iterable[str]) -> np.ndarray:
    """Which rows have a value in one of these columns."""
    found = np.zeros(table.rows, bool)
    for column in (table[name] for name in names):
        present = ~column.is_missing()
        found |= present if column.width == 1 else column.count_in_rows(present) > 0
        if found.all():
            break
    return found


def values_around(has_value: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sorted row, whether its sequence has a value up to it, and from it on.

    Args:
        starts: marks the first row of each sequence.
    """
    so_far, sequence = np.cumsum(has_value), np.cumsum(starts) - 1
    earlier = (so_far - has_value)[starts]
    at_end = np.append(earlier[1:], so_far[-1])
    return so_far > earlier[sequence], so_far - has_value < at_end[sequence]
