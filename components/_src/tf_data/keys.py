"""Comparing keys inside a graph. A block of keys is a tensor, or a tuple or dict of them."""

from typing import Any

import tensorflow as tf


def changes(keys: Any) -> tf.Tensor:
    """Whether each key differs from the one before it. The first does."""
    differs = [
        tf.reduce_any(part[1:] != part[:-1], axis=list(range(1, part.shape.rank)))
        for part in tf.nest.flatten(keys)
    ]
    return tf.concat([[True], tf.reduce_any(differs, axis=0)], axis=0)


def numbered(keys: Any) -> tf.Tensor:
    """The same number for equal keys: 0, 1, ... in the order in which they first appear."""
    numbers = [
        tf.raw_ops.UniqueV2(x=part, axis=tf.constant([0], tf.int64), out_idx=tf.int64).idx
        for part in tf.nest.flatten(keys)
    ]
    combined = numbers[0]
    for more in numbers[1:]:
        combined = tf.unique(combined * tf.size(more, tf.int64) + more, tf.int64).idx
    return tf.reshape(combined, [-1])


def sorted_stably(numbers: tf.Tensor) -> tf.Tensor:
    """The places that sort small int64 numbers. `tf.argsort` promises no order among equals."""
    size = tf.size(numbers, tf.int64)
    return tf.cast(tf.argsort(numbers * size + tf.range(size)), tf.int64)
