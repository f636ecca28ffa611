"""The SavedModel: raw windows in, predictions in real units out."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf
import tensorflow_transform as tft

from tfx_sequences import ops
from tfx_sequences._src.ops.fitted_statistics import FittedStatistics
from tfx_sequences.pipeline._src.model.signatures import raw_spec, trace_signatures
from tfx_sequences.pipeline._src.model.training_data import input_names, network_inputs
from tfx_sequences.pipeline._src.plan import Plan
from tfx_sequences.pipeline._src.tasks.base import Head


def export(
    network: keras.Model, head: Head, transform: tft.TFTransformOutput, plan: Plan, path: str
) -> None:
    """Saves one graph that repeats BatchNormalizer and Transform, and then predicts."""
    transform_inputs = transform.raw_feature_spec()
    names = input_names(transform.transformed_feature_spec(), plan.roles)
    # A SavedModel keeps only the variables and tables that it can reach from its root.
    root = tf.Module()
    root.weights_ = [variable.value for variable in network.variables]
    root.transform = transform.transform_features_layer()
    root.fitted = FittedStatistics(plan.statistics) if plan.statistics else None

    def predict(features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        if plan.normalize:
            features = ops.normalize_features(
                features,
                plan.normalize.features,
                reference=plan.normalize.reference,
                statistics=root.fitted.lookup(features)[0] if root.fitted else None,
                **plan.normalize.formula,
            )
        given = {name: features[name] for name in transform_inputs if name in features}
        outputs = network(network_inputs(root.transform(given), names))
        return head.decode(outputs, features)

    tf.saved_model.save(root, path, trace_signatures(predict, raw_spec(transform_inputs, plan)))
