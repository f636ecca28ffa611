from typing import Any

import tensorflow as tf


def keep_or(keep: tf.Tensor, values: tf.Tensor, other: Any) -> tf.Tensor:
    """`values` where `keep` is true, else a constant. `tf.where` would mistype the constant."""
    return tf.where(keep, values, tf.constant(other, values.dtype))
