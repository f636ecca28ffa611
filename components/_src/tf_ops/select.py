from typing import Any

import tensorflow as tf


def keep_or(keep: tf.Tensor, values: tf.Tensor, other: Any) -> tf.Tensor:
    """`values` where `keep` is true, else a constant. `tf.where` would mistype the constant."""
    is_eager = tf.executing_eagerly() and hasattr(keep, "numpy")
    if is_eager and keep.shape == values.shape and keep.numpy().all():
        return values  # As is usual, and the op takes longer than any sum of them.
    return tf.where(keep, values, tf.constant(other, values.dtype))
