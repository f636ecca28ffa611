"""The serving signatures of an exported model."""

import keyword
import re
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfx_sequences._src.tf_ops.graph import trace

Predict = Callable[[Mapping[str, Any]], Mapping[str, tf.Tensor]]


def argument_name(feature: str) -> str:
    """Returns a feature's name in the `tensors` signature, which allows only identifiers."""
    name = re.sub(r"\W", "_", feature.encode("ascii", "backslashreplace").decode())
    return name if name[:1].isalpha() and not keyword.iskeyword(name) else f"x{name}"


def trace_signatures(
    predict: Predict, spec: Mapping[str, Any], check: Callable[[tf.Tensor], tf.Tensor] = tf.identity
) -> dict[str, Any]:
    """Traces `serving_default`, for serialised examples that pass `check`, and `tensors`.

    The latter is left out if a feature is ragged, or if two would have the same argument.
    """
    feature_of = {argument_name(name): name for name in spec}

    def from_examples(examples: tf.Tensor) -> Mapping[str, tf.Tensor]:
        return predict(tf.io.parse_example(check(examples), spec))

    def from_tensors(**given: tf.Tensor) -> Mapping[str, tf.Tensor]:
        return predict({feature_of[argument]: tensor for argument, tensor in given.items()})

    examples = tf.TensorSpec([None], tf.string, "examples")
    signatures = {"serving_default": trace(from_examples, examples)}
    all_dense = all(isinstance(form, tf.io.FixedLenFeature) for form in spec.values())
    # A SavedModel keeps its arguments' names in lower case.
    names_differ = len({argument.lower() for argument in feature_of}) == len(spec)
    if all_dense and names_differ:
        tensors = {
            argument: tf.TensorSpec([None, *spec[name].shape], spec[name].dtype, argument)
            for argument, name in feature_of.items()
        }
        signatures["tensors"] = trace(from_tensors, **tensors)
    return signatures
