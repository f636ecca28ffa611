"""The rows' times, sequence by sequence, under one choice of key."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.time.times import parse_times

# Months differ in length by a tenth, and a logger's clock wavers.
_LEEWAY = 0.15


@dataclasses.dataclass(frozen=True)
class Timeline:
    """Rows sorted by sequence and time.

    Attributes:
        order: each sorted row's place in the table.
        times: nanoseconds, or the column's own numbers.
        continues: for each row but the first, whether it is of the sequence of the row before.
    """

    order: np.ndarray
    times: np.ndarray
    continues: np.ndarray

    @classmethod
    def of(cls, table: Table, key: Sequence[str], time: str) -> "Timeline":
        column = table[time]
        times = parse_times(column.values) if column.kind == "text" else column.numpy()
        times = times.astype(np.float64 if column.kind == "float" else np.int64)
        sequence = hash_rows(table.select(key))
        order = np.lexsort((times, sequence))
        return cls(order, times[order], sequence[order][1:] == sequence[order][:-1])

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """Each sequence's first row."""
        return np.flatnonzero(np.append(True, ~self.continues))

    @property
    def ends(self) -> np.ndarray:
        """Each sequence's last row."""
        return np.append(self.starts[1:], len(self.times)) - 1

    @functools.cached_property
    def advances(self) -> np.ndarray:
        """Like `continues`, but only where the time moves on."""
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
        """The median, which is a step that occurs; 0 if there is none."""
        return np.sort(self.steps)[(len(self.steps) - 1) // 2].item() if len(self.steps) else 0

    @functools.cached_property
    def usual_steps(self) -> int:
        """How many steps are about as long as the usual one."""
        return int((abs(self.steps - self.usual_step) <= _LEEWAY * self.usual_step).sum())

    @property
    def evenness(self) -> float:
        """The share of usual steps, where a tie counts as an unusual one."""
        return self.usual_steps / max(int(self.continues.sum()), 1)

    def is_mostly_constant(self, table: Table, name: str) -> bool:
        """Whether most sequences of several rows have one value throughout in a column."""
        values = hash_rows(table.select([name]))[self.order]
        changes = np.append(False, self.continues & (values[1:] != values[:-1]))
        varies = np.logical_or.reduceat(changes, self.starts)[self.ends > self.starts]
        return bool(varies.sum() < len(varies) / 2)

    def run_lengths(self, longest_step: float) -> np.ndarray:
        """The number of distinct times in each stretch without a longer step."""
        begins = np.append(True, ~self.continues | (np.diff(self.times) > longest_step))
        is_new = np.append(True, self.advances | ~self.continues)
        return np.add.reduceat(is_new.astype(np.int64), np.flatnonzero(begins))
