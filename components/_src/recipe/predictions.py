"""Undoes normalisation and resampling in a model's output."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.normalize import CENTER, SCALE
from tfx_sequences._src.recipe.preprocessor import Preprocessor
from tfx_sequences._src.tf_ops.normalize import denormalize
from tfx_sequences._src.tf_ops.resample import prior_correction

ClassCounts = Mapping[str, Mapping[str, int]]  # Each class's examples `before` and `after`.

_logger = logging.getLogger("tfx_sequences")


def in_real_units(
    preprocessor: Preprocessor, output: tf.Tensor, features: Mapping[str, Any]
) -> tf.Tensor:
    """Denormalises each target's channels with its window's centre and scale, from `features`."""
    channels = preprocessor.channels
    names = channels.label_names
    shape, given = channels.shape_of("answer", names), output.shape[1:].as_list()
    if given[: len(shape)] != shape:
        if given != [math.prod(shape)]:
            raise DataError(
                f"the model gives {given} for a window, but its targets are {shape}: "
                "[horizon, target]."
            )
        output = tf.reshape(output, [-1, *shape])
    widths = [channels.channel_count(name) for name in names]
    parts = tf.split(tf.cast(output, tf.float32), widths, axis=len(shape))
    for index, name in enumerate(names):
        target = channels.features[name].future_of or name
        if target + CENTER in preprocessor.normalizers.adds:
            per_window = [-1] + [1] * (output.shape.rank - 1)
            center = tf.reshape(features[target + CENTER], per_window)
            scale = tf.reshape(features[target + SCALE], per_window)
            parts[index] = denormalize(parts[index], center, scale)
    return tf.concat(parts, axis=len(shape))


def resampling_to_undo(preprocessor: Preprocessor) -> ClassCounts | None:
    """Returns the class counts that bias a classifier, or None if its label was not resampled.

    They are empty if the examples have weights, which undo the resampling during training.
    """
    channels, counts = preprocessor.channels, preprocessor.stored.class_counts
    if not counts or [channels.resampled_by] != channels.label_names:
        return None
    return {} if channels.weight_name else counts


def corrected(
    probabilities: tf.Tensor, counts: ClassCounts, column_of: Mapping[str, int]
) -> tf.Tensor | None:
    """Returns the probabilities for the priors before resampling. A single column is class 1."""
    width = probabilities.shape[1] if probabilities.shape.rank == 2 else 0
    columns = 2 if width == 1 else width
    if not all(column_of.get(name) in range(columns) for name in counts):
        _logger.warning(
            "Recipe: there is no corrected_prediction, since the classes are not numbered as the "
            "model's %d output(s) are.",
            width,
        )
        return None
    given = tf.cast(probabilities, tf.float32)
    given = tf.concat([1 - given, given], axis=1) if width == 1 else given
    result = tf.nn.softmax(tf.math.log(given) + prior_correction(counts, column_of, columns))
    return result[:, 1:] if width == 1 else result


def numbered_classes(values: Sequence[float], columns: int) -> tuple[str, ...]:
    """Names a model's columns after a numeric label's values, if those are classes.

    `dataset` gives the label as it is, so column 3 is class 3, whether training had that class or
    not. A model with just one column for each value, such as 1 to 5, has them in rising order.
    """
    if not values or not all(float(value).is_integer() for value in values):
        return ()
    if values[0] >= 0 and values[-1] < columns:
        return tuple(map(str, range(columns)))
    return tuple(str(int(value)) for value in values) if len(values) == columns else ()
