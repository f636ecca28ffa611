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
    return asserted(result, wrong, message.format("a value"))


def asserted(result: tf.Tensor, wrong: tf.Tensor, *message: str | tf.Tensor) -> tf.Tensor:
    """`result` in a graph, which fails with the parts of `message` if any of `wrong` is true."""
    # The bare op: tf.Assert adds a branch, which takes long to trace and to optimise.
    check = tf.raw_ops.Assert(condition=~tf.reduce_any(wrong), data=list(message))
    with tf.control_dependencies([check]):
        return tf.identity(result)


def warned(result: tf.Tensor, when: tf.Tensor, message: str, *values: tf.Tensor) -> tf.Tensor:
    """`result` in a graph, which writes a line to stderr the first time that `when` is true."""
    # Of the ops that print, only this one can be part of an iterator's checkpoint.
    return tf.cond(
        when,
        lambda: tf.raw_ops.Print(input=result, data=list(values), message=message, first_n=1),
        lambda: result,
    )


def first_where(values: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
    """The first of `values` that is `chosen`, for a message. It is empty if none is."""
    return tf.gather(values, tf.where(chosen)[:1, 0])
