"""Configures a stock Evaluator for a model from `Recipe.export`.

TFMA reads a label from one feature, as it is stored. So the model has a second signature, which
gives the labels of raw windows in the form of its predictions, and TFMA runs that as a
preprocessing function.
"""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import tensorflow as tf

from tfx_sequences._src.errors import OptionError, unknown
from tfx_sequences._src.options.base import Bounds, Names, Options
from tfx_sequences._src.options.window import AMOUNTS
from tfx_sequences._src.recipe.channels import feature_spec
from tfx_sequences._src.recipe.preprocessor import Preprocessor, as_bytes, class_indices
from tfx_sequences._src.tf_ops.graph import trace

EvalTask = Literal["binary", "multiclass", "regression"]

SIGNATURE = "labels"
_LABEL, _WEIGHT = "labels_for_{}", "labels_weight"  # The signature's outputs.
_MOST_CLASS_NUMBERS = 100

# By task, each metric's name with its class in TFMA or Keras.
_METRICS: dict[EvalTask, dict[str, str]] = {
    "binary": {
        "auc": "AUC",
        "auc_precision_recall": "AUCPrecisionRecall",
        "precision": "Precision",
        "recall": "Recall",
    },
    "multiclass": {"accuracy": "SparseCategoricalAccuracy"},
    "regression": {
        "mean_absolute_error": "MeanAbsoluteError",
        "mean_squared_error": "MeanSquaredError",
    },
}
_TOP_K = {"accuracy": 1, "top_10_accuracy": 10}  # A categorical label's metrics.
_TOP_K_METRIC = {"module": "tfx_sequences._src.tfx.top_k_metric", "class_name": "TopKAccuracy"}


class EvalOptions(Options):
    """The arguments of `Recipe.eval_config`."""

    slices: tuple[Names, ...]
    thresholds: dict[str, Bounds]
    task: EvalTask | None


def eval_config(preprocessor: Preprocessor, classes: Sequence[str], o: EvalOptions) -> Any:
    import tensorflow_model_analysis as tfma  # It loads Beam, which nothing else here needs.

    raw = preprocessor.normalizers.raw_features
    for name in (name for names in o.slices for name in names if name not in raw):
        raise OptionError("slices: " + unknown("feature", name, raw))
    task = o.task or _task_of(preprocessor, classes)
    metrics = {
        name: tfma.MetricConfig(class_name=kind, config=json.dumps({"name": name}))
        for name, kind in _METRICS[task].items()
    }
    if task == "multiclass" and preprocessor.channels.label_vocabulary:
        metrics = {
            name: tfma.MetricConfig(**_TOP_K_METRIC, config=json.dumps({"name": name, "k": k}))
            for name, k in _TOP_K.items()
        }
    for name, bounds in o.thresholds.items():
        if name not in metrics:
            raise OptionError("thresholds: " + unknown("metric", name, metrics))
        if bounds == Bounds():
            raise OptionError(f"thresholds: {name!r} needs a min or a max.")
        metrics[name].per_slice_thresholds.add(**overall_threshold(bounds))

    model = tfma.ModelSpec(
        signature_name="serving_default",
        prediction_key="prediction",
        preprocessing_function_names=[SIGNATURE],
        label_key=_LABEL.format(task),
        example_weight_key=_WEIGHT if task == "binary" else "",
    )
    measured = tfma.MetricsSpec(metrics=metrics.values())
    counted = tfma.MetricsSpec(
        metrics=[tfma.MetricConfig(class_name="ExampleCount")], example_weights={"unweighted": True}
    )
    return tfma.EvalConfig(
        model_specs=[model],
        slicing_specs=[tfma.SlicingSpec(feature_keys=names) for names in ((), *o.slices)],
        metrics_specs=[measured, counted],
    )


def overall_threshold(bounds: Bounds) -> dict[str, Any]:
    """Returns the fields of a TFMA threshold for a slice, which is that of all windows together."""
    limits = {"lower_bound": bounds.min, "upper_bound": bounds.max}
    given = {name: {"value": limit} for name, limit in limits.items() if limit is not None}
    return {"slicing_specs": [{}], "threshold": {"value_threshold": given}}


def _task_of(preprocessor: Preprocessor, classes: Sequence[str]) -> EvalTask:
    """Tells the task from the label. Small whole numbers are taken for classes."""
    channels, windows = preprocessor.channels, preprocessor.stored.window_options
    name = channels.label_names[0]
    label = preprocessor.stored.features.get(name) or channels.features[name]
    if channels.label_vocabulary:
        return "multiclass"
    if classes:
        return "binary" if len(classes) == 2 else "multiclass"
    how = windows.label_reduce if windows and windows.label_name == name else None
    if channels.is_forecast or how in AMOUNTS or (label.type != "int" and how != "any"):
        return "regression"
    if label.low is None or label.high is None or label.low < 0:
        return "binary" if how == "any" else "regression"
    if label.high <= 1:
        return "binary"
    return "multiclass" if label.high < _MOST_CLASS_NUMBERS else "regression"


def labels_signature(
    preprocessor: Preprocessor, spec: Mapping[str, Any], classes: Sequence[str], shape: list[int]
) -> dict[str, Any]:
    """Traces the signature, unless raw windows lack the labels.

    Args:
        spec: That of the features which the model is given.
        classes: The class of each of the prediction's columns, if they have names.
        shape: That of one window's prediction.
    """
    channels, normalizers = preprocessor.channels, preprocessor.normalizers
    names, raw = channels.label_names, normalizers.raw_features
    if normalizers.changed_later(names) or any(n not in raw or not raw[n].width for n in names):
        return {}
    # A forecast is in real units. Any other prediction is in those that the model has learnt.
    is_prepared = not channels.is_forecast and (
        preprocessor.transform or set(names) & {*normalizers.reads}
    )
    spec = {**(spec if is_prepared else {}), **{n: feature_spec(raw[n]) for n in names}}

    def labels(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        batch = tf.io.parse_example(examples, spec)
        batch = preprocessor.transformed(normalizers.apply(batch)) if is_prepared else batch
        values = channels.labels(batch)
        if classes:
            texts = values if values.dtype == tf.string else tf.as_string(tf.cast(values, tf.int64))
            values = class_indices(texts, tf.constant(as_bytes(classes), tf.string))
        return _for_each_task(values, shape)

    return {SIGNATURE: trace(labels, tf.TensorSpec([None], tf.string, "examples"))}


def _for_each_task(labels: tf.Tensor, shape: list[int]) -> dict[str, tf.Tensor]:
    """Shapes the labels for each task that a prediction of this shape can be meant for."""
    size, columns = math.prod(labels.shape[1:]), math.prod(shape)
    numbers, forms = tf.cast(labels, tf.float32), {}
    weights = [1.0] * size
    if size == columns:
        forms["regression"] = forms["binary"] = tf.reshape(numbers, [-1, *shape])
    elif size == 1:
        forms["multiclass"] = tf.cast(labels, tf.int64)
        if columns == 2:  # Only the second column counts, which is the probability of class 1.
            forms["binary"], weights = tf.tile(numbers, [1, 2]), [0.0, 1.0]
    outputs = {_LABEL.format(task): tf.identity(form) for task, form in forms.items()}
    return {**outputs, _WEIGHT: tf.tile([weights], [tf.shape(labels)[0], 1])}
