"""The SavedModel: raw windows in, answers in real units out."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences import ops
from tfx_sequences._src.ops.fitted_statistics import FittedStatistics
from tfx_sequences._src.options.normalize import CENTER, SCALE, NormalizeOptions
from tfx_sequences._src.options.window import MASK
from tfx_sequences._src.records.decoding import DTYPES
from tfx_sequences.pipeline._src.model.answers import Head
from tfx_sequences.pipeline._src.model.loaded_model import argument_name
from tfx_sequences.pipeline._src.model.preprocessing import is_answer, is_input


def model_inputs(transformed: Mapping[str, tf.Tensor], names: Sequence[str]) -> tf.Tensor:
    """Transform's outputs, side by side."""
    parts = [tf.cast(transformed[name], tf.float32) for name in names]
    return tf.concat([tf.reshape(p, [-1, p.shape[1:].num_elements()]) for p in parts], axis=1)


def export(
    network: Any,
    head: Head,
    transform: Any,
    inputs: Sequence[str],
    plan: Mapping[str, Any],
    path: str,
) -> None:
    """Saves the signatures `serving_default`, for serialised examples, and `tensors`."""
    options = NormalizeOptions.parse(plan["normalize"]) if "normalize" in plan else None
    expected = transform.raw_feature_spec()
    spec = _raw_spec(expected, options, plan)
    module = tf.Module()
    module.weights_ = [variable.value for variable in network.variables]
    module.transform = transform.transform_features_layer()
    module.fitted = FittedStatistics(plan["statistics"]) if "statistics" in plan else None

    def answer(features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        if options:
            features = ops.normalize_features(
                features,
                options.features,
                reference=options.reference,
                statistics=module.fitted.lookup(features)[0] if module.fitted else None,
                **options.formula,
            )
        given = {name: features[name] for name in expected if name in features}
        return head.decode(network(model_inputs(module.transform(given), inputs)), features)

    def from_examples(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return answer(tf.io.parse_example(examples, spec))

    arguments = {argument_name(name): name for name in spec}

    def from_tensors(**given: tf.Tensor) -> dict[str, tf.Tensor]:
        return answer({arguments[argument]: tensor for argument, tensor in given.items()})

    def trace(function: Any, *specs: Any, **named: Any) -> Any:
        return tf.function(function, autograph=False).get_concrete_function(*specs, **named)

    signatures = {
        "serving_default": trace(from_examples, tf.TensorSpec([None], tf.string, "examples"))
    }
    dense = all(isinstance(feature, tf.io.FixedLenFeature) for feature in spec.values())
    if dense and len(arguments) == len(spec):
        tensors = {
            argument: tf.TensorSpec([None, *spec[name].shape], spec[name].dtype, argument)
            for argument, name in arguments.items()
        }
        signatures["tensors"] = trace(from_tensors, **tensors)
    tf.saved_model.save(module, path, signatures)


def _raw_spec(
    expected: Mapping[str, Any], options: NormalizeOptions | None, plan: Mapping[str, Any]
) -> dict[str, Any]:
    """What a caller must send, in the types that windows have before they are normalised."""
    if plan["model"]["preprocessing_fn"]:
        spec = {name: f for name, f in expected.items() if not is_answer(name, plan)}
    else:
        spec = {name: f for name, f in expected.items() if is_input(name, plan)}
    if options:
        needed = [*options.features, *options.measured, *options.batch_key]
        for name in needed + [MASK] * (MASK in expected):
            found = plan["raw_features"][name]
            dtype = DTYPES[found["type"] or "float"]
            fixed = found["width"] and not found["missing"]
            spec[name] = (
                tf.io.FixedLenFeature([found["width"]], dtype)
                if fixed
                else tf.io.RaggedFeature(dtype)
            )
        for name in options.features:
            spec.pop(name + CENTER, None)
            spec.pop(name + SCALE, None)
    return spec
