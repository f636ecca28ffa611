"""The built-in `preprocessing_fn`."""

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from tfx_sequences._src.errors import DataError, unknown
from tfx_sequences.pipeline._src.model.spreads import MOST_DEVIATIONS
from tfx_sequences.pipeline._src.roles import MODEL_TYPE, Roles, Use

_VOCABULARY = 64


def preprocessing_fn(inputs: Mapping[str, Any], custom_config: Mapping[str, Any]) -> dict[str, Any]:
    """One-hot encodes the commonest texts. For `dense`, it also standardises and joins numbers.

    The other networks take numbers as they come, since they tell rows and missing values apart.
    """
    roles = Roles.from_dict(custom_config)
    for option, features in (("task", roles.answers), ("model.ignore", roles.ignore)):
        for name in features:
            if name not in inputs:
                raise DataError(f"{option}: {unknown('feature', name, inputs)}")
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
    numbers = {name: inputs[name] for name in names if name not in texts}
    if custom_config.get(MODEL_TYPE, "dense") != "dense":
        outputs.update(numbers)
    elif numbers:
        outputs["input_numbers"] = _standardized(numbers.values())
    for number, name in enumerate(texts):
        index = tft.compute_and_apply_vocabulary(
            inputs[name], top_k=_VOCABULARY, vocab_filename=f"text_{number}"
        )
        width = inputs[name].shape[1] * _VOCABULARY
        outputs[f"input_text_{number}"] = tf.reshape(tf.one_hot(index, _VOCABULARY), [-1, width])
    return outputs


def _standardized(features: Iterable[tf.Tensor]) -> tf.Tensor:
    """With 0 for a missing value. One analyser serves all, since each costs a stage in Beam."""
    joined = tf.concat([tf.cast(feature, tf.float32) for feature in features], axis=1)
    scores = tf.cast(
        tft.scale_to_z_score(tf.cast(joined, tf.float64), elementwise=True), tf.float32
    )
    scores = tf.where(tf.math.is_finite(scores), scores, 0.0)
    return tf.clip_by_value(scores, -MOST_DEVIATIONS, MOST_DEVIATIONS)
