"""A model's output as a user wants it: in real units, and for the classes' true shares."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.normalize import CENTER, SCALE
from tfx_sequences._src.recipe.arrangement import Arrangement
from tfx_sequences._src.tf_ops.normalize import denormalize
from tfx_sequences._src.tf_ops.resample import prior_correction

_logger = logging.getLogger("tfx_sequences")


def in_real_units(
    output: tf.Tensor, batch: Mapping[str, Any], arrangement: Arrangement, added: Sequence[str]
) -> tf.Tensor:
    """`[batch, horizon, target]`, or with further axes, from what a model gives for the targets.

    Args:
        batch: the normalised windows.
        added: the centres and scales that normalising has added to them.
    """
    names = arrangement.answer_names
    shape, given = arrangement.shape_of("answer", names), output.shape[1:].as_list()
    if given[:2] != shape:
        if given != [math.prod(shape)]:
            raise DataError(
                f"the model gives {given} for a window, but its targets are {shape}: "
                "[horizon, target]."
            )
        output = tf.reshape(output, [-1, *shape])
    parts = tf.split(tf.cast(output, tf.float32), [*map(arrangement.channels_of, names)], axis=2)
    for place, name in enumerate(names):
        target = arrangement.features[name].future_of or name
        if target + CENTER in added:
            for_each_window = [-1] + [1] * (output.shape.rank - 1)
            center, scale = (
                tf.reshape(batch[target + s], for_each_window) for s in (CENTER, SCALE)
            )
            parts[place] = denormalize(parts[place], center, scale)
    return tf.concat(parts, axis=2)


def are_probabilities(output: np.ndarray) -> bool:
    return not ((output < 0) | (output > 1)).any()


def corrected(
    probabilities: tf.Tensor, counts: Mapping[str, Mapping[str, int]], number_of: Mapping[str, int]
) -> tf.Tensor | None:
    """Probabilities as they would be without resampling.

    Args:
        probabilities: a column for each class's number; or one column, for the class numbered 1.
        counts: each class's `before` and `after`.
    """
    width = probabilities.shape[1] if probabilities.shape.rank == 2 else 0
    columns = 2 if width == 1 else width
    if not all(number_of.get(name) in range(columns) for name in counts):
        _logger.warning(
            "Recipe: there is no corrected_prediction, since the classes are not numbered as the "
            "model's %d output(s) are.",
            width,
        )
        return None
    given = tf.cast(probabilities, tf.float32)
    given = tf.concat([1 - given, given], axis=1) if width == 1 else given
    result = tf.nn.softmax(tf.math.log(given) + prior_correction(counts, number_of, columns))
    return result[:, 1:] if width == 1 else result
