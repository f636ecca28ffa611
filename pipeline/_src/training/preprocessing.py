"""The built-in `preprocessing_fn`."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from tfx_sequences._src.errors import DataError

_VOCABULARY = 64


def preprocessing_fn(inputs: Mapping[str, Any], custom_config: Mapping[str, Any]) -> dict[str, Any]:
    """One-hot encodes the commonest texts. Numbers pass through, for the network to encode.

    Transform cannot be given a recipe, so `custom_config` holds the `roles` that follow from the
    config alone. They only save work: the Trainer's recipe decides which outputs are inputs.
    """
    roles, outputs, texts = custom_config["roles"], {}, []
    for name in sorted(inputs):
        if roles.get(name) in ("key", "time", "ignored"):
            continue
        if not isinstance(inputs[name], tf.Tensor):
            raise DataError(
                f"feature {name!r} is missing in some windows, or varies in length, which the "
                "built-in model cannot take. Fill it in, or list it in model.ignore."
            )
        if inputs[name].dtype == tf.string and roles.get(name) != "answer":
            texts.append(name)
        else:
            outputs[name] = inputs[name]
    for number, name in enumerate(texts):
        index = tft.compute_and_apply_vocabulary(
            inputs[name], top_k=_VOCABULARY, vocab_filename=f"text_{number}"
        )
        width = inputs[name].shape[1] * _VOCABULARY
        outputs[f"input_text_{number}"] = tf.reshape(tf.one_hot(index, _VOCABULARY), [-1, width])
    return outputs
