"""The built-in `preprocessing_fn`s."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from tfx_sequences._src.errors import DataError, unknown
from tfx_sequences.pipeline._src.training.roles import Roles, Use

_VOCABULARY = 64


def preprocessing_fn(inputs: Mapping[str, Any], custom_config: Mapping[str, Any]) -> dict[str, Any]:
    """One-hot encodes the commonest texts. Numbers pass through, for the network to encode."""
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
    outputs.update({name: inputs[name] for name in names if name not in texts})
    for number, name in enumerate(texts):
        index = tft.compute_and_apply_vocabulary(
            inputs[name], top_k=_VOCABULARY, vocab_filename=f"text_{number}"
        )
        width = inputs[name].shape[1] * _VOCABULARY
        outputs[f"input_text_{number}"] = tf.reshape(tf.one_hot(index, _VOCABULARY), [-1, width])
    return outputs


def standardizing_fn(inputs: Mapping[str, Any], custom_config: Mapping[str, Any]) -> dict[str, Any]:
    """For a user's `run_fn`. It also joins the numbers, as z-scores with 0 for a missing value."""
    outputs, roles = preprocessing_fn(inputs, custom_config), Roles.from_dict(custom_config)
    names = [name for name in outputs if name in inputs and roles.of(name) is Use.INPUT]
    if names:  # One analyser serves all, since each costs a stage in Beam.
        joined = tf.concat([tf.cast(outputs.pop(name), tf.float64) for name in names], axis=1)
        scores = tf.cast(tft.scale_to_z_score(joined, elementwise=True), tf.float32)
        outputs["input_numbers"] = tf.where(tf.math.is_finite(scores), scores, 0.0)
    return outputs
