"""Helpers for code that runs in a TensorFlow graph: tracing, assertions and dataset options."""

from typing import Any, cast

import tensorflow as tf

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.signatures import Function


def without_autograph(function: Function) -> Function:
    """Turns AutoGraph off. Our ops never branch on a tensor, so it would only add warnings."""
    return cast(Function, tf.autograph.experimental.do_not_convert(function))


def trace(function: Any, /, *specs: Any, **named_specs: Any) -> Any:
    """Returns the concrete function for arguments of these specs, traced without AutoGraph."""
    return tf.function(function, autograph=False).get_concrete_function(*specs, **named_specs)


def keep_or(keep: tf.Tensor, values: tf.Tensor, other: Any) -> tf.Tensor:
    """Returns `values` where `keep` is true, and elsewhere the constant `other` in their dtype."""
    is_eager = tf.executing_eagerly() and hasattr(keep, "numpy")
    if is_eager and keep.shape == values.shape and keep.numpy().all():
        return values  # This is the usual case, and tf.where costs more than a reduction.
    return tf.where(keep, values, tf.constant(other, values.dtype))


def checked(result: tf.Tensor, wrong: tf.Tensor, values: tf.Tensor, message: str) -> tf.Tensor:
    """Returns `result`, or fails if any of `wrong` is true, with the first wrong value as `{}`.

    Eagerly it raises a `DataError`. A graph fails with an `InvalidArgumentError` when it runs.
    """
    if tf.executing_eagerly():
        if tf.reduce_any(wrong):
            value = tf.broadcast_to(values, wrong.shape).numpy()[wrong.numpy()][0]
            raise DataError(message.format(value))
        return result
    return asserted(result, wrong, message.format("a value"))


def asserted(result: tf.Tensor, wrong: tf.Tensor, *message: str | tf.Tensor) -> tf.Tensor:
    """Returns `result`, and makes the graph fail with `message` if any of `wrong` is true."""
    # tf.Assert would add a branch, which is slow to trace and to optimise.
    check = tf.raw_ops.Assert(condition=~tf.reduce_any(wrong), data=list(message))
    with tf.control_dependencies([check]):
        return tf.identity(result)


def warned(result: tf.Tensor, when: tf.Tensor, message: str, *values: tf.Tensor) -> tf.Tensor:
    """Returns `result`, and makes the graph write to stderr the first time that `when` is true."""
    # Of the ops that print, only this one can be part of an iterator's checkpoint.
    return tf.cond(
        when,
        lambda: tf.raw_ops.Print(input=result, data=list(values), message=message, first_n=1),
        lambda: result,
    )


def first_where(values: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
    """Returns the first of `values` that is `chosen`, for a message, or an empty tensor."""
    return tf.gather(values, tf.where(chosen)[:1, 0])


def without_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Turns the autotuner off. `tf.data.AUTOTUNE` then means one call for each core.

    The autotuner's thread sleeps ever longer, up to a minute, and may miss the call to stop. Then
    whoever lets go of the iterator waits until it wakes.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)
