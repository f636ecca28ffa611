"""The rules of windowing: where a window ends, which rows it holds, and how its label is made.

The rules that tf.data shares with the components take tensors and NumPy arrays alike.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from tfx_sequences._src.errors import DataError

Array = Any  # A NumPy array or a tensor.


def _numpy_for(values: Array) -> Any:
    """Returns NumPy for an array, and TensorFlow's version of NumPy for a tensor."""
    if isinstance(values, np.ndarray):
        return np
    import tensorflow as tf  # It is slow to import, and arrays do not need it.

    return tf.experimental.numpy


@dataclasses.dataclass(frozen=True)
class WindowShape:
    """Locates a window's rows relative to its *end*: its last row, horizon included."""

    length: int
    shift: int = 1
    dilation: int = 1
    lead: int = 0
    horizon: int = 0
    align: str = "start"
    pad: bool = False

    @property
    def ahead(self) -> int:
        """The number of rows from the last history row to the end."""
        return self.lead + self.horizon

    @property
    def span(self) -> int:
        """The number of rows that a whole window covers."""
        return (self.length - 1) * self.dilation + 1 + self.ahead

    @property
    def shortest_run(self) -> int:
        """The number of rows in the shortest run that gives a window."""
        return 1 + self.ahead if self.pad else self.span

    def is_end(self, position: Array, run_length: Array) -> Array:
        """Whether a window ends at each row, given its position in its run and the run's length."""
        start = position - (self.span - 1)
        remaining = run_length - 1 - position
        in_step = (start if self.align == "start" else remaining) % self.shift == 0
        padded = (remaining == 0) & (start < 0) & (run_length >= self.shortest_run)
        return ((start >= 0) & in_step) | padded

    def count(self, run_length: int) -> int:
        """Counts the unpadded windows in a run."""
        return max((run_length - self.span) // self.shift + 1, 0)

    def left_over(self, run_length: np.ndarray) -> np.ndarray:
        """Counts the rows at one end of each run that the shift leaves without a window."""
        return np.maximum(run_length - self.span, 0) % self.shift

    def history_rows(self, ends: Array) -> Array:
        """Returns the `[windows, length]` indices of the history rows, oldest first."""
        back = np.arange(self.length - 1, -1, -1, dtype=np.int64) * self.dilation
        return ends[:, None] - (self.ahead + back)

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


def reduce_label(values: np.ndarray, real: np.ndarray, how: str) -> np.ndarray:
    """Reduces `[windows, rows, k]` numbers over the rows that are `real`, which the last one is."""
    if how == "any":
        return (real & (values != 0)).any(axis=1).astype(np.int64)
    if how in ("min", "max"):
        values = np.where(real, values, values[:, -1:])
        return values.min(axis=1) if how == "min" else values.max(axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        total = values.sum(axis=1, dtype=np.float64, where=real)
        if how == "mean":
            return (total / real.sum(axis=1)).astype(np.float32)
        if values.dtype.kind == "i":
            label = values.sum(axis=1, where=real)
            beyond = np.abs(total - label) > 2.0**63  # Wrapping is off by 2^64.
        else:
            label = total.astype(np.float32)
            beyond = np.isinf(label) & np.isfinite(total)
    if beyond.any():
        raise DataError(
            f"the label sums to {total[beyond][0]}, which is beyond {label.dtype.name}. "
            'Pass label_reduce="mean".'
        )
    return label
