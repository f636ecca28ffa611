"""What an exported model takes: which features, in which types, through which signatures."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfx_sequences._src.options.normalize import CENTER, SCALE
from tfx_sequences._src.options.window import MASK
from tfx_sequences._src.records.decoding import DTYPES
from tfx_sequences.pipeline._src.model.loaded_model import argument_name
from tfx_sequences.pipeline._src.plan import Plan, RawFeature
from tfx_sequences.pipeline._src.roles import Role

Predict = Callable[[Mapping[str, Any]], dict[str, tf.Tensor]]


def raw_spec(transform_inputs: Mapping[str, Any], plan: Plan) -> dict[str, Any]:
    """What a caller must send, in the types that windows have before they are normalised."""

    def is_read(role: Role) -> bool:
        # A user's own preprocessing_fn may read keys and times too.
        return role.is_sent_to_model if plan.model.preprocessing_fn else role is Role.INPUT

    spec = {name: form for name, form in transform_inputs.items() if is_read(plan.roles.of(name))}
    if normalize := plan.normalize:
        needed = [*normalize.features, *normalize.measured, *normalize.batch_key]
        if MASK in transform_inputs:
            needed.append(MASK)
        for name in needed:
            spec[name] = _parsed_as(plan.raw_features[name])
        for name in normalize.features:  # The graph computes these.
            spec.pop(name + CENTER, None)
            spec.pop(name + SCALE, None)
    return spec


def _parsed_as(feature: RawFeature) -> Any:
    dtype = DTYPES[feature.type or "float"]
    if feature.width and not feature.missing:
        return tf.io.FixedLenFeature([feature.width], dtype)
    return tf.io.RaggedFeature(dtype)


def trace_signatures(predict: Predict, spec: Mapping[str, Any]) -> dict[str, Any]:
    """`serving_default`, for serialised examples, and `tensors` if the features allow it."""
    feature_of = {argument_name(name): name for name in spec}

    def from_examples(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return predict(tf.io.parse_example(examples, spec))

    def from_tensors(**given: tf.Tensor) -> dict[str, tf.Tensor]:
        return predict({feature_of[argument]: tensor for argument, tensor in given.items()})

    examples = tf.TensorSpec([None], tf.string, "examples")
    signatures = {"serving_default": _trace(from_examples, examples)}
    all_dense = all(isinstance(form, tf.io.FixedLenFeature) for form in spec.values())
    names_differ = len(feature_of) == len(spec)
    if all_dense and names_differ:
        tensors = {
            argument: tf.TensorSpec([None, *spec[name].shape], spec[name].dtype, argument)
            for argument, name in feature_of.items()
        }
        signatures["tensors"] = _trace(from_tensors, **tensors)
    return signatures


def _trace(function: Any, /, *specs: tf.TensorSpec, **named_specs: tf.TensorSpec) -> Any:
    return tf.function(function, autograph=False).get_concrete_function(*specs, **named_specs)
