"""What a window is: where one ends, which rows it holds, and how its label is made."""

import dataclasses
import math
from typing import Any

import tensorflow as tf

from tfx_sequences._src.ops.checks import checked
from tfx_sequences._src.ops.select import keep_or


@dataclasses.dataclass(frozen=True)
class WindowShape:
    """The rows of a window. A window is known by its *end*: its last row, horizon included."""

    length: int
    shift: int = 1
    dilation: int = 1
    lead: int = 0
    horizon: int = 0
    align: str = "start"
    pad: bool = False

    @property
    def ahead(self) -> int:
        """Rows from the last history row to the end."""
        return self.lead + self.horizon

    @property
    def span(self) -> int:
        """Rows that a whole window covers."""
        return (self.length - 1) * self.dilation + 1 + self.ahead

    @property
    def shortest_run(self) -> int:
        """Rows in the shortest run that gives a window."""
        return 1 + self.ahead if self.pad else self.span

    def is_end(self, position: tf.Tensor, run_length: tf.Tensor) -> tf.Tensor:
        """Whether a window ends at each row, given its place in its run and the run's length."""
        start = position - (self.span - 1)
        remaining = run_length - 1 - position
        in_step = (start if self.align == "start" else remaining) % self.shift == 0
        padded = (remaining == 0) & (start < 0) & (run_length >= self.shortest_run)
        return ((start >= 0) & in_step) | padded

    def count(self, run_length: int) -> int:
        """The whole windows in a run."""
        return max((run_length - self.span) // self.shift + 1, 0)

    def left_over(self, run_length: tf.Tensor) -> tf.Tensor:
        """Rows at one end of each run that the shift leaves without a window."""
        return tf.maximum(run_length - self.span, 0) % self.shift

    def history_rows(self, ends: tf.Tensor) -> tf.Tensor:
        """`[windows, length]` row numbers, oldest first."""
        back = tf.range(self.length - 1, -1, -1, dtype=tf.int64) * self.dilation
        return ends[:, None] - (self.ahead + back)

    def future_rows(self, ends: tf.Tensor) -> tf.Tensor:
        """`[windows, horizon]` row numbers."""
        return ends[:, None] + tf.range(1 - self.horizon, 1, dtype=tf.int64)


def positions_in_runs(starts_run: tf.Tensor, rows_before: tf.Tensor) -> tf.Tensor:
    """Each row's place in its run. Leading rows go on with a run that has `rows_before` rows."""
    starts = tf.concat([[-rows_before], tf.where(starts_run)[:, 0]], axis=0)
    run = tf.cumsum(tf.cast(starts_run, tf.int64))
    return tf.range(tf.size(run, tf.int64)) - tf.gather(starts, run)


def is_gap(
    earlier: tf.Tensor, later: tf.Tensor, max_gap: float, stored_as: tf.DType = tf.float32
) -> tf.Tensor:
    """Whether each step exceeds `max_gap`. Times are int64 or float64.

    A step between floats must exceed it by more than the rounding of the type they were stored as.
    """
    if earlier.dtype.is_integer:
        return is_integer_gap(earlier, later, max_gap)
    spacing = _float64_spacing if stored_as == tf.float64 else _float32_spacing
    return later - earlier >= max_gap + (spacing(earlier) + spacing(later)) / 2


def is_integer_gap(earlier: Any, later: Any, max_gap: float) -> Any:
    """`is_gap` for integers, as tensors or as NumPy arrays."""
    step = later - earlier
    return (step > min(math.floor(max_gap), 2**63 - 1)) | (step < 0)  # Below 0: overflow.


def _float32_spacing(values: tf.Tensor) -> tf.Tensor:
    size = tf.abs(tf.cast(values, tf.float32))
    # Near zero the true spacing is a denormal, which TensorFlow flushes to nothing.
    return tf.cast(tf.maximum(tf.math.nextafter(size, math.inf) - size, 1e-30), tf.float64)


def _float64_spacing(values: tf.Tensor) -> tf.Tensor:
    """A few last bits, since working out the step rounds as well."""
    return tf.abs(values) * 2.0**-49


def reduce_label(values: tf.Tensor, real: tf.Tensor, how: str) -> tf.Tensor:
    """Reduces `[windows, rows, k]` numbers over the rows that are `real`, which the last one is."""
    if how == "any":
        return tf.cast(tf.reduce_any(real & (values != 0), axis=1), tf.int64)
    if how in ("min", "max"):
        values = tf.where(real, values, values[:, -1:])
        return (tf.reduce_min if how == "min" else tf.reduce_max)(values, axis=1)
    total = tf.reduce_sum(keep_or(real, tf.cast(values, tf.float64), 0), axis=1)
    if how == "mean":
        return tf.cast(total / tf.reduce_sum(tf.cast(real, tf.float64), axis=1), tf.float32)
    if values.dtype.is_integer:
        label = tf.reduce_sum(keep_or(real, values, 0), axis=1)
        beyond = tf.abs(total - tf.cast(label, tf.float64)) > 2.0**63  # Wrapping is off by 2^64.
    else:
        label = tf.cast(total, tf.float32)
        beyond = tf.math.is_inf(label) & tf.math.is_finite(total)
    message = (
        f'the label sums to {{}}, which is beyond {label.dtype.name}. Pass label_reduce="mean".'
    )
    return checked(label, beyond, total, message)
