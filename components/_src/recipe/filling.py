"""Filling the NaN and infinite values of a model's inputs, from their own window."""

from collections.abc import Sequence

import tensorflow as tf


def filled(values: tf.Tensor, can_be_missing: Sequence[bool]) -> tf.Tensor:
    """`[batch, row, channel]` or `[batch, channel]` values, with their gaps filled.

    A gap takes the previous row's value, or the first value if it comes before that. A channel
    without any value in the window becomes 0, but stays NaN unless it `can_be_missing`: a model
    that has never seen such a 0 would take it for a reading.
    """

    def fill() -> tf.Tensor:
        defaults = tf.where(tf.math.is_inf(values) | can_be_missing, 0.0, values)
        if values.shape.rank == 2:
            return tf.where(tf.math.is_finite(values), values, defaults)
        series = tf.transpose(values, [0, 2, 1])
        return tf.transpose(_carried(series, tf.transpose(defaults, [0, 2, 1])), [0, 2, 1])

    result = tf.cond(tf.reduce_all(tf.math.is_finite(values)), lambda: values, fill)
    return tf.ensure_shape(result, values.shape)


def _carried(series: tf.Tensor, defaults: tf.Tensor) -> tf.Tensor:
    """Fills forwards and then backwards along the last axis. An empty series gets `defaults`."""
    finite = tf.math.is_finite(series)
    seen = tf.cumsum(tf.cast(finite, tf.int32), axis=-1)
    counts = seen[..., -1:]
    # All finite values in one list, and the place in it at which each series begins.
    values = tf.concat([series[finite], [0.0]], axis=0)
    starts = tf.reshape(tf.cumsum(tf.reshape(counts, [-1]), exclusive=True), tf.shape(counts))
    return tf.where(counts > 0, tf.gather(values, starts + tf.maximum(seen - 1, 0)), defaults)
