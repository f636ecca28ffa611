"""The Evaluator's configuration: each task's metrics as one TFMA metric, and the thresholds."""

import collections
import json
from collections.abc import Iterable, Mapping
from typing import Any

import apache_beam as beam
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.metrics import metric_types

from tfx_sequences._src.errors import DataError
from tfx_sequences.pipeline._src.config import Bounds, Config
from tfx_sequences.pipeline._src.tasks.base import PredictedWindow, Sums, Task
from tfx_sequences.pipeline._src.tasks.options import TaskOptions
from tfx_sequences.pipeline._src.tasks.registry import load_task

# What is reported beside a task's metrics. A blessing needs an improvement above 0.
BASELINE_SUFFIX = "_baseline"
IMPROVEMENT = "improvement"
EXAMPLE_COUNT = "example_count"


def eval_config(config: Config) -> tfma.EvalConfig:
    task = config.task.model_dump(mode="json")
    metric = tfma.MetricConfig(
        class_name="Scores", module=__name__, config=json.dumps({"task": task})
    )
    bounds = {**config.thresholds, IMPROVEMENT: Bounds(min=1e-9)}
    thresholds = {
        name: tfma.MetricThreshold(
            value_threshold=tfma.GenericValueThreshold(
                lower_bound=None if b.min is None else {"value": b.min},
                upper_bound=None if b.max is None else {"value": b.max},
            )
        )
        for name, b in bounds.items()
    }
    return tfma.EvalConfig(
        model_specs=[
            tfma.ModelSpec(signature_name="serving_default", label_key=config.task.answer)
        ],
        slicing_specs=[tfma.SlicingSpec()],
        metrics_specs=[tfma.MetricsSpec(metrics=[metric], thresholds=thresholds)],
    )


class Scores(metric_types.Metric):
    """A task's metrics beside their baselines, which TFMA's own cannot give."""

    def __init__(self, task: Mapping[str, Any], name: str = "scores") -> None:
        super().__init__(_computations, task=task, name=name)


def _key(name: str) -> Any:
    """As TFMA spells the key of a threshold that is given by name."""
    return metric_types.MetricKey(name=name, example_weighted=None)


def _computations(task: Mapping[str, Any], name: str, **_: Any) -> list[Any]:
    options = TaskOptions.parse(task)
    names = [metric + suffix for metric in options.metrics for suffix in ("", BASELINE_SUFFIX)]
    keys = [_key(name) for name in (*names, IMPROVEMENT, EXAMPLE_COUNT)]
    loaded = load_task(options)
    preprocessors = [metric_types.CombinedFeaturePreprocessor(feature_keys=loaded.scored_features)]
    return [metric_types.MetricComputation(keys, preprocessors, _Combiner(loaded))]


class _Combiner(beam.CombineFn):
    """Adds up a task's sums over all eval windows, and turns them into its scores."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def create_accumulator(self) -> Any:
        return collections.Counter()

    def add_input(self, sums: Sums, example: Any) -> Any:
        prediction, name = example.prediction, self._task.PREDICTION
        if isinstance(prediction, Mapping):
            if name not in prediction:
                raise DataError(f"the model's serving_default should have the output {name!r}.")
            prediction = prediction[name]
        sums.update(self._task.sums(PredictedWindow(example.features, prediction)))
        sums[EXAMPLE_COUNT] += 1
        return sums

    def merge_accumulators(self, parts: Iterable[Any]) -> Any:
        total: Sums = collections.Counter()
        for sums in parts:
            total.update(sums)
        return total

    def extract_output(self, sums: Sums) -> Any:
        sums = sums.copy()
        count = sums.pop(EXAMPLE_COUNT, 0)
        values: dict[str, float] = {EXAMPLE_COUNT: count}
        if count:
            scores = self._task.scores(sums)
            values[IMPROVEMENT] = self._task.improvement(scores)
            for name, score in scores.items():
                values[name] = score.model
                values[name + BASELINE_SUFFIX] = score.baseline
        return {_key(name): float(value) for name, value in values.items()}


def read_metrics(uri: str) -> dict[str, float]:
    """The model's overall scalar metrics in an Evaluator's `evaluation` artifact."""
    overall = (s for s in tfma.load_metrics(uri) if not s.slice_key.single_slice_keys)
    return {
        metric.key.name: metric.value.double_value.value
        for found in overall
        for metric in found.metric_keys_and_values
        if metric.value.HasField("double_value")
        and metric.key.model_name != "baseline"
        and not metric.key.is_diff
    }
