"""Checks of values that hold eagerly and in a graph."""

import tensorflow as tf

from tfx_sequences._src.errors import DataError


def checked(result: tf.Tensor, wrong: tf.Tensor, culprits: tf.Tensor, message: str) -> tf.Tensor:
    """`result`, unless any of `wrong` is true. The `{}` in `message` becomes the first culprit.

    Eagerly that is a `DataError`. A graph fails with an `InvalidArgumentError` when it runs.
    """
    if tf.executing_eagerly():
        if tf.reduce_any(wrong):
            culprit = tf.broadcast_to(culprits, wrong.shape).numpy()[wrong.numpy()][0]
            raise DataError(message.format(culprit))
        return result
    check = tf.raw_ops.Assert(condition=~tf.reduce_any(wrong), data=[message.format("a value")])
    with tf.control_dependencies([check]):
        return tf.identity(result)
