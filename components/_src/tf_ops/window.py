"""The rules of windowing: where a window ends, and which rows it holds.

The rules that tf.data shares with the components take tensors and NumPy arrays alike.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from tfx_sequences._src.options.window import HistoryOptions

Array = Any  # A NumPy array or a tensor.


def _numpy_for(values: Array) -> Any:
    """Returns NumPy for an array, and TensorFlow's version of NumPy for a tensor."""
    if isinstance(values, np.ndarray):
        return np
    import tensorflow as tf  # It is slow to import, and arrays do not need it.

    return tf.experimental.numpy


@dataclasses.dataclass(frozen=True)
class WindowShape:
    """Locates a window's rows relative to its *end*: its last row, horizon included.

    A row's `position` counts from 0 at the first row of its run.
    """

    length: int
    shift: int = 1
    dilation: int = 1
    lead: int = 0
    horizon: int = 0
    align: str = "start"
    short: str = "drop"
    min_length: int = 1
    time_deltas: bool = False

    @classmethod
    def of(cls, o: HistoryOptions, lead: int, horizon: int, align: str = "start") -> "WindowShape":
        """With align="clock" any row may end a window, since its time decides."""
        shift, align = (1, "start") if align == "clock" else (o.shift, align)
        padding = o.short, o.min_length
        return cls(o.length, shift, o.dilation, lead, horizon, align, *padding, o.time_deltas)

    @property
    def ahead(self) -> int:
        """The number of rows from the last history row to the end."""
        return self.lead + self.horizon

    @property
    def span(self) -> int:
        """The number of rows that a whole window covers."""
        return (self.length - 1) * self.dilation + 1 + self.ahead

    @property
    def reach(self) -> int:
        """How many rows before its end a window can depend on. A time delta needs one more."""
        return self.span - 1 + self.time_deltas

    @property
    def first_end(self) -> int:
        """The position at which the first window of a long run can end."""
        rows = self.min_length if self.short == "prefixes" else self.length
        return (rows - 1) * self.dilation + self.ahead

    @property
    def shortest_run(self) -> int:
        """The number of rows in the shortest run that gives a window with its whole horizon."""
        return 1 + (self.ahead if self.short == "pad" else self.first_end)

    def is_end(self, position: Array, run_length: Array) -> Array:
        """Whether a window ends at each position, in a run of that length."""
        return self.has_history(position, run_length) & self.is_in_step(position, run_length)

    def has_history(self, position: Array, run_length: Array) -> Array:
        """Whether there are enough rows before each end."""
        enough = position >= self.first_end
        if self.short != "pad":
            return enough
        return enough | ((position >= run_length - 1) & (position >= self.ahead))

    def is_in_step(self, position: Array, run_length: Array) -> Array:
        """Whether `shift` leads to each end. A run that is padded as a whole has no shift."""
        in_step = self._from_both_sides(position, run_length)[0] % self.shift == 0
        return in_step | (position < self.first_end)

    def is_left_over(self, position: Array, run_length: Array) -> Array:
        """Whether each end lies beyond the last step of `shift` that its run has room for."""
        stepped, room = self._from_both_sides(position, run_length)
        return room < -stepped % self.shift

    def _from_both_sides(self, position: Array, run_length: Array) -> tuple[Array, Array]:
        """Returns the distances to the run's outermost ends, first the one that `align` names."""
        sides = position - self.first_end, run_length - 1 - position
        return sides if self.align == "start" else sides[::-1]

    def count(self, run_length: int) -> int:
        """Counts the windows in a run, apart from one that short="pad" adds."""
        return max((run_length - 1 - self.first_end) // self.shift + 1, 0)

    def history_rows(self, ends: Array) -> Array:
        """Returns the `[windows, length]` indices of the history rows, oldest first."""
        back = np.arange(self.length - 1, -1, -1, dtype=np.int64) * self.dilation
        return ends[:, None] - (self.ahead + back)

    def padded_history_rows(self, last: Array, real_rows: Array, blank: Array) -> Array:
        """Does the same for histories with these last rows. Their padding is the row `blank`."""
        rows = self.history_rows(last + self.ahead)
        is_real = rows >= self.first_rows(last, real_rows)[:, None]
        return _numpy_for(rows).where(is_real, rows, blank)

    def first_rows(self, last: Array, real_rows: Array) -> Array:
        """Returns each history's first row that is not padding, given its last."""
        return last - (real_rows - 1) * self.dilation

    def overlaps(self, shift: int) -> bool:
        """Whether histories that are `shift` rows apart have most of their rows in common."""
        return 2 * shift <= self.length and self.dilation == 1

    def future_rows(self, ends: Array) -> Array:
        """Returns the `[windows, horizon]` indices of the future rows."""
        return ends[:, None] + np.arange(1 - self.horizon, 1, dtype=np.int64)


def positions_in_runs(starts_run: Array, rows_before: int = 0) -> Array:
    """Returns each row's position in its run. Leading rows continue a run of `rows_before` rows."""
    xp = _numpy_for(starts_run)
    starts = xp.append(np.int64(-rows_before), xp.nonzero(starts_run)[0])
    run = xp.cumsum(xp.asarray(starts_run, np.int64))
    # TensorFlow's `arange` cannot take a length that is unknown while tracing.
    positions = np.arange(len(run)) if xp is np else xp.nonzero(run >= 0)[0]
    positions -= xp.take(starts, run)
    return positions


def is_integer_gap(earlier: Array, later: Array, max_gap: float) -> Array:
    """Whether each step between int64 times exceeds `max_gap`."""
    step = later - earlier
    return (step > min(math.floor(max_gap), 2**63 - 1)) | (step < 0)  # It is below 0 on overflow.


def is_float_gap(earlier: Array, later: Array, max_gap: float, stored_as: str = "float32") -> Array:
    """Whether each step between float64 times exceeds `max_gap`.

    It must do so by more than the rounding of the type that the times were stored as.
    """
    with np.errstate(all="ignore"):
        rounding = (_spacing(earlier, stored_as) + _spacing(later, stored_as)) / 2
        return later - earlier >= max_gap + rounding


def _spacing(values: Array, stored_as: str) -> Array:
    """Returns the distance from each value to the next that its stored type can hold."""
    if stored_as == "float64":  # This is a few such distances, since computing a step rounds too.
        return abs(values) * 2.0**-49
    xp = _numpy_for(values)
    size = abs(xp.asarray(values, np.float32))
    spacing = xp.nextafter(size, np.float32(math.inf)) - size
    # Near zero the true spacing is a denormal, which TensorFlow flushes to nothing.
    return xp.asarray(xp.maximum(spacing, np.float32(1e-30)), np.float64)
