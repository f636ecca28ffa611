"""The lines of a result: which sequence and window each is about, and its status."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.recipe.stored import Step
from tfx_sequences._src.sequences.ranges import sorted_by
from tfx_sequences._src.serving.faults import Faults
from tfx_sequences._src.serving.predictions import OK
from tfx_sequences._src.serving.statuses import joined, where

DROPPED = "the filter drops its window"

_NUMBER = HIDDEN + "number"


class Lines(NamedTuple):
    """`window` is -1 in a line without an answer. `is_last` marks each sequence's last line."""

    keys: Table
    sequence: np.ndarray
    is_last: np.ndarray
    window: np.ndarray
    status: np.ndarray


def arrange(
    keys: Table,
    problems: Mapping[int, str],
    sequence: np.ndarray,
    is_newest: np.ndarray,
    status: np.ndarray,
    all_windows: bool,
) -> Lines:
    """In order of key and time. A sequence's problem begins the status of its last line.

    Args:
        keys, problems: by sequence.
        sequence, is_newest, status: by window.
        all_windows: whether an older window stands for itself, rather than for its sequence.
    """
    has_line = np.zeros(keys.rows, bool)
    has_line[sequence[is_newest] if all_windows else sequence] = True
    empty = np.flatnonzero(~has_line)
    window = np.append(np.arange(len(sequence)), np.full(len(empty), -1))
    sequence = np.append(sequence, empty)
    status = np.append(status, np.full(len(empty), DROPPED, object))

    order = np.argsort(_ranks(keys)[sequence], kind="stable")
    window, sequence, status = window[order], sequence[order], status[order]
    last_line = np.zeros(keys.rows, np.int64)
    np.maximum.at(last_line, sequence, np.arange(len(sequence)))
    troubled = last_line[list(problems)]
    doubts = np.where(window[troubled] < 0, OK, status[troubled])
    status[troubled] = joined(np.array(list(problems.values()), object), doubts)
    is_last = last_line[sequence] == np.arange(len(sequence))
    return Lines(keys.take(sequence), sequence, is_last, window, status)


def with_lost_sequences(
    keys: Table, problems: Mapping[int, str], given: Table, filters: Sequence[Step], faults: Faults
) -> tuple[Table, dict[int, str]]:
    """Adds the sequences of the given rows that a filter or their faults have left no row of."""
    names = list(keys.columns)
    changed = {name for step in filters for name in step.learnt.get("changed", ())}
    same = all(given[n].kind == keys[n].kind and given[n].lengths.max() <= 1 for n in names)
    if not (names and (filters or faults) and same) or changed & set(names):
        return keys, dict(problems)
    hashes, firsts = np.unique(hash_rows(given.select(names)), return_index=True)
    lost = given.select(names).take(firsts[~np.isin(hashes, hash_rows(keys))])
    numbers = range(keys.rows, keys.rows + lost.rows)
    why = where(faults.of(lost) == OK, "the filter drops all its rows")
    reasons = dict(zip(numbers, why, strict=True))
    return Table.concat([keys, lost]), {**problems, **reasons}


def _ranks(keys: Table) -> np.ndarray:
    if keys.rows == 1:
        return np.zeros(1, np.int64)
    filled = {name: key.filled(1, key.kind or "float") for name, key in keys.columns.items()}
    numbered = Table(keys.rows, {**filled, _NUMBER: Column.of(np.arange(keys.rows))})
    return np.argsort(sorted_by(numbered, list(keys.columns))[_NUMBER].numpy())
