"""Sorts the rows by sequence and time under one choice of key, and measures their steps."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.time.times import parse_times

# Months differ in length by a tenth, and a logger's clock drifts.
_LEEWAY = 0.15


@dataclasses.dataclass(frozen=True)
class Timeline:
    """The times of some rows, sorted by sequence and time.

    Attributes:
        order: Each sorted row's index in the table.
        times: Nanoseconds if `is_datetime`, or else the column's own numbers.
        continues: For each row but the first, whether it is in the same sequence as the one before.
    """

    order: np.ndarray
    times: np.ndarray
    continues: np.ndarray
    is_datetime: bool

    @classmethod
    def of(cls, table: Table, key: Sequence[str], time: str) -> "Timeline":
        column = table[time]
        times = parse_times(column.values) if column.kind == "text" else column.numpy()
        times = times.astype(np.float64 if column.kind == "float" else np.int64)
        sequence = hash_rows(table.select(key))
        order = np.lexsort((times, sequence))
        continues = sequence[order][1:] == sequence[order][:-1]
        return cls(order, times[order], continues, is_datetime=column.kind == "text")

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """The index of each sequence's first row."""
        return np.flatnonzero(np.append(True, ~self.continues))

    @property
    def ends(self) -> np.ndarray:
        """The index of each sequence's last row."""
        return np.append(self.starts[1:], len(self.times)) - 1

    @functools.cached_property
    def advances(self) -> np.ndarray:
        """Is like `continues`, but true only where the time increases."""
        return self.continues & (np.diff(self.times) > 0)

    @functools.cached_property
    def steps(self) -> np.ndarray:
        return np.diff(self.times)[self.advances]

    @property
    def ties(self) -> int:
        """The number of rows with the key and time of an earlier one."""
        return int(self.continues.sum()) - len(self.steps)

    @property
    def tie_share(self) -> float:
        return self.ties / len(self.times)

    @functools.cached_property
    def usual_step(self) -> float:
        """The median step, which is one that occurs, or 0 if there is none."""
        return np.sort(self.steps)[(len(self.steps) - 1) // 2].item() if len(self.steps) else 0

    @functools.cached_property
    def usual_steps(self) -> int:
        """The number of steps that are about as long as the usual one."""
        return int((abs(self.steps - self.usual_step) <= _LEEWAY * self.usual_step).sum())

    @property
    def evenness(self) -> float:
        """The share of usual steps, where a tie counts as an unusual one."""
        return self.usual_steps / max(int(self.continues.sum()), 1)

    def changes(self, table: Table, name: str) -> np.ndarray:
        """Is like `continues`, but true only where a column's value changes."""
        values = hash_rows(table.select([name]))[self.order]
        return self.continues & (values[1:] != values[:-1])

    def is_mostly_constant(self, table: Table, name: str) -> bool:
        """Returns whether a column has a single value in most sequences of several rows."""
        changes = np.append(False, self.changes(table, name))
        varies = np.logical_or.reduceat(changes, self.starts)[self.ends > self.starts]
        return bool(varies.sum() < len(varies) / 2)

    def run_lengths(self, longest_step: float) -> np.ndarray:
        """Returns the number of distinct times in each run that has no longer step."""
        begins = np.append(True, ~self.continues | (np.diff(self.times) > longest_step))
        is_new = np.append(True, self.advances | ~self.continues)
        return np.add.reduceat(is_new.astype(np.int64), np.flatnonzero(begins))

    def usual_run(self, longest_step: float) -> int:
        """Returns the length of the run that the median row is in."""
        runs = self.run_lengths(longest_step)
        return int(np.median(np.repeat(runs, runs)))
