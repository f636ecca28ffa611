"""Finds where runs and sequences begin and end among sorted rows.

A run is a part of a sequence without a gap. Blank rows before a sequence's first value or after its
last are not part of it.
"""

import enum
from collections.abc import Iterable, Sequence

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.sequences.order import KEY, SPLIT, TIME, differs_from_previous
from tfx_sequences._src.sequences.ranges import Sequences
from tfx_sequences._src.time.durations import TimeStep


class Break(enum.IntEnum):
    """What lies between a row and the one before it. Each kind also ends a run."""

    NONE = 0
    GAP = 1
    SPLIT = 2  # The same key in another of the input's splits, which is a sequence of its own.
    KEY = 3


def find_breaks(table: Table, sequences: Sequences, max_gap: TimeStep | None) -> np.ndarray:
    """Returns the `Break` before each sorted row. That of the first row is `KEY`."""
    breaks = np.zeros(table.rows, np.int8)
    if max_gap is not None:
        times = table[TIME].numpy()
        breaks[1:] = max_gap.exceeded(times[:-1], times[1:])
    breaks[differs_from_previous(table, [SPLIT])] = Break.SPLIT
    breaks[differs_from_previous(table, [KEY, *sequences.ordering.sequence_key])] = Break.KEY
    return breaks


def check_overlap(table: Table, breaks: np.ndarray, sequences: Sequences) -> None:
    """Refuses a key whose rows return to a split that they have left."""
    starts = np.flatnonzero(breaks >= Break.SPLIT)
    splits = table[SPLIT].numpy()[starts]
    visits = np.cumsum(breaks[starts] == Break.KEY) * len(sequences.splits) + splits
    again = np.ones(len(starts), bool)
    again[np.unique(visits, return_index=True)[1]] = False
    if again.any():
        i = int(again.argmax())
        raise overlap(table, starts[i], splits[[i - 1, i]], sequences)


def overlap(table: Table, row: int, splits: Sequence[int], sequences: Sequences) -> DataError:
    first, second = sorted(sequences.splits[split] for split in splits)
    return DataError(
        f"{sequences.ordering.sequence_name(table, row)} has rows in both {first!r} and {second!r} "
        "whose times overlap. If these are two series, add what tells them apart to sequence_key. "
        "Else the input was split row by row, as ExampleGen does by default, so windows would skip "
        "rows and leak between splits. Pass split_at or split_by_sequence to split anew, or set "
        "partition_feature_name in ExampleGen's split_config."
    )


def has_any(table: Table, names: Iterable[str]) -> np.ndarray:
    """Marks the rows that have a value in at least one of these columns."""
    found = np.zeros(table.rows, bool)
    for column in (table[name] for name in names):
        present = ~column.is_missing()
        found |= present if column.width == 1 else column.count_in_rows(present) > 0
        if found.all():
            break
    return found


def values_around(has_value: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Marks the sorted rows whose sequence has a value at or before them, and at or after them.

    Args:
        starts: marks the first row of each sequence.
    """
    so_far, sequence = np.cumsum(has_value), np.cumsum(starts) - 1
    earlier = (so_far - has_value)[starts]
    at_end = np.append(earlier[1:], so_far[-1])
    return so_far > earlier[sequence], so_far - has_value < at_end[sequence]
