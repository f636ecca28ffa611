"""The built-in `preprocessing_fn`."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from tfx_sequences._src.errors import DataError, unknown
from tfx_sequences.pipeline._src.roles import Roles, Use

_VOCABULARY = 64
_MOST_DEVIATIONS = 10.0


def preprocessing_fn(inputs: Mapping[str, Any], custom_config: Mapping[str, Any]) -> dict[str, Any]:
    """Standardises numbers, with 0 for a missing one, and one-hot encodes the commonest texts."""
    roles = Roles.from_dict(custom_config)
    for name in (roles.answer, *roles.ignore):
        if name not in inputs:
            raise DataError(unknown("feature", name, inputs))
    names = sorted(name for name in inputs if roles.of(name) is Use.INPUT)
    for name in (*names, *roles.needed_by_loss):
        if not isinstance(inputs[name], tf.Tensor):
            raise DataError(
                f"feature {name!r} is missing in some windows, or varies in length, which the "
                "built-in model cannot take. Fill it in, or list it in model.ignore."
            )
    if not names:
        raise DataError("no feature is left for the model to learn from.")

    outputs = {name: inputs[name] for name in roles.needed_by_loss}
    texts = [name for name in names if inputs[name].dtype == tf.string]
    if numbers := [tf.cast(inputs[name], tf.float32) for name in names if name not in texts]:
        # One analyser for all: each costs a stage in Beam.
        joined = tf.cast(tf.concat(numbers, axis=1), tf.float64)
        scores = tf.cast(tft.scale_to_z_score(joined, elementwise=True), tf.float32)
        scores = tf.where(tf.math.is_finite(scores), scores, 0.0)
        outputs["input_numbers"] = tf.clip_by_value(scores, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    for number, name in enumerate(texts):
        index = tft.compute_and_apply_vocabulary(
            inputs[name], top_k=_VOCABULARY, vocab_filename=f"text_{number}"
        )
        width = inputs[name].shape[1] * _VOCABULARY
        outputs[f"input_text_{number}"] = tf.reshape(tf.one_hot(index, _VOCABULARY), [-1, width])
    return outputs
